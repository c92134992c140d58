//! The verbs read Cargo's configuration as Cargo does.

use cuda_tests::{Cuda, Headers, Project, Run, Spec};

fn project() -> Project {
    let project = Project::prebuilt(&[Spec::new().file("cuda/k.cu").compile("k")]).with_headers(Headers::Few);
    project.write("cuda/k.cu", "__global__ void k() {}");
    project
}

#[test]
fn doctor_describes_the_toolkit_that_env_gives_the_scripts() {
    let project = project();
    std::os::unix::fs::symlink(Cuda::conda("12.9", &[]).root, project.path("older")).unwrap();
    project.write(".cargo/config.toml", "include = ['cuda.toml', { path = 'absent.toml', optional = true }]");
    let agree_on = |release: &str, entry: &str, is_in_shell: bool| {
        // Notepad starts a file with a byte order mark.
        project
            .write(".cargo/cuda.toml", format!("\u{feff}[env]\r\nCUDA_ARCHS = '80-real'\r\nCUDA_PATH = {entry}\r\n"));
        for mut command in [project.cargo_cuda("doctor"), project.cargo("build")] {
            if !is_in_shell {
                command.env_remove("CUDA_PATH");
            }
            command.current_dir(project.path("src")).ok().says(&format!("CUDA {release}"));
        }
    };
    agree_on("12.9", "{ value = 'older', relative = true }", false);
    agree_on("13.2", "{ value = 'older', relative = true }", true);
    agree_on("12.9", "{ value = 'older', relative = true, force = true }", true);
}

#[test]
fn flags_outrank_env() {
    let project = project();
    project.write(".cargo/config.toml", "[env]\nCUDA_ARCHS = { value = '75-real', force = true }");
    for (flags, expected) in [("--config env.CUDA_ARCHS.value='80-real'", "sm_80"), ("--archs 86-real", "sm_86")] {
        project.cargo_cuda(&format!("build {flags}")).ok();
        assert_eq!(project.cuda.images(&project.binary("libdemo.rlib")), [expected]);
    }
}
