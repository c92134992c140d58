//! Libraries, PTX and fatbins, and the architectures in them.

use cuda_build::DebugInfo;
use cuda_tests::{
    Answer, Cuda, GpuStep, Headers, Project, Run, Script, Spec, export_for_gpu, local_gpu, passes_on_gpu,
};

use super::{ONE, kernel, read};

#[test]
fn every_output_and_kind_of_source_works_on_every_layout() {
    let mut project = Project::new(
        r#"let generated = std::path::Path::new(&std::env::var("OUT_DIR").unwrap()).join("generated.cu");
        std::fs::write(&generated, "extern \"C\" int generated() { return 1000; }").unwrap();
        let mut kernels = Build::new();
        kernels.dir("cuda").exclude("*_old.cu").archs("100,80,90a");
        kernels.compile_ptx("ptx");
        kernels.compile_fatbin("fatbins");
        kernels.files(["host/a.cpp", "host/a.c"]).file(generated).std("c++17").compile("kernels")"#,
    )
    .with_headers(Headers::Few);
    project
        .write("cuda/a/k.cu", kernel("first", "1") + "extern \"C\" int a() { return 1; }")
        .write("cuda/b/k.cu", kernel("second", "2") + "extern \"C\" int b() { return 10; }")
        .write("cuda/k_old.cu", "broken")
        .write("host/a.cpp", "#include <string>\n#include <cuda_runtime.h>\nextern \"C\" int cpp() { return std::stoi(\"100\"); }")
        .write("host/a.c", "int c(void) { int class = 10000; return class; }")
        .write(
            "src/main.rs",
            r#"mod ptx { include!(concat!(env!("OUT_DIR"), "/ptx.rs")); }
            mod fatbins { include!(concat!(env!("OUT_DIR"), "/fatbins.rs")); }
            extern "C" { fn a() -> i32; fn b() -> i32; fn c() -> i32; fn cpp() -> i32; fn generated() -> i32; }
            fn main() {
                assert!(ptx::A_K.contains("first") && ptx::B_K.contains("second") && !ptx::IS_PLACEHOLDER);
                let bytes: &[u8] = fatbins::B_K;
                assert!(bytes == include_bytes!(concat!(env!("OUT_DIR"), "/fatbins/b_k.fatbin")) && bytes.as_ptr() as usize % 8 == 0);
                println!("{}", unsafe { a() + b() + c() + cpp() + generated() });
            }"#,
        );
    for cuda in Cuda::generations() {
        project.cuda = cuda.clone();
        let [ptx, fatbins, library] = &project.builds(&[])[..] else { panic!("three builds") };
        assert!(read(&ptx.files[0]).contains("\n.target sm_80\n"));
        for file in [&fatbins.files[0], &library.files[0], &project.binary("demo")] {
            assert_eq!(cuda.images(file), ["compute_100", "sm_100", "sm_80", "sm_90a"]);
        }
        assert_eq!(Vec::from_iter(cuda.kernels(&library.files[0])), ["first", "second"]);
        project.command(project.binary("demo")).ok().says("11111");
    }
}

#[test]
fn all_and_all_major_are_nvccs_own() {
    let lists = ["all", "all-major"];
    let mut script = Script::new(lists.map(|list| Spec::new().archs(list).resolve_archs()));
    for cuda in Cuda::generations() {
        script.cuda = cuda.clone();
        let answers = script.invoke().ok().answers();
        for (at, list) in lists.into_iter().enumerate() {
            let Answer::Archs(ours) = &answers[at] else { panic!("{answers:?}") };
            let steps = cuda.tool("nvcc").args(["--dryrun", "-fatbin", "a.cu", "-arch", list]).ok().stderr;
            let numbers = |kind: &str| -> std::collections::BTreeSet<u32> {
                steps
                    .split(&format!("kind={kind},sm="))
                    .skip(1)
                    .map(|rest| rest.split(',').next().unwrap().parse().unwrap())
                    .collect()
            };
            let entry = |number: &u32| format!("{number}{}", if numbers("ptx").contains(number) { "+PTX" } else { "" });
            assert_eq!(ours.to_string(), numbers("elf").iter().map(entry).collect::<Vec<_>>().join(" "), "{list}");
        }
    }
}

