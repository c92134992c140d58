//! CUTLASS, NCCL, cuDNN, cuSPARSE and cuSOLVER.

use cuda_tests::{
    Cuda, GpuStep, Headers, Project, Run, Script, Spec, conda_package, export_for_gpu, passes_on_gpu, repository,
};

use super::{ONE, kernel};

#[test]
fn an_add_on_is_found_by_its_variable_and_a_missing_one_says_how_to_get_it() {
    let mut script = Script::new([Spec::new().file("k.cu").cutlass(true).compile_ptx("k")]).with_headers(Headers::Few);
    script.write("k.cu", format!("#include <cutlass/version.h>\n{}", kernel("k", "CUTLASS_MAJOR")));
    script.invoke().envs(ONE).exits(1).says("cutlass was not found").says("cargo cuda setup --with cutlass");
    script.invoke().envs(ONE).env("CUTLASS_ROOT", &script.root).exits(1).says("has no include/cutlass/cutlass.h");
    let mut found = script.invoke();
    found.env("CUDA_ARCHS", "80").env("CUTLASS_ROOT", conda_package("cutlass", &["cutlass"]));
    found.ok().says("cargo:rerun-if-env-changed=CUTLASS_ROOT");

    // The library's absence is reported, and not its header's.
    script.write("k.cu", "#include <cusolverDn.h>");
    for (library, help) in [("cusolver_static", "--with cusolver-static"), ("cutlass", "call cutlass(true)")] {
        script.calls = vec![Spec::new().file("k.cu").link(library).compile("k")];
        script.invoke().envs(ONE).exits(1).says(help).never_says("cusolverDn.h");
    }
}

fn toolkits() -> [(&'static str, Cuda); 2] {
    let parts = ["cutlass", "nccl", "cudnn", "cusolver"];
    [("conda", Cuda::conda("13.2", &parts)), ("wheels", Cuda::wheels("13.2", &parts))]
}

/// A program that calls the functions of a fixture: `on_host` if it is given an argument, and otherwise `on_gpu`.
fn program(cuda: Cuda, spec: &Spec, fixture: &str, on_host: &[&str], on_gpu: &[&str]) -> Project {
    let source = repository().join("tests/fixtures/libraries").join(fixture);
    let mut project = Project::prebuilt(&[spec.file(source).compile("k")]);
    project.cuda = cuda;
    let call = |name: &&str| {
        format!(
            r#"{{ extern "C" {{ fn {name}() -> i32; }} assert_eq!(unsafe {{ {name}() }}, 0); println!("{name}: ok") }}"#
        )
    };
    let [on_host, on_gpu] = [on_host, on_gpu].map(|names| names.iter().map(call).collect::<String>());
    let main =
        format!("use demo as _; fn main() {{ if std::env::args().len() > 1 {{ {on_host} }} else {{ {on_gpu} }} }}");
    project.write("src/main.rs", main);
    project
}

#[test]
#[ignore = "slow: installs several gigabytes of libraries"]
fn another_toolkit_of_that_major_release_uses_what_setup_installed() {
    for (_, installed) in toolkits() {
        let home = tempfile::tempdir().unwrap();
        let folder = installed.root.ancestors().find(|folder| folder.parent().unwrap().ends_with("toolkits")).unwrap();
        std::fs::create_dir(home.path().join("toolkits")).unwrap();
        std::os::unix::fs::symlink(folder, home.path().join("toolkits/13.2-any")).unwrap();
        std::fs::write(home.path().join("toolkits/current"), "13.2-any").unwrap();

        let spec = Spec::new().link("nccl").link("cudnn").cutlass(true);
        let run = |cuda| {
            let project = program(cuda, &spec, "learning.cu", &["learning_versions"], &[]);
            project.cargo("run -- host").envs(ONE).env("CARGO_CUDA_HOME", home.path()).run()
        };
        run(Cuda::standard()).says("learning_versions: ok");
        run(Cuda::conda("12.9", &[])).says("setup --with nccl --version 12.9");
    }
}

fn call_the_shared_libraries(on_gpu: GpuStep) {
    for (source, cuda) in toolkits() {
        for (name, libraries, functions) in [
            ("learning", ["nccl", "cudnn"], ["nccl_reduction", "cudnn_convolution"]),
            ("solver", ["cusparse", "cusolver"], ["cusparse_product", "cusolver_systems"]),
        ] {
            let (spec, versions) = (Spec::new().link(libraries[0]).link(libraries[1]), format!("{name}_versions"));
            let project = |spec: &Spec| program(cuda.clone(), spec, &format!("{name}.cu"), &[&versions], &functions);
            project(&spec).cargo("run -- host").envs(ONE).ok().says("_versions: ok");

            let project = project(&spec.rpath(true));
            let built = project.cargo_cuda("build").envs(ONE).ok();
            built.says(&format!("lib{}.so", libraries[1])).never_says("LD_LIBRARY_PATH");
            project.command(project.binary("demo")).arg("host").ok().says("_versions: ok");
            project.cargo("rustc --bin demo -- -Clink-arg=-fuse-ld=bfd").envs(ONE).ok();
            on_gpu(&format!("{name}-{source}"), &project.binary("demo"));
        }
    }
}

#[test]
#[ignore = "slow: installs several gigabytes of libraries"]
fn the_shared_libraries_link_and_load() {
    call_the_shared_libraries(export_for_gpu);
}

#[test]
#[ignore = "slow, and needs a GPU: installs several gigabytes of libraries"]
fn on_a_gpu_the_shared_libraries_compute() {
    call_the_shared_libraries(passes_on_gpu);
}

fn call_the_static_solver(on_gpu: GpuStep) {
    let (cuda, spec) = (Cuda::conda("12.8", &["cusolver-static"]), Spec::new().link("cusolver_static"));
    let project = program(cuda, &spec, "solver.cu", &["solver_versions"], &["cusparse_product", "cusolver_systems"]);
    // GNU ld reads each archive once, so only it minds the order of static libraries.
    for linker in ["lld", "bfd"] {
        project.cargo(&format!("rustc --bin demo -- -Clink-arg=-fuse-ld={linker}")).envs(ONE).ok();
        project.command(project.binary("demo")).arg("host").ok().says("solver_versions: ok");
    }
    on_gpu("static-solver", &project.binary("demo"));
}

#[test]
#[ignore = "slow: installs several gigabytes of libraries"]
fn static_cusolver_links_with_all_that_it_needs() {
    call_the_static_solver(export_for_gpu);
}

#[test]
#[ignore = "slow, and needs a GPU: installs several gigabytes of libraries"]
fn on_a_gpu_static_cusolver_computes() {
    call_the_static_solver(passes_on_gpu);
}

fn build_the_gemm(on_gpu: GpuStep) {
    for (source, cuda) in toolkits() {
        let project = program(cuda, &Spec::new().cutlass(true).archs("90a"), "gemm.cu", &[], &["cutlass_gemm"]);
        project.cargo("build").ok();
        assert!(project.cuda.dump("-sass", &project.binary("demo")).contains("HGMMA"));
        on_gpu(&format!("gemm-{source}"), &project.binary("demo"));
    }
}

#[test]
#[ignore = "slow: installs several gigabytes of libraries"]
fn a_cutlass_gemm_gets_hoppers_instructions() {
    build_the_gemm(export_for_gpu);
}

#[test]
#[ignore = "slow, and needs a Hopper GPU: installs several gigabytes of libraries"]
fn on_a_gpu_a_cutlass_gemm_computes() {
    build_the_gemm(passes_on_gpu);
}
