//! The machines that people have: their compilers, flags, layouts, drivers and GPUs.

mod gpus;
mod host_compilers;
mod host_flags;
mod layouts;
mod links;
mod targets;

use std::path::Path;
use std::process::Command;

use cuda_tests::{Call, Headers, Ran, Run, Script};

use super::{ONE, kernel};

/// A script whose one source, `cuda/k.cu`, stores `value`.
fn script(call: Call, headers: Headers, value: &str) -> Script {
    let script = Script::new([call]).with_headers(headers);
    script.write("cuda/k.cu", kernel("k", value));
    script
}

/// This process's `PATH`, after `folder`.
fn path_with(folder: &Path) -> (&'static str, String) {
    ("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()))
}

/// rustc, as Cargo would call it after the script said `built`, on a program that prints what C's `value()` gives.
fn rustc(script: &Script, built: &Ran) -> Command {
    script.write("main.rs", "extern \"C\" { fn value() -> i32; } fn main() { print!(\"{}\", unsafe { value() }) }");
    let mut rustc = script.command("rustc");
    for (directive, flag) in [("cargo:rustc-link-search=", "-L"), ("cargo:rustc-link-lib=", "-l")] {
        rustc.args(built.stdout.lines().filter_map(|line| line.strip_prefix(directive)).flat_map(|it| [flag, it]));
    }
    rustc.arg("main.rs");
    rustc
}

/// What that program prints.
fn value(script: &Script, built: &Ran) -> String {
    rustc(script, built).ok();
    script.command(script.path("main")).ok().stdout
}
