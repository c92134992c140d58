//! Finding the toolkit, and noticing when it changes.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use cuda_build::manifest::Outcome;
use cuda_tests::{Cuda, Headers, Project, Run, Script, Spec, cargo_cuda, shell_script, with_outcome};

use super::{ONE, kernel, read};

/// Lays out `wheels` at `root` as NVIDIA's installer would, with the files' old times, in place of what is there.
fn install_system_layout(wheels: &Cuda, root: &Path) {
    let script = r#"set -e; rm -rf "$2"/*; mkdir -p "$2/bin" "$2/targets/x86_64-linux"; cd "$2"
        ln -s "$1"/bin/* bin; rm bin/nvcc bin/nvcc.profile; cp -p "$1/bin/nvcc" bin
        sed 's|lib$(_TARGET_SIZE_)|lib|g' "$1/bin/nvcc.profile" > bin/nvcc.profile
        ln -s "$1/nvvm" "$1/include" .; ln -s "$1/include" "$1/lib" targets/x86_64-linux; ln -s targets/x86_64-linux/lib lib64
        find . -mindepth 2 -exec touch -h -d 2020-01-01 {} +"#;
    std::fs::create_dir_all(root).unwrap();
    Command::new("sh").args(["-c", script, "sh"]).arg(&wheels.root).arg(root).ok();
}

#[test]
fn each_way_of_naming_a_toolkit_has_its_rank() {
    let (conda, wheels) = (Cuda::conda("12.9", &[]), Cuda::wheels("13.5", &[]));
    let (standard, venv) = (Cuda::standard(), tempfile::tempdir().unwrap());
    let packages = venv.path().join("lib/python3.12/site-packages/nvidia");
    std::fs::create_dir_all(&packages).unwrap();
    symlink(&wheels.root, packages.join("cu13")).unwrap();
    let path = std::env::join_paths([standard.root.join("bin"), "/usr/bin".into()]).unwrap();
    let settings = [
        ("NVCC", wheels.root.join("bin/nvcc"), "(wheels)"),
        ("CUDA_PATH", conda.root.clone(), "CUDA 12.9"),
        ("CUDA_HOME", wheels.root.clone(), "CUDA 13.5"),
        ("CUDA_ROOT", conda.root.join("targets/x86_64-linux"), "CUDA 12.9"),
        ("CUDA_TOOLKIT_ROOT_DIR", wheels.root.clone(), "CUDA 13.5"),
        ("PATH", path.into(), "CUDA 13.2"),
        ("CONDA_PREFIX", conda.root.clone(), "(conda)"),
        ("VIRTUAL_ENV", venv.path().into(), "CUDA 13.5"),
    ];
    for (first, (name, _, expected)) in settings.iter().enumerate() {
        let variables = settings[first..].iter().map(|(name, value, _)| (name, value));
        let doctor = cargo_cuda().args(["doctor", "--no-build"]).env("PATH", "/usr/bin").envs(variables).ok();
        doctor.says(expected).says(&format!("chosen by {name}\n"));
    }
}

#[test]
fn a_wrong_setting_is_an_error_though_another_toolkit_is_there() {
    let script = Script::new([Spec::new().dir("cuda").require_toolkit(">=14").compile("k")]);
    script.write("cuda/k.cu", kernel("k", "1"));
    let fails = |name, value| script.invoke().env("CUDA_HOME", &script.cuda.root).env(name, value).exits(1);
    fails("CUDA_PATH", "/usr").says("CUDA_PATH=/usr has no bin/nvcc").never_says("panicked");
    fails("NVCC", "no-such-nvcc").says("NVCC=no-such-nvcc is not a program");
    fails("NVCC", "g++").says("does not report its version as nvcc does");
    fails("NVCC", "").says("this crate needs CUDA >=14, and the toolkit is 13.2");
}

#[test]
fn a_version_from_the_future_is_accepted() {
    let script =
        Script::new([Spec::new().dir("cuda").require_toolkit(">=14").compile_fatbin("k")]).with_headers(Headers::None);
    let real = script.cuda.root.join("bin/nvcc");
    let body = format!("[ \"$1\" = --version ] && echo 'release 21.7, V21.7.3' && exit\nexec {real:?} \"$@\"");
    let nvcc = shell_script(&script.outside("future/nvcc"), &body);
    script.write("cuda/k.cu", kernel("k", "1"));
    let build = script.build(&[("NVCC", nvcc.to_str().unwrap()), ("CUDA_ARCHS", "80,86")]);
    assert!(build.report[0].contains("CUDA 21.7.3"));
    assert_eq!(cuda_tests::ran(&build, "cicc"), [80, 86]);
    let packs = build.sources[0].steps.iter().filter(|step| step.tool == "fatbinary");
    assert_eq!(packs.count(), 1, "images are packed apart only on a release that a test has seen");
}

#[test]
fn the_oldest_release_builds_rdc_with_resource_usage() {
    let cuda = Cuda::conda("12.1", &[]);
    let mut script = Script::new([Spec::new().dir("cuda").rdc(true).compress(true).compile("k")]);
    script.cuda = cuda;
    script.write("cuda/k.cu", kernel("k", "1"));
    let build = script.build(&[("CUDA_ARCHS", "52,90")]);
    assert_eq!(script.cuda.images(&build.files[0]), ["compute_90", "sm_52", "sm_90"]);
    assert!(build.kernels.len() == 2 && build.kernels.iter().all(|kernel| kernel.registers > 0));
}

#[test]
#[cfg_attr(system_toolkit, ignore = "needs a machine without a toolkit of its own")]
fn a_crate_falls_back_until_a_toolkit_is_installed_and_follows_its_upgrade() {
    let (old, new) = (Cuda::wheels("13.2", &[]), Cuda::wheels("13.5", &[]));
    cargo_cuda().arg("doctor").run().says("no CUDA toolkit was found");
    let project = Project::new(
        r#"match Toolkit::find() {
            Ok(_) => drop(Build::new().dir("cuda").compile_ptx("k")),
            Err(error) => assert_eq!(error.kind(), ErrorKind::ToolkitNotFound),
        }"#,
    );
    project.write("cuda/k.cu", kernel("k", "__CUDACC_VER_MINOR__ * 1000"));
    let root = project.outside("cuda");
    let path = format!("{}/bin:{}", root.display(), std::env::var("PATH").unwrap());
    let variables = [("CUDA_PATH", ""), ("PATH", &path), ONE[0]];
    assert!(project.builds(&variables).is_empty());
    project.cargo("build -v").envs(variables).ok().says("Fresh demo");

    install_system_layout(&old, &root);
    assert!(read(&project.build(&variables).files[0]).contains(", 2000;"));
    cargo_cuda().args(["doctor", "--no-build"]).env("CUDA_PATH", &root).ok().says("(system)");
    project.cargo("build -v").envs(variables).ok().says("Fresh demo");

    install_system_layout(&new, &root);
    let upgraded = project.build(&variables);
    assert_eq!(with_outcome(&upgraded, Outcome::Compiled), ["k.cu"]);
    assert!(read(&upgraded.files[0]).contains(", 5000;"));
}
