//! The `cargo cuda` subcommand.

cargo_subcommand_metadata::description!("Build, sanitize, profile, inspect and prune CUDA code");

fn main() -> std::process::ExitCode {
    cargo_cuda::main()
}
