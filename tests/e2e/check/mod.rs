//! `cargo cuda check`, and the compilers' messages in rustc's forms.

mod bindings;
mod editor;
mod flags;
mod isolation;
mod messages;

use cargo_metadata::diagnostic::Diagnostic;
use cuda_tests::{Headers, Project, Ran};

const GOOD: &str = "extern \"C\" __global__ void k(int* out) { *out = 1001; }\n";
const BAD: &str = "extern \"C\" __global__ void k(int* out) {\n    *out = missing;\n}\n";
const PRINTS_PTX: &str = r#"mod k { include!(concat!(env!("OUT_DIR"), "/k.rs")); } fn main() { print!("{}", k::K) }"#;

/// A program that prints the PTX of `cuda/k.cu`.
fn printing_ptx() -> Project {
    let project = Project::new(r#"Build::new().dir("cuda").archs("80").compile_ptx("k")"#).with_headers(Headers::None);
    project.write("cuda/k.cu", GOOD).write("src/main.rs", PRINTS_PTX);
    project
}

/// Each `compiler-message`, read as the library for Cargo's messages reads it.
#[track_caller]
fn diagnostics(ran: &Ran) -> Vec<Diagnostic> {
    let read = |message| serde_json::from_value::<cargo_metadata::CompilerMessage>(message).unwrap();
    ran.messages("compiler-message").into_iter().map(|message| read(message).message).collect()
}

/// Each message as `level file:line:column-column text`.
#[track_caller]
fn places(ran: &Ran) -> Vec<String> {
    let line = |it: Diagnostic| {
        let span = &it.spans[0];
        let (file, line, start, end) = (&span.file_name, span.line_start, span.column_start, span.column_end);
        format!("{:?} {file}:{line}:{start}-{end} {}", it.level, it.message)
    };
    diagnostics(ran).into_iter().map(line).collect()
}
