//! `.cubin` and `.ptx` files as sources of `compile_fatbin`.

use std::fs;

use cuda_build::manifest::Outcome;
use cuda_build_formats::usage::parse_ptxas;
use cuda_tests::{Cuda, FileOption, Limit, Run, Script, Spec};

use crate::device_code::{compiled, listed, on_file, zoo};

fn one(spec: Spec) -> Script {
    Script::new([spec.compile_fatbin("k")])
}

#[test]
fn an_extracted_cubin_goes_back_in_with_its_resource_usage() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    let extracted = |arch: &str| {
        let mut extract = on_file(&format!("objdump --message-format json -a {arch} --extract ."), &zoo(&cuda));
        let ran = extract.current_dir(&folder).ok();
        fs::read(folder.path().join(ran.messages("extracted")[0]["path"].as_str().unwrap())).unwrap()
    };
    let script = one(Spec::new().file("k.cubin").archs("90"));
    let build = script.write("k.cubin", extracted("90")).build(&[]);
    assert!(build.files[0].ends_with("k/k.fatbin"));
    assert_eq!(cuda.images(&build.files[0]), ["sm_90a"]);
    let sass = |file| on_file("objdump --sass -a 90 --message-format json", file).ok().messages("code");
    assert_eq!(sass(&build.files[0]), sass(&zoo(&cuda)));

    let said = parse_ptxas(&fs::read_to_string(zoo(&cuda).with_file_name("log")).unwrap());
    assert_eq!(build.kernels.len(), 5);
    for ours in &build.kernels {
        let theirs = said.iter().find(|kernel| (&kernel.symbol, kernel.arch) == (&ours.symbol, ours.arch)).unwrap();
        let figures = |it: &cuda_build::Kernel| (it.registers, it.shared_bytes, it.stack_bytes, it.spill_store_bytes);
        assert_eq!(figures(ours), figures(theirs), "{}", ours.name);
    }
    assert_eq!(script.build(&[]).sources[0].outcome, Outcome::Fresh);

    // A file for other GPUs is never shipped in silence.
    script.write("k.cubin", extracted("100"));
    let ran = script.invoke().ok();
    ran.says("k.cubin is for sm_100f, and has no code for sm_90");
    assert!(ran.stdout.lines().any(|line| line.contains("rerun-if-changed=") && line.ends_with("/k.cubin")));
    assert_eq!(listed(&build.files[0]), ["sm_100f"]);
    let own = one(Spec::new().file_with("k.cubin", [FileOption::Archs("90".into())]));
    own.write("k.cubin", extracted("100")).invoke().exits(1).says("correct its `archs`");
    let budget = one(Spec::new().file("k.cubin").archs("90").budget("*", Limit::SpillBytes(0)));
    budget.write("k.cubin", extracted("90")).invoke().exits(1).says("spill on sm_90a");
}

#[test]
fn ptx_is_assembled_for_the_architectures_that_it_serves() {
    let cuda = Cuda::standard();
    let text = fs::read_to_string(compiled(&cuda, &["zoo.cu"], "compute_80", "-ptx")).unwrap();
    let script = one(Spec::new().file("a b,c.ptx").archs("75,86"));
    let build = script.write("a b,c.ptx", format!("\u{feff}{}\0", text.trim_end().replace('\n', "\r\n"))).build(&[]);
    assert_eq!(cuda.images(&build.files[0]), ["compute_86", "sm_86"]);
    assert!(build.report.concat().contains("has no code for sm_75"), "{:?}", build.report);
    assert!(build.kernels.len() == 5 && build.kernels.iter().any(|kernel| kernel.spill_bytes() > 0));
}

#[test]
fn a_damaged_image_is_named_with_the_cause() {
    let cuda = Cuda::standard();
    let made = |images, flags| fs::read(compiled(&cuda, &["zoo.cu"], images, flags)).unwrap();
    let (cubin, ptx) = (made("sm_86", "-cubin"), made("compute_80", "-ptx"));
    let utf16 = Vec::from_iter(ptx.iter().flat_map(|&byte| [byte, 0]));
    let relocatable = fs::read(compiled(&cuda, &["twice.cu"], "sm_86", "-cubin -rdc=true")).unwrap();
    let cases = [
        ("k.cubin", &[][..], "it is not a cubin"),
        ("k.cubin", &ptx, "it is not a cubin"),
        ("k.cubin", &cubin[..cubin.len() / 2], "cut off"),
        ("k.cubin", &cubin[..cubin.len() - 1], "cut off"),
        ("k.cubin", &relocatable, "device link"),
        ("k.ptx", &[], ".target"),
        ("k.ptx", &utf16, "UTF-16"),
        ("k.ptx", &ptx[..ptx.len() / 2], "ptxas"),
    ];
    for (name, data, cause) in cases {
        let script = one(Spec::new().file(name).archs("86-virtual"));
        script.write(name, data).invoke().exits(1).says(name).says(cause).never_says("panicked");
    }
    let library = Script::new([Spec::new().file("k.cubin").archs("86").compile("k")]);
    library.write("k.cubin", cubin).invoke().exits(1).says("compile_fatbin");
}