#[test]
fn the_images_are_those_asked_for() {
    let project = Project::new(r#"Build::new().dir("cuda").archs("86").min_arch(80).compile_fatbin("k")"#)
        .with_headers(Headers::None);
    project.write("cuda/k.cu", kernel("k", "1"));
    for (variable, list, images) in [
        ("CUDA_ARCHS", "75,compute_80;90-real", "compute_80 sm_90"),
        ("CUDAARCHS", "80;90", "compute_80 compute_90 sm_80 sm_90"),
        ("CUDA_COMPUTE_CAP", "8.9 70? 990?", "compute_89 sm_89"),
        ("TORCH_CUDA_ARCH_LIST", "9.0", "compute_86 sm_86"),
    ] {
        let build = project.build(&[(variable, list)]);
        assert_eq!(project.cuda.images(&build.files[0]).join(" "), images);
        let origin = if variable.starts_with("TORCH") { "build.rs".to_owned() } else { format!("{variable}={list}") };
        assert!(build.report[0].contains(&format!("(from {origin})")), "{}", build.report[0]);
    }
    if local_gpu().is_none() {
        project.cargo("build").env("CUDA_ARCHS", "native").exits(101).says("`native` needs a GPU");
    }
    project.cargo("build").env("NVCC_APPEND_FLAGS", "-rdc=true").exits(101).says("help: use rdc(true)");
}

#[test]
fn a_hopper_only_file_sits_among_others() {
    let project = Project::new(
        r#"let mut build = Build::new();
        build.dir("cuda").archs("80,90").rdc(std::env::var("CUDA_BUILD_REPORT").is_ok());
        assert!(Toolkit::find().unwrap().version().major == 13);
        if build.resolve_archs().unwrap().iter().any(|arch| arch.major() == 9) {
            build.file_with("cuda/wgmma.cu", |file| file.archs("90a").define("FENCE", "\"wgmma.fence.sync.aligned;\""));
        }
        build.file_with("cuda/late.cu", |file| file.min_arch(90)).compile("kernels")"#,
    )
    .with_headers(Headers::Few);
    project.write("cuda/plain.cu", kernel("plain", "1")).write("cuda/late.cu", kernel("late", "1"));
    project.write("cuda/wgmma.cu", "__global__ void hopper() { asm volatile(FENCE); }");
    // The variable is only a switch that runs the script again, with rdc.
    for variables in [&[][..], &[("CUDA_BUILD_REPORT", "kernels")]] {
        let build = project.build(variables);
        let kernels: Vec<_> = build.kernels.iter().map(|kernel| format!("{} {}", kernel.name, kernel.arch)).collect();
        assert_eq!(kernels, ["hopper sm_90a", "late sm_90", "plain sm_80", "plain sm_90"]);
        assert_eq!(project.cuda.images(&build.files[0]), ["compute_90", "sm_80", "sm_90", "sm_90a"]);
        assert!(build.report[0].contains("wgmma.cu for 90a") && build.report.len() == 4, "{:?}", build.report);
    }
}

#[test]
fn files_as_people_save_them_give_the_same_code() {
    let script =
        Script::new([Spec::new().dir("cuda").debug_info(DebugInfo::None).compile_ptx("k")]).with_headers(Headers::None);
    let text = format!("// note\n#include \"{}\"\n\t{}", "välue.h", kernel("k", "VALUE"));
    let saved: [Vec<u8>; 4] = [
        text.clone().into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        [b"// caf\xe9 ", text.as_bytes()].concat(),
    ];
    script.write("cuda/välue.h", "\u{feff}#define VALUE 7\r\n");
    saved.iter().enumerate().for_each(|(at, content)| _ = script.write(format!("cuda/é{at}.cu"), content));
    let outputs: Vec<String> = script.build(&ONE).files.iter().map(|file| read(file)).collect();
    assert!(outputs.len() == 4 && outputs[0].contains(", 7;") && outputs.iter().all(|ptx| *ptx == outputs[0]));
}

#[test]
fn a_skipped_build_compiles_and_leaves_nothing_behind() {
    let project = Project::new(
        r#"let mut build = Build::new();
        build.dir("cuda").resolve_archs().unwrap();
        build.compile("kernels");
        build.compile_ptx("ptx");
        build.rdc(true).compile_fatbin("linked")"#,
    )
    .with_headers(Headers::Few);
    project.write("cuda/k.cu", kernel("k", "1")).write(
        "src/main.rs",
        r#"mod ptx { include!(concat!(env!("OUT_DIR"), "/ptx.rs")); }
        mod linked { include!(concat!(env!("OUT_DIR"), "/linked.rs")); }
        fn main() {
            println!("placeholder={} {}", linked::IS_PLACEHOLDER, ptx::K);
            std::env::args().skip(1).for_each(|_| println!("{} bytes", linked::LINKED.len()));
        }"#,
    );
    for variable in ["DOCS_RS", "CUDA_BUILD_SKIP"] {
        let skipped = project.cargo("run").env_remove("CUDA_PATH").env(variable, "1").ok();
        skipped.says("placeholder=true cuda-build placeholder").says(&format!("because {variable} is set"));
        let program = || project.command(project.binary("demo"));
        program().ok().says(&format!("demo has no device code, because {variable} was set when it was built"));
        program().arg("use").exits(101).says("this fatbin is a placeholder: its crate was built with CUDA_BUILD_SKIP");
        project
            .cargo("run use")
            .envs(ONE)
            .ok()
            .says("placeholder=false")
            .says(".entry k(")
            .never_says("cuda-build placeholder");
    }
}

fn build_the_example(on_gpu: GpuStep) {
    let mut project = Project::example();
    let arch = local_gpu().map_or("90".to_owned(), |arch| arch.short_name());
    project
        .cargo_cuda(&format!("build -v --archs {arch}"))
        .ok()
        .says("matmul_tiled<16>")
        .says("count_steps")
        .says("saxpy");
    if local_gpu().is_none() {
        project.command(project.binary("app")).exits(3).says("There is no GPU to run on");
    }
    on_gpu("app", &project.binary("app"));

    // No CUDA 13 driver is too old for the PTX of 12.9.
    project.cuda = Cuda::conda("12.9", &[]);
    project.cargo_cuda("build --archs compute_80").ok();
    project.cuda.tool("cuobjdump").arg("-lelf").arg(project.binary("app")).run().never_says(".cubin");
    on_gpu("app-from-ptx", &project.binary("app"));
}

#[test]
fn the_example_builds_and_says_when_there_is_no_gpu() {
    build_the_example(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_the_example_runs_from_machine_code_and_from_ptx() {
    build_the_example(passes_on_gpu);
}
