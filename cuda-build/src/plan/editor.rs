//! `compile_commands.json`, in the flags that clangd understands.

use std::path::Path;

use serde_json::{Value, json};

use super::{Context, Plan};
use crate::settings::Language;

/// What nvcc provides without being asked. clang's own version of this knows only the toolkits older than itself.
const PRELUDE: &str = include_str!("editor_prelude.h");

/// The prelude to write at `prelude`, and the commands that use it.
pub(crate) fn compile_commands(
    context: &Context<'_>,
    plan: &Plan,
    prelude: &Path,
    version: &semver::Version,
) -> (&'static str, Value) {
    let entries = plan.units.iter().map(|unit| {
        let mut arguments = vec![context.compiler.host.display().to_string()];
        if unit.language == Language::Cuda {
            arguments.extend(["-xcuda", "--cuda-host-only", "-nocudainc", "-nocudalib"].map(String::from));
            arguments.push(format!("-D__CUDACC_VER_MAJOR__={}", version.major));
            arguments.push(format!("-D__CUDACC_VER_MINOR__={}", version.minor));
            arguments.extend(["-include".to_owned(), prelude.display().to_string()]);
        }
        arguments.extend((unit.language == Language::C).then(|| "-xc".to_owned()));
        arguments.extend(unit.relocatable.then(|| "-fgpu-rdc".to_owned()));
        arguments.extend(unit.preprocessor.iter().cloned());
        arguments.extend(context.folders.include_dirs.iter().map(|folder| format!("-isystem{}", folder.display())));
        arguments.extend(["-c".to_owned(), unit.source.display().to_string()]);
        json!({ "directory": context.package_dir.to_string_lossy(), "file": unit.source.to_string_lossy(), "arguments": arguments })
    });
    (PRELUDE, entries.collect())
}
