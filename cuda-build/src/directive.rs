//! What a build script tells Cargo, as values. This is the only file that writes to standard output.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use cuda_build_toolkit::sync::lock;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    Warning(String),
    WatchPath(PathBuf),
    WatchVariable(String),
    /// A variable for the compilation of the package, which Cargo also reports in its JSON messages.
    Variable(&'static str),
    /// A kernel that the build has, as a value of `cfg(cuda_kernel)`. `None` only declares that name.
    #[cfg(feature = "bindings")]
    Kernel(Option<String>),
    LinkSearch(PathBuf),
    /// `[KIND[:MODIFIERS]=]NAME`, as rustc's `-l` takes it.
    LinkLibrary(String),
    /// For the linker of this package's own programs. It does not reach dependants.
    LinkArgument(String),
    /// Reaches dependants as `DEP_<LINKS>_<KEY>`.
    Metadata {
        key: &'static str,
        value: String,
    },
}

/// The single-colon forms, which every Cargo accepts whatever the package's `rust-version`.
impl fmt::Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value) = match self {
            Self::Warning(text) => {
                let mut lines = text.lines().filter(|line| !line.trim().is_empty());
                return lines.try_for_each(|line| writeln!(f, "cargo:warning={}", one_line(line)));
            }
            Self::WatchPath(path) => ("rerun-if-changed", path.display().to_string()),
            Self::WatchVariable(name) => ("rerun-if-env-changed", name.clone()),
            Self::Variable(name) => ("rustc-env", format!("{name}=1")),
            #[cfg(feature = "bindings")]
            Self::Kernel(Some(path)) => ("rustc-cfg", format!("cuda_kernel=\"{path}\"")),
            #[cfg(feature = "bindings")]
            Self::Kernel(None) => ("rustc-check-cfg", "cfg(cuda_kernel, values(any()))".to_owned()),
            Self::LinkSearch(path) => ("rustc-link-search", format!("native={}", path.display())),
            Self::LinkLibrary(library) => ("rustc-link-lib", library.clone()),
            Self::LinkArgument(argument) => ("rustc-link-arg", argument.clone()),
            Self::Metadata { key, value } => (*key, value.clone()),
        };
        writeln!(f, "cargo:{key}={}", one_line(&value))
    }
}

/// No value can start a directive of its own, or drive the terminal.
fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}")
}

pub(crate) fn print(directives: &[Directive]) {
    // The builds of one script watch much the same, and Cargo shows every line if a later one fails.
    static WATCHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_new = |line: &String| !line.starts_with("cargo:rerun-if-") || lock(&WATCHED).insert(line.clone());
    let text: String = directives.iter().map(Directive::to_string).filter(is_new).collect();
    // The reader is Cargo. If it has gone, there is nobody to tell.
    let _ = std::io::stdout().lock().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_start_a_directive() {
        let warning = Directive::Warning("a\r\ncargo:rustc-cfg=x\rcargo:rustc-cfg=y".into());
        assert_eq!(warning.to_string(), "cargo:warning=a\ncargo:warning=cargo:rustc-cfg=x\u{fffd}cargo:rustc-cfg=y\n");
        let path = Directive::WatchPath("a\ncargo:rustc-cfg=x".into());
        assert_eq!(path.to_string(), "cargo:rerun-if-changed=a\u{fffd}cargo:rustc-cfg=x\n");
    }
}
