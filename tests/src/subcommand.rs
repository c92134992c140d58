//! `cargo cuda`, as the tests run it.

fn main() -> std::process::ExitCode {
    cargo_cuda::main()
}
