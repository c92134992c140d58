//! The host code that nvcc generates. It does not exist yet when a call's headers are looked for.

use super::directives::{self, Directive};
use super::{Dependencies, headers};
use crate::nvcc::dry_run::Command;

/// Includes what that code does, in which the user's headers are already expanded.
/// That code includes `host_runtime.h` twice, and gets another half of it each time.
const CODE: &str = "#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n#include \"crt/host_runtime.h\"\n\
                    #include \"crt/host_runtime.h\"\n#include \"fatbinary_section.h\"\n";
const FATBIN: &str = "#include \"fatbinary_section.h\"\n";

/// The generated files that a command of the host compiler reads, each with a text that includes the same headers.
pub(crate) fn substitutes<'a>(command: &'a Command, scratch: &str) -> Vec<(&'a str, &'static str)> {
    let mut files = vec![(command.source(), CODE)];
    // A device link compiles a fixed source, which includes the files that two macros name.
    for argument in &command.arguments {
        files.extend(argument.split_once("FILE=\"").map(|(_, path)| (path.trim_end_matches('"'), FATBIN)));
    }
    files.retain(|(path, _)| path.starts_with(scratch));
    files
}

/// Notes in `deps` if the real `code` reads anything but its own parts and what its substitute does.
pub(crate) fn check(deps: &mut Dependencies, code: &[u8]) {
    let is_usual = |directive: &Directive| match directive {
        Directive::Include { name, .. } => {
            ["crt/host_runtime.h", "fatbinary_section.h", ".stub.c", ".fatbin.c"].iter().any(|end| name.ends_with(end))
        }
        _ => true,
    };
    if !directives::take(&mut code.to_vec()).iter().all(is_usual) || headers::assembler_reads_a_file(code) {
        deps.set_uncacheable("the host code reads files that the preprocessor does not".to_owned());
    }
}
