//! Programs that start on any machine: late loading, bundles and wheels.

mod bundle;
mod late;
mod published;

use std::path::Path;
use std::process::Command;

use cuda_tests::{Project, Run, clean_command};

/// The libraries that the loader must find before `file` starts.
fn needed(file: &Path) -> String {
    let listing = clean_command("readelf").arg("--dynamic").arg(file).ok().stdout;
    listing.lines().filter(|line| line.contains("NEEDED")).collect()
}

/// A crate with no kernels, whose script names libraries of the toolkit as cudarc's does.
fn linking(libraries: &str, main: &str) -> Project {
    let project = Project::without_cargo();
    let script = format!(
        r#"let root = std::env::var("CUDA_PATH").unwrap();
           for folder in ["lib", "lib/stubs"] {{ println!("cargo:rustc-link-search=native={{root}}/{{folder}}") }}
           for name in {libraries:?}.split(' ') {{ println!("cargo:rustc-link-lib=dylib={{name}}") }}"#
    );
    crate::launcher::package(&project, "", "demo", "[workspace]\n", &script);
    project.write("src/main.rs", main);
    project
}

/// `program` of the bundle, in a root folder that has only that, `/proc`, glibc and the C++ runtime.
fn on_a_bare_machine(bundle: &Path, program: &str) -> Command {
    let script = r#"set -e; root=$(mktemp -d); mount -t tmpfs none "$root"; mkdir "$root/moved here" "$root/proc"
        mount --bind "$0" "$root/moved here"; mount --rbind /proc "$root/proc"
        for name in libc.so.6 libm.so.6 libdl.so.2 librt.so.1 libpthread.so.0 libgcc_s.so.1 libstdc++.so.6; do
            install -D "$(cc -print-file-name=$name)" "$root/lib/$name"
        done
        loader=$(ldd /bin/sh | grep -o '/[^ ]*/ld-[^ ]*'); install -D "$loader" "$root$loader"
        exec env -i "$(PATH=$PATH:/usr/sbin command -v chroot)" "$root" "/moved here/bin/$1""#;
    let mut command = clean_command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(bundle).arg(program);
    command.env("TMPDIR", bundle.parent().unwrap());
    command
}
