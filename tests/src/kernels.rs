//! A program that launches through `Kernels`, for a test and for the benchmark.

use std::fs;

use crate::{Cuda, Project, local_gpu, repository};

/// It is called `launches`.
pub fn launching_program() -> Project {
    let (mut project, fixtures) = (Project::example(), repository().join("tests/fixtures/bindings"));
    project.root = project.outside("launches");
    // Drivers read no PTX from a later release than their own.
    if std::env::var_os("CUDA_TESTS_TOOLKIT").is_none() {
        project.cuda = Cuda::conda("12.9", &[]);
    }
    let own = local_gpu().map_or(90, |arch| arch.number());
    let other = if own < 100 { "100a" } else { "90a" };
    let script = format!(
        r#"for (prefix, list) in [("", "{own}-real"), ("other_", "{other}-real")] {{
            let mut build = Build::new();
            build.file("kernels.cu").archs(list).report(Report::Off).bindings(true).instantiate("fill<{{float, unsigned}}, 64>");
            build.compile_fatbin(&format!("{{prefix}}fatbin"));
            build.compile_ptx(&format!("{{prefix}}ptx"));
            build.define(if prefix.is_empty() {{ "HOST" }} else {{ "OTHER" }}, None).compile(&format!("{{prefix}}library"));
        }}"#
    );
    let example = fs::read_to_string(repository().join("example-workspace/tiles/Cargo.toml")).unwrap();
    let dependencies = &example[example.find("[dependencies]").unwrap()..example.find("[build-dependencies]").unwrap()];
    project.package(
        "",
        "launches",
        &format!("{dependencies}[workspace]\n[features]\ndefault = [\"cuda-build/bindings\"]"),
        &script,
    );
    project.write("src/main.rs", fs::read(fixtures.join("kernels.rs")).unwrap());
    project.write("kernels.cu", fs::read(fixtures.join("kernels.cu")).unwrap());
    project.write("Cargo.lock", fs::read(repository().join("example-workspace/Cargo.lock")).unwrap());
    project
}
