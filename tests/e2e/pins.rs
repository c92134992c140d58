//! The toolkit, parts and architectures that a project pins in Cargo.toml.

use std::path::Path;
use std::process::Command;

use cuda_tests::{Cuda, Headers, Project, Run, Spec, toolkits_home};

fn project(spec: &Spec, pins: &str) -> Project {
    let project = Project::prebuilt(&[spec.file("cuda/k.cu").compile("k")]).with_headers(Headers::Few);
    let manifest = std::fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest + pins).write("cuda/k.cu", "__global__ void k() {}");
    project
}

/// A verb for a user who has set no variable, and whose toolkits are in `home`.
fn verb(project: &Project, home: &Path, arguments: &str) -> Command {
    let mut command = project.cargo_cuda(arguments);
    command.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", home);
    command
}

#[test]
fn the_verbs_use_the_pins_and_flags_and_variables_outrank_them() {
    let older = Cuda::conda("12.9", &[]);
    let project = project(&Spec::new().archs("90"), "[workspace.metadata.cuda]\ntoolkit = '12.9'\narchs = '70-real'");
    let verb = |arguments| verb(&project, &toolkits_home(), arguments);
    let images = || older.images(&project.binary("libdemo.rlib"));
    verb("setup").ok().says(&format!("is ready in {}", older.root.display())).never_says("Installing");
    verb("setup --version 13.2").ok().says("CUDA 13.2");

    verb("doctor").ok().says("CUDA 12.9");
    for launcher in ["on", "off"] {
        verb("env")
            .env("CUDA_BUILD_LAUNCHER", launcher)
            .ok()
            .says("export CUDA_ARCHS=70-real")
            .says("export CUDA_PATH=");
    }
    verb("build --setup").ok().says("CUDA 12.9").never_says("Installing");
    assert_eq!(images(), ["sm_70"]);
    verb("build --archs 80-real").ok();
    assert_eq!(images(), ["sm_80"]);

    let mut outranked = verb("build");
    outranked.env("CUDA_PATH", &project.cuda.root).env("CUDA_ARCHS", "86-real");
    outranked.ok().says("CUDA_PATH chooses CUDA 13.2").says("outranks the pinned 12.9");
    assert_eq!(images(), ["sm_86"]);
}

#[test]
fn plain_cargo_builds_the_same_for_the_workspaces_own_crates() {
    let (older, project) = (Cuda::conda("12.9", &[]), Project::new("").with_headers(Headers::Few));
    let script = r#"assert_eq!(Toolkit::find().unwrap().version().minor, 9);
        Build::new().archs("90").file("k.cu").compile("k")"#;
    let pin = |pins: &str| {
        let manifest = format!("[workspace]\n[workspace.metadata.cuda]\n{pins}");
        project.package("", "demo", &manifest, script).write("src/lib.rs", "").write("k.cu", "__global__ void k() {}");
    };
    // Other tests change which of the shared toolkits is the current one.
    let home = project.outside("home");
    cuda_build_toolkit::files::link(&older.root, &home.join("toolkits/12.9-conda")).unwrap();
    let plain = || {
        let mut cargo = project.cargo("build --lib");
        cargo.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", &home);
        cargo
    };
    pin("toolkit = '12.9'\narchs = ['70-real']");
    plain().ok().says("from the pin 70-real in Cargo.toml");
    assert_eq!(older.images(&project.binary("libdemo.rlib")), ["sm_70"]);
    verb(&project, &home, "build --lib").ok().never_says("Compiling").never_says("Stale");
    plain().ok().never_says("Compiling");
    plain().env("CUDA_ARCHS", "80-real").ok();
    assert_eq!(older.images(&project.binary("libdemo.rlib")), ["sm_80"]);
    pin("toolkit = '12'\narchs = 'V100-real, RTX 4090-real'");
    plain().ok();
    assert_eq!(older.images(&project.binary("libdemo.rlib")), ["sm_70", "sm_89"]);
    verb(&project, &home, "build --lib --setup").ok().never_says("Compiling").never_says("Installing");
    pin("toolkit = '12.3'");
    plain().exits(101).says("the pinned CUDA 12.3 is not installed");
}

#[test]
fn a_dependency_gets_the_workspaces_pins_and_not_its_own() {
    let project = Project::new("").with_headers(Headers::Few);
    let script = r#"assert_eq!(Build::new().archs("90").resolve_archs().unwrap().to_string(), std::env::var("WANTED").unwrap())"#;
    project.package("../theirs", "theirs", "[workspace]\n[package.metadata.cuda]\narchs = '75'", script);
    let manifest = "[dependencies]\ntheirs.path = '../theirs'\n[workspace]\n[package.metadata.cuda]\narchs = '86-real'";
    project.package("", "demo", manifest, "").write("../theirs/src/lib.rs", "");
    project.cargo_cuda("build").env("WANTED", "86").ok();
    project.cargo("build").env("WANTED", "90+PTX").ok();
}

#[test]
fn a_pin_that_is_missing_or_mistyped_is_named() {
    let missing = project(&Spec::new(), "[package.metadata.cuda]\ntoolkit = '12.3'\nwith = ['nccl']");
    for arguments in ["build", "doctor"] {
        let ran = verb(&missing, &missing.outside("home"), arguments).exits(3);
        ran.says("the pinned CUDA 12.3 with nccl is not installed").says("run `cargo cuda setup`");
    }
    verb(&missing, &missing.outside("home"), "setup --from wheels").exits(3).says("wheels for CUDA 12.3");

    let lacking = project(&Spec::new(), "[package.metadata.cuda]\nwith = ['cusolver-static', 'cutlass']");
    lacking.cargo_cuda("doctor").ok().says("CUDA 13.2 lacks cusolver-static, cutlass").says("unset any variable");

    let mistyped = project(&Spec::new(), "[workspace.metadata.cuda]\ntookit = '13.2'");
    for arguments in ["build", "setup", "matrix --list"] {
        mistyped.cargo_cuda(arguments).exits(2).says("did you mean `toolkit`?").says("[workspace.metadata.cuda]");
    }
}

#[test]
#[ignore = "slow: installs a toolkit"]
fn a_clone_builds_with_one_command() {
    let pins = "[workspace.metadata.cuda]\ntoolkit = '12.9'\nwith = ['cutlass']\narchs = '80-real'";
    let project = project(&Spec::new().cutlass(true), pins);
    project.write("cuda/k.cu", "#include <cutlass/version.h>\n__global__ void k(int* out) { *out = CUTLASS_MAJOR; }");
    let home = project.outside("home");
    verb(&project, &home, "build --setup").ok().says("Installing CUDA 12.9 with cutlass").says("1 kernel");
    verb(&project, &home, "build --setup").ok().never_says("Installing").never_says("Compiling");

    // A container names its own toolkit, which has no CUTLASS.
    let mut named = project.cargo_cuda("build --setup");
    let ran = named.env("CARGO_CUDA_HOME", project.outside("other home")).ok();
    ran.says("Installing CUDA 13.2 with cutlass").says("outranks the pinned 12.9").says("1 kernel");
}
