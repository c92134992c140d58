//! Code that only some architectures of a list can have.

use cuda_tests::{Headers, Project, Run, Spec};

use super::{kernel, script};

/// The first line and the whole of the error for a kernel that stores `value`, after `preamble`.
fn error(headers: Headers, preamble: &str, value: &str, variables: &[(&str, &str)]) -> (String, String) {
    let script = script(Spec::new().dir("cuda").compile_fatbin("k"), headers, value);
    script.write("cuda/k.cu", format!("{preamble}\n{}", kernel("k", value)));
    let text = script.invoke().envs(variables.iter().copied()).exits(1).stderr;
    (text.lines().next().unwrap().split_once("k.cu").unwrap().1.to_owned(), text)
}

#[test]
fn a_function_of_later_gpus_names_the_architecture_and_the_way_out() {
    let (first, all) = error(Headers::All, "", "__reduce_add_sync(~0u, 1)", &[("CUDA_ARCHS", "75,80")]);
    assert_eq!(first, " for sm_75 (asked for by CUDA_ARCHS=75,80)");
    assert!(all.contains("needs sm_80 or later, so set CUDA_ARCHS=80, or add `.min_arch(80)`"), "{all}");
}

#[test]
fn an_editor_is_told_the_architecture_too() {
    let mut project = Project::prebuilt(&[Spec::new().dir("cuda").compile_ptx("k")]).with_headers(Headers::None);
    project.target = project.outside("target");
    project.write("cuda/k.cu", "#if __CUDA_ARCH__ >= 800\n#define NEW 1\n#endif\n".to_owned() + &kernel("k", "NEW"));
    let messages = project.cargo_cuda("check --archs 75 --message-format=json").exits(101).messages("compiler-message");
    let rendered = messages[0]["message"]["rendered"].as_str().unwrap();
    assert!(rendered.contains("it fails for sm_75 (asked for by CUDA_ARCHS=75): this needs sm_80"), "{rendered}");
}

#[test]
fn other_errors_of_some_architectures_name_those() {
    let later = "#if __CUDA_ARCH__ >= 900\n#define NEW 1\n#endif";
    let earlier = "#if __CUDA_ARCH__ < 900\n#define OLD 1\n#endif";
    let instruction = "__device__ int f() { asm volatile(\"cp.async.commit_group;\"); return 1; }";
    let hopper = "__device__ int f() { asm volatile(\"wgmma.fence.sync.aligned;\"); return 1; }";
    let cases = [
        (later, "NEW", "75,86,90", " for sm_75 sm_86 (", "`.min_arch(90)`"),
        (earlier, "OLD", "80,90", " for sm_90 (", "sm_80 does not give this error"),
        (instruction, "f()", "75,86", " for sm_75 (", "set CUDA_ARCHS=86, or add `.min_arch(80)`"),
        (hopper, "f()", "80,90a", " for sm_80 (", "f.archs(\"90a\")"),
    ];
    for steps in ["on", "off"] {
        for (preamble, value, list, named, help) in cases {
            let variables = [("CUDA_ARCHS", list), ("CUDA_BUILD_STEPS", steps)];
            let (first, all) = error(Headers::None, preamble, value, &variables);
            assert!(first.starts_with(named) && all.contains(help), "steps {steps}: {all}");
        }
        let variables = [("CUDA_ARCHS", "75,80"), ("CUDA_BUILD_STEPS", steps)];
        let (first, all) = error(Headers::None, "", "mistyped", &variables);
        assert!(first.is_empty() && !all.contains("help"), "{all}");
    }
}
