//! The tests of `sanitize` and `debug` that need a GPU. Without one they are ignored.
//!
//! They use only programs that are already built, so they can be packed on a machine with Rust and
//! run on one with a GPU. CONTRIBUTING.md has the commands.

mod bundle;
mod debug;
mod sanitize;

#[test]
#[ignore = "not a test: packs the suite for another machine"]
fn pack() {
    if cfg!(not(gpu)) {
        panic!("set CUDA_TESTS_GPU=1, or the packed suite would ignore every test");
    }
    let folder = bundle::pack();
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("packed {}\n", folder.display()).as_bytes());
}
