use proptest::prelude::*;

use super::*;

fn resolve(vars: &[(&str, &str)], script: Option<&str>, gpus: &[u32], min: u32) -> Result<Archs> {
    let names = "75 80 86 87 88 89 90 90a 100 100f 100a 103 110 120 120f 121";
    let archs: Vec<Arch> = names.split(' ').map(|name| name.parse().unwrap()).collect();
    let gpus = || gpus.iter().copied().map(Arch::new).collect();
    let script = script.map(str::parse).transpose()?;
    let support = Support { toolkit: "CUDA 13.2".into(), archs: &archs, gpus: &gpus };
    ListRequest::choose(&vars.iter().copied().collect(), script.as_ref(), &gpus)?.resolve(&support, min)
}

fn list(text: &str) -> Result<String> {
    resolve(&[], Some(text), &[], 0).map(|archs| archs.to_string())
}

#[test]
fn grammar() {
    for (text, expected) in [
        ("90 9.0 sm_90 SM90 Hopper", "90+PTX"),
        ("120;80, 100", "80 100 120+PTX"),
        ("80,90a", "80+PTX 90a"),
        ("90a", "90a"),
        ("80+ptx,90", "80+PTX 90"),
        ("80-real,90", "80 90"),
        ("compute_80,90-virtual", "80-virtual 90-virtual"),
        ("90,compute_90", "90+PTX"),
        ("70?,80,130+PTX?,130?+PTX", "80+PTX"),
        ("100,100a", "100+PTX 100a"),
        ("100f,compute_100", "100-virtual 100f"),
        ("all-major", "75 80 90 100 110 120+PTX"),
        ("all", "75 80 86 87 88 89 90 100 103 110 120+PTX 121"),
        ("native?,80", "80+PTX"),
    ] {
        assert_eq!(list(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn bad_lists_name_the_cause() {
    for (text, cause) in [
        ("8", "`8` is not a GPU architecture"),
        ("8.10", "`8.10` is not"),
        ("+90", "`+90` is not"),
        ("compute_90-real", "`compute_90-real` is not"),
        (" , ", "is empty"),
        ("80a", "cannot build sm_80a"),
        ("70?", "no architecture is left"),
        ("100,100f", "both sm_100 and sm_100f"),
        ("native", "needs a GPU"),
    ] {
        let error = list(text).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("help: "), "{text}: {error}");
    }
    assert_eq!(
        resolve(&[("CUDA_ARCHS", "70,90")], None, &[], 0).unwrap_err().to_string(),
        "CUDA 13.2 cannot build sm_70 (asked for by CUDA_ARCHS=70,90)\n  \
         it supports: 75 80 86 87 88 89 90 100 103 110 120 121\n  \
         help: write `70?` to skip it where it is unsupported, or use CUDA 12.9"
    );
}

#[test]
fn precedence() {
    let vars = [("CUDA_ARCHS", "75"), ("CUDAARCHS", "80"), ("CUDA_COMPUTE_CAP", "86"), ("CUDA_ARCH", "87")];
    let torch = [("TORCH_CUDA_ARCH_LIST", "9.0"), ("CUDA_ARCHS", "")];
    let origin = |vars: &[_], script, gpus: &[u32]| resolve(vars, script, gpus, 0).unwrap().origin;
    for first in 0..vars.len() {
        assert_eq!(origin(&vars[first..], Some("89"), &[100]), format!("{}={}", vars[first].0, vars[first].1));
    }
    assert_eq!(origin(&torch, Some("89"), &[100]), "build.rs");
    assert_eq!(origin(&torch, None, &[100]), "TORCH_CUDA_ARCH_LIST=9.0");
    assert_eq!(origin(&[], None, &[100]), "this machine's GPUs");
    assert_eq!(origin(&[], None, &[]), "the default, all-major");
}

#[test]
fn other_tools_variables_keep_their_meaning() {
    let of = |name, text| resolve(&[(name, text)], None, &[86], 0).unwrap().to_string();
    assert_eq!(of("CUDAARCHS", "80;90-real"), "80+PTX 90");
    assert_eq!(of("CUDAARCHS", "native"), "86");
    assert_eq!(of("TORCH_CUDA_ARCH_LIST", "8.0 9.0a"), "80 90a");
    assert_eq!(of("TORCH_CUDA_ARCH_LIST", "Ampere"), "80 86+PTX");
}

#[test]
fn a_gpu_that_the_toolkit_does_not_know() {
    let of = |gpus: &[u32], min| resolve(&[], None, gpus, min).map(|archs| archs.to_string());
    assert_eq!(of(&[107], 0).unwrap(), "103+PTX");
    assert_eq!(of(&[86, 130], 0).unwrap(), "86 121+PTX");
    assert_eq!(resolve(&[("CUDAARCHS", "native")], None, &[130], 0).unwrap().to_string(), "121+PTX");
    assert!(of(&[130], 130).unwrap_err().to_string().ends_with("or use a newer toolkit"));
    let too_old = of(&[70, 86], 0).unwrap_err().to_string();
    assert!(too_old.starts_with("CUDA 13.2 cannot build sm_70 (asked for by this machine's GPUs)"), "{too_old}");
    assert!(too_old.ends_with("name other GPUs to build for in CUDA_ARCHS, or use CUDA 12.9"), "{too_old}");
    assert!(list("107").is_err(), "a list that names it is taken at its word");
}

#[test]
fn min_arch_drops_entries_before_they_are_checked() {
    assert_eq!(resolve(&[], Some("60,75,86"), &[], 80).unwrap().to_string(), "86+PTX");
    assert!(resolve(&[], Some("75"), &[], 80).unwrap_err().to_string().contains("min_arch(80) leaves no"));
}

proptest! {
    #![proptest_config(crate::base::seeded::config())]

    #[test]
    fn any_text_gives_a_sorted_list_or_a_cure(text in r"((sm_|compute_)?(75|8\.?0|90|100|9)[af]?(\+PTX|-real|\?)?[,; ]|\PC){0,6}") {
        match resolve(&[], Some(&text), &[], 0) {
            Ok(archs) => prop_assert!(archs.iter().is_sorted() && !archs.targets.is_empty()),
            Err(error) => prop_assert!(error.to_string().contains("help: ")),
        }
    }

    #[test]
    fn order_and_case_do_not_matter(mut words in prop::collection::vec("(75|80|86|90a|120f)(\\+ptx|-real|-virtual|)", 1..6)) {
        let forward = list(&words.join(","));
        words.reverse();
        prop_assert_eq!(forward.unwrap(), list(&words.join(" ").to_uppercase()).unwrap());
    }
}
