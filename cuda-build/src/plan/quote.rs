//! Getting text through nvcc unchanged. It splits values at commas, then pastes them into shell commands.

use std::path::{Path, PathBuf};

use cuda_build_formats::shell;
use cuda_build_toolkit::{Error, Result, files};

/// Which shell nvcc will paste into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shell {
    Posix,
    Windows,
}

impl Shell {
    pub(crate) fn of(platform: &cuda_build_toolkit::Platform) -> Self {
        if platform.host.contains("windows") { Self::Windows } else { Self::Posix }
    }

    /// The argument that defines a macro.
    pub(crate) fn define(self, name: &str, value: Option<&str>) -> Result<String> {
        if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') || name.contains('=') {
            return Err(Error::setting(format!("`{name}` is not the name of a macro"))
                .help("write define(\"NAME\", \"value\")"));
        }
        let text = value.map_or_else(|| name.to_owned(), |value| format!("{name}={value}"));
        self.check("the macro", &text, "", "%")?;
        let text = if self == Self::Windows { before_quotes_doubled(&text) } else { text };
        let escape = |c: char| match (c, self) {
            ('\\', Self::Posix) => r"\\\\".to_owned(),
            ('$' | '`', Self::Posix) => format!(r"\\{c}"),
            (',' | '"' | '\\', _) => format!(r"\{c}"),
            _ => c.to_string(),
        };
        Ok(format!("-D{}", text.chars().map(escape).collect::<String>()))
    }

    /// `option=value` for `-Xcompiler` and its like, whose values reach the shell unquoted.
    pub(crate) fn forward(self, option: &str, value: &str) -> Result<String> {
        self.check("the flag", value, "", "%\"")?;
        let word = match self {
            Self::Posix => shell::quote(value),
            Self::Windows if value.contains([' ', '&', '|', '<', '>', '^']) => {
                format!("\"{}\"", before_quotes_doubled(value))
            }
            Self::Windows => value.to_owned(),
        };
        Ok(format!("{option}={}", word.replace('\\', r"\\").replace(',', r"\,").replace('"', "\\\"")))
    }

    /// The arguments that put `folders` on the header search path, in order.
    pub(crate) fn includes(self, folders: &[PathBuf]) -> Result<Vec<String>> {
        // nvcc's own -I garbles these. It puts forwarded flags first, so if one folder goes that way all must.
        let is_awkward = |folder: &PathBuf| folder.to_string_lossy().contains(['\'', ',', '$', '`', '"']);
        let forward = self == Self::Posix && folders.iter().any(is_awkward);
        let argument = |folder: &PathBuf| match folder.to_str() {
            Some(text) if forward => self.forward("-Xcompiler", &format!("-I{text}")),
            _ => self.folder("-I", folder),
        };
        folders.iter().map(argument).collect()
    }

    /// `option` and a folder, such as `-I`.
    pub(crate) fn folder(self, option: &str, folder: &Path) -> Result<String> {
        let text = self.path(folder)?;
        Ok(if text.contains(',') { format!("{option}\"{text}\"") } else { format!("{option}{text}") })
    }

    /// A source. nvcc names its temporary files after it, and fatbinary cannot take a comma in those.
    pub(crate) fn source(self, path: &Path) -> Result<String> {
        self.check("the file name", &path.file_name().unwrap_or_default().to_string_lossy(), ",", ",")?;
        self.path(path)
    }

    pub(crate) fn path(self, path: &Path) -> Result<String> {
        let text = path.to_str().ok_or_else(|| {
            Error::setting(format!("the path {} is not valid UTF-8", path.display())).help("rename the file or folder")
        })?;
        self.check("the path", text, "$`\"\\", "%\"")?;
        Ok(if self == Self::Windows { files::with_slashes(text) } else { text.to_owned() })
    }

    fn check(self, what: &str, text: &str, posix: &str, windows: &str) -> Result<()> {
        let forbidden = if self == Self::Posix { posix } else { windows };
        let Some(c) = text.chars().find(|&c| (c.is_control() && c != '\t') || forbidden.contains(c)) else {
            return Ok(());
        };
        let name = if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        Err(Error::setting(format!("{what} {text:?} holds the character '{name}', which nvcc cannot pass on"))
            .help("rename it, or write it without that character"))
    }
}

/// Windows halves the backslashes before a quote, and `text` is about to be put in quotes.
fn before_quotes_doubled(text: &str) -> String {
    let doubled = |part: &str| format!("{part}{}", &part[part.trim_end_matches('\\').len()..]);
    Vec::from_iter(text.split('"').map(doubled)).join("\"")
}
