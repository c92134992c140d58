//! The linker command that `rustc --print link-args` writes, and the input files that it names.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::failure::Result;

/// A call of the linker.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct LinkLine {
    /// Variables that rustc sets, or with `None` removes.
    env: Vec<(OsString, Option<OsString>)>,
    pub program: OsString,
    args: Vec<OsString>,
}

impl LinkLine {
    /// Reads a command as Rust's `Debug` writes it: `env -u A B="b" "program" "argument"`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut line = Self::default();
        let mut rest = text.trim();
        rest = rest.strip_prefix("env ").unwrap_or(rest);
        while !rest.starts_with('"') {
            if let Some(removal) = rest.strip_prefix("-u ") {
                let (name, after) = removal.split_once(' ')?;
                line.env.push((name.into(), None));
                rest = after;
            } else {
                let (name, after) = rest.split_once('=')?;
                let (value, after) = quoted(after)?;
                line.env.push((name.into(), Some(value)));
                rest = after;
            }
        }
        (line.program, rest) = quoted(rest)?;
        while !rest.is_empty() {
            let (arg, after) = quoted(rest)?;
            line.args.push(arg);
            rest = after;
        }
        Some(line)
    }

    pub fn output(&self) -> Option<&Path> {
        self.args.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| Path::new(&pair[1]))
    }

    /// The command with no arguments, in rustc's environment.
    pub fn linker(&self) -> Command {
        let mut command = Command::new(&self.program);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// The arguments of the same link, but to `output`, and with the inputs that `inputs` replaces.
    pub fn redirected(&self, output: &Path, inputs: &mut dyn Inputs) -> Result<Vec<OsString>> {
        let mut walk = Walk { dirs: self.search_dirs(), only_static: false, inputs };
        let mut args = self.args.iter();
        let mut out = Vec::new();
        while let Some(arg) = args.next() {
            match arg.to_str() {
                Some("-o") => {
                    args.next();
                    out.extend(["-o".into(), output.into()]);
                }
                Some("-l") => {
                    let mut joined = arg.clone();
                    joined.extend(args.next().map(OsString::as_os_str));
                    out.push(walk.argument(&joined)?.map_or(joined, PathBuf::into_os_string));
                }
                Some(list) if list.starts_with("-Wl,") => {
                    // `-Xlinker` takes a path with a comma in it, which `-Wl` would split.
                    let mut parts = Vec::new();
                    for part in list.split(',').skip(1) {
                        parts.push((part, walk.argument(part.as_ref())?));
                    }
                    if parts.iter().all(|(_, replaced)| replaced.is_none()) {
                        out.push(arg.clone());
                    } else {
                        let parts = parts.into_iter().map(|(part, replaced)| replaced.unwrap_or_else(|| part.into()));
                        out.extend(parts.flat_map(|part| ["-Xlinker".into(), part.into()]));
                    }
                }
                _ => out.push(walk.argument(arg)?.map_or_else(|| arg.clone(), PathBuf::into_os_string)),
            }
        }
        Ok(out)
    }

    /// The `-L` folders. They apply to every `-l`, before or after.
    fn search_dirs(&self) -> Vec<PathBuf> {
        let mut words = self.args.iter().flat_map(|arg| match arg.to_str().and_then(|arg| arg.strip_prefix("-Wl,")) {
            Some(list) => list.split(',').map(OsStr::new).collect(),
            None => vec![arg.as_os_str()],
        });
        let mut dirs = Vec::new();
        while let Some(word) = words.next() {
            match word.to_str().and_then(|word| word.strip_prefix("-L")) {
                Some("") => dirs.extend(words.next().map(PathBuf::from)),
                Some(dir) => dirs.push(dir.into()),
                None => {}
            }
        }
        dirs
    }
}

/// The files behind a link line.
pub trait Inputs {
    fn exists(&self, path: &Path) -> bool;

    /// Where the linker finds a library that no `-L` folder has.
    fn system_library(&self, file_name: &str) -> Option<PathBuf>;

    /// A file to link in place of `path`, if there is one.
    fn replace(&mut self, path: &Path) -> Result<Option<PathBuf>>;
}

/// Follows the arguments as the linker does.
struct Walk<'a> {
    dirs: Vec<PathBuf>,
    only_static: bool,
    inputs: &'a mut dyn Inputs,
}

