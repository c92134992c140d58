//! `compile_commands.json`, in the flags that clangd understands.

use std::path::{Path, PathBuf};

use cuda_build_toolkit::TargetFolders;
use serde_json::{Value, json};

use super::{Context, Plan};
use crate::settings::Language;

/// The headers that the commands expect in their folder. clang includes the empty ones, which toolkits may lack.
pub(crate) const EDITOR_HEADERS: [(&str, &str); 3] =
    [(PRELUDE, include_str!("editor_prelude.h")), ("curand_mtgp32_kernel.h", ""), ("texture_fetch_functions.h", "")];
const PRELUDE: &str = "prelude.h";
const CLANG_CUDA: &str = "-xcuda --cuda-host-only -nocudainc -nocudalib -Xclang -fcuda-allow-variadic-functions";

pub(crate) fn compile_commands(context: &Context<'_>, plan: &Plan, headers: &Path) -> Value {
    let is_own = |folder: &&PathBuf| *folder != Path::new(TargetFolders::SYSTEM_HEADERS);
    let entries = plan.units.iter().filter(|unit| !unit.language.is_image()).map(|unit| {
        let mut arguments = vec![context.compiler.host.display().to_string()];
        if unit.language == Language::Cuda {
            arguments.extend(CLANG_CUDA.split(' ').map(String::from));
            arguments.extend([format!("-idirafter{}", headers.display()), format!("-include{}", headers.join(PRELUDE).display())]);
        }
        arguments.extend((unit.language == Language::C).then(|| "-xc".to_owned()));
        arguments.extend(unit.relocatable.then(|| "-fgpu-rdc".to_owned()));
        arguments.extend(unit.preprocessor.iter().cloned());
        arguments.extend(context.folders.include_dirs.iter().filter(is_own).map(|folder| format!("-isystem{}", folder.display())));
        arguments.extend(["-c".to_owned(), unit.source.display().to_string()]);
        json!({ "directory": context.package_dir.to_string_lossy(), "file": unit.source.to_string_lossy(), "arguments": arguments })
    });
    entries.collect()
}