impl Walk<'_> {
    fn argument(&mut self, arg: &OsStr) -> Result<Option<PathBuf>> {
        let text = arg.to_string_lossy();
        let path = match &*text {
            "-Bstatic" | "-static" | "-static-pie" => {
                self.only_static = true;
                None
            }
            "-Bdynamic" => {
                self.only_static = false;
                None
            }
            library if library.starts_with("-l") => self.find_library(&library[2..]),
            flag if flag.starts_with('-') => None,
            _ => Some(PathBuf::from(arg)).filter(|path| self.inputs.exists(path)),
        };
        path.map_or(Ok(None), |path| self.inputs.replace(&path))
    }

    fn find_library(&self, name: &str) -> Option<PathBuf> {
        let candidates = match name.strip_prefix(':') {
            Some(verbatim) => vec![verbatim.to_owned()],
            None if self.only_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let mut paths = self.dirs.iter().flat_map(|dir| candidates.iter().map(|name| dir.join(name)));
        let found = paths.find(|path| self.inputs.exists(path));
        found.or_else(|| candidates.iter().find_map(|name| self.inputs.system_library(name)))
    }
}

/// The string that `text` starts with, and what follows its blank.
fn quoted(text: &str) -> Option<(OsString, &str)> {
    let mut rest = text.strip_prefix('"')?;
    let mut bytes = Vec::new();
    loop {
        let special = rest.find(['"', '\\'])?;
        bytes.extend_from_slice(&rest.as_bytes()[..special]);
        rest = &rest[special..];
        if let Some(after) = rest.strip_prefix('"') {
            return Some((from_bytes(bytes)?, after.trim_start()));
        }
        let mut chars = rest[1..].chars();
        let escape = chars.next()?;
        rest = chars.as_str();
        let character = match escape {
            'x' => {
                bytes.push(u8::from_str_radix(rest.get(..2)?, 16).ok()?);
                rest = &rest[2..];
                continue;
            }
            'u' => {
                let (digits, after) = rest.strip_prefix('{')?.split_once('}')?;
                rest = after;
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
            }
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        };
        bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

#[cfg(unix)]
fn from_bytes(bytes: Vec<u8>) -> Option<OsString> {
    Some(std::os::unix::ffi::OsStringExt::from_vec(bytes))
}

#[cfg(not(unix))]
fn from_bytes(bytes: Vec<u8>) -> Option<OsString> {
    String::from_utf8(bytes).ok().map(OsString::from)
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Files(&'static [&'static str]);

    impl Inputs for Files {
        fn exists(&self, path: &Path) -> bool {
            self.0.iter().any(|file| Path::new(file) == path)
        }

        fn system_library(&self, file_name: &str) -> Option<PathBuf> {
            Some(Path::new("/usr/lib").join(file_name)).filter(|path| self.exists(path))
        }

        fn replace(&mut self, path: &Path) -> Result<Option<PathBuf>> {
            let shrinks = path.extension().is_some_and(|extension| extension != "so");
            Ok(shrinks.then(|| format!("pruned:{}", path.display()).into()))
        }
    }

    #[test]
    fn libraries_are_found_as_the_linker_finds_them() {
        let args = "main.o -Wl,-Bstatic -lk -l:v.lib -lsys -Wl,-Bdynamic -lk -l only -lnone \
                    -Wl,--whole-archive,/a/libonly.a -L /a -L/b -o old";
        let line = LinkLine { args: args.split(' ').map(OsString::from).collect(), ..LinkLine::default() };
        let mut files = Files(&[
            "main.o",
            "/a/libk.so",
            "/a/libk.a",
            "/b/libk.a",
            "/b/v.lib",
            "/a/libonly.a",
            "/b/libonly.so",
            "/usr/lib/libsys.a",
        ]);
        assert_eq!(
            line.redirected(Path::new("new"), &mut files).unwrap().join(OsStr::new(" ")),
            "pruned:main.o -Wl,-Bstatic pruned:/a/libk.a pruned:/b/v.lib pruned:/usr/lib/libsys.a -Wl,-Bdynamic -lk \
             pruned:/a/libonly.a -lnone -Xlinker --whole-archive -Xlinker pruned:/a/libonly.a -L /a -L/b -o new"
        );
    }

    fn any_argument() -> impl Strategy<Value = OsString> {
        let bytes = prop::collection::vec(1..=255_u8, 0..12).prop_map(|bytes| from_bytes(bytes).unwrap());
        prop_oneof![bytes, "[^\0]{0,12}".prop_map(OsString::from)]
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn reads_back_any_command(value in any_argument(), args in prop::collection::vec(any_argument(), 0..5)) {
            let mut command = Command::new("my cc");
            command.env_remove("GONE").env("PATH", &value).args(&args);
            let env = vec![("GONE".into(), None), ("PATH".into(), Some(value))];
            prop_assert_eq!(LinkLine::parse(&format!("{command:?}")), Some(LinkLine { env, program: "my cc".into(), args }));
        }

        #[test]
        fn never_panics(text in r#"[ "\\=uxé{}0-9a-f-]{0,24}"#) {
            LinkLine::parse(&text);
        }
    }
}
