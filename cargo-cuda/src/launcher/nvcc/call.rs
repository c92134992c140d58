//! What a command line asks of nvcc.

use std::path::{Path, PathBuf};

use cuda_build_formats::options::{self, Argument, Role};
use cuda_build_formats::shell;

use crate::launcher::record::CMAKE_TESTS;

const SOURCES: [&str; 5] = ["cu", "c", "cc", "cpp", "cxx"];
/// Harmless options that `--forward-unknown-to-host-compiler` hands on.
const FORWARDED: [&str; 9] =
    ["-fPIC", "-fPIE", "-fpic", "-pthread", "-fopenmp", "-fvisibility", "-Wall", "-Wextra", "-Wno-"];
/// With these the host compiler writes files beside the object, or names the object's path in it.
const SIDE_OUTPUTS: &str = "-gsplit-dwarf --coverage -coverage -ftest-coverage -fprofile- -save-temps --save-temps \
                            -fstack-usage -fdump- -fcallgraph-info -ftime-trace -fopt-info -fsave-optimization-record \
                            -aux-info -M -a @";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Compile,
    /// A link of objects, in which the architectures matter.
    Link,
    /// It only puts objects in a library.
    Archive,
    /// CMake or a script tries the compiler or asks for the GPUs. The list must be replaced here too.
    CompilerTest,
    /// Anything else, in words.
    Other(&'static str),
}

/// The kinds of output that the engine makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Object,
    Ptx,
    Cubin,
    Fatbin,
}

impl Phase {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Object => "o",
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub arguments: Vec<Argument>,
    /// The files of further arguments that it was given with.
    pub options_files: Vec<String>,
    /// The values of `-D` in those of them that are left for nvcc to read.
    macros_in_files: Vec<String>,
}

impl Call {
    /// An options file that holds more than search paths and macros is replaced by its content.
    pub fn parse(words: &[String], read: &dyn Fn(&str) -> Option<String>) -> Self {
        let (mut arguments, mut options_files, mut macros_in_files) = (Vec::new(), Vec::new(), Vec::new());
        for argument in options::parse(words) {
            let paths = argument.value.split(',').filter(|_| argument.role == Role::OptionsFile);
            options_files.extend(paths.clone().map(str::to_owned));
            let texts: Vec<String> = paths.map(read).collect::<Option<_>>().unwrap_or_default();
            let inside = options::parse(&shell::quoted_words(&texts.join("\n")));
            let is_inert = |inner: &Argument| {
                ["--include-path", "--system-include", "--define-macro", "--undefine-macro"].contains(&inner.name)
            };
            // nvcc's rules for a backslash are its own, so a file that has one is left for nvcc to read.
            match inside.iter().all(is_inert) {
                true => {
                    macros_in_files.extend(macros(&inside).map(str::to_owned));
                    arguments.push(argument)
                }
                false if texts.iter().any(|text| text.contains('\\')) => {
                    arguments.push(Argument { role: Role::Other, ..argument })
                }
                false => arguments.extend(inside),
            }
        }
        Self { arguments, options_files, macros_in_files }
    }

    pub fn of(arguments: Vec<Argument>) -> Self {
        Self { arguments, ..Self::default() }
    }

    /// Each `NAME` or `NAME=VALUE` that it defines.
    pub fn macros(&self) -> impl Iterator<Item = &str> {
        macros(&self.arguments).chain(self.macros_in_files.iter().map(String::as_str))
    }

    pub fn is_relocatable(&self) -> bool {
        self.has("--device-c") || self.value("--relocatable-device-code") == Some("true")
    }

    pub fn words(&self) -> Vec<String> {
        self.arguments.iter().flat_map(|argument| argument.words.clone()).collect()
    }

    /// The last value of the option with this long name.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.arguments.iter().rfind(|argument| argument.name == name).map(|argument| argument.value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(move |argument| argument.role == role)
    }

    fn has_input(&self, extensions: &[&str]) -> bool {
        self.with_role(Role::Input).any(|input| has_extension(&input.value, extensions))
    }

    pub fn sources(&self) -> Vec<&str> {
        let is_source =
            |path: &&str| has_extension(path, &SOURCES) || (self.has("--x") && !has_extension(path, &["o", "a"]));
        self.with_role(Role::Input).map(|input| input.value.as_str()).filter(is_source).collect()
    }

    pub fn phase(&self) -> Option<Phase> {
        self.with_role(Role::Phase).last().map(|argument| match argument.name {
            "--ptx" => Phase::Ptx,
            "--cubin" => Phase::Cubin,
            "--fatbin" => Phase::Fatbin,
            _ => Phase::Object,
        })
    }

    pub fn purpose(&self, folder: &Path) -> Purpose {
        // This is how `cc` finds out whether a flag is supported.
        let is_flag_check = |path: &&str| {
            *path == "/dev/null"
                || Path::new(path).file_name().is_some_and(|name| name.to_string_lossy().starts_with("flag_check"))
        };
        let sources = self.sources();
        if self.with_role(Role::Question).next().is_some() || sources.iter().any(is_flag_check) {
            Purpose::Other("a probe")
        } else if self.with_role(Role::Input).next().is_none() {
            Purpose::Other("it names no file")
        } else if folder.iter().any(|part| CMAKE_TESTS.iter().any(|name| part == *name))
            || self.makes_a_gpu_probe(folder)
        {
            Purpose::CompilerTest
        } else if !sources.is_empty() || self.has_input(&["ptx"]) {
            Purpose::Compile
        } else if !self.has_input(&["o", "obj", "a", "so"]) {
            Purpose::Other("it has no source or object")
        } else if self.has("--lib") && self.with_role(Role::Arch).next().is_none() {
            Purpose::Archive
        } else {
            Purpose::Link
        }
    }

    /// Whether it compiles and links a program that asks for the GPUs, and has no kernel.
    pub fn makes_a_gpu_probe(&self, folder: &Path) -> bool {
        let inputs = Vec::from_iter(self.with_role(Role::Input));
        let ([source], None) = (&inputs[..], self.phase()) else { return false };
        let text = std::fs::read_to_string(folder.join(&source.value)).unwrap_or_default();
        let is_alone = !["__global__", "<<<", "#include \""].iter().any(|mark| text.contains(mark));
        self.has_input(&["cu"]) && is_alone && text.contains("main(") && text.contains("cudaGetDeviceProperties")
    }

    /// The first option that is not known to leave the output alone.
    pub fn unknown_option(&self) -> Option<&str> {
        let forwards = self.has("--forward-unknown-to-host-compiler") || self.has("--forward-unknown-opts");
        let is_known = |it: &&Argument| forwards && FORWARDED.iter().any(|start| it.words[0].starts_with(start));
        self.with_role(Role::Other)
            .chain(self.with_role(Role::Question))
            .find(|argument| !is_known(argument))
            .map(|argument| argument.words[0].as_str())
    }

    /// The first option of the host compiler that writes a further file.
    pub fn side_output(&self) -> Option<&str> {
        let host = self.arguments.iter().filter(|argument| argument.name == "--compiler-options");
        let mut words = host.flat_map(|argument| argument.value.split([',', ' ', '"', '\'']));
        words.find(|word| SIDE_OUTPUTS.split_whitespace().any(|start| word.starts_with(start)))
    }

    /// Where nvcc writes what it makes of `source`.
    pub fn output(&self, source: &str) -> Option<PathBuf> {
        if let Some(path) = self.value("--output-file") {
            return Some(path.into());
        }
        let name = Path::new(Path::new(source).file_name()?).with_extension(self.phase()?.extension());
        Some(Path::new(self.value("--output-directory").unwrap_or_default()).join(name))
    }

    /// cudaforge starts each call with one target, and always asks for a stream per thread.
    pub fn is_from_cudaforge(&self) -> bool {
        self.arguments.first().is_some_and(|first| first.words[0].starts_with("-gencode=arch="))
            && self.with_role(Role::Arch).count() == 1
            && self.arguments.iter().any(|argument| argument.words == ["--default-stream", "per-thread"])
    }

    /// `cc` names the host compiler first, and hands each of its own flags on separately.
    pub fn is_from_cc(&self) -> bool {
        self.arguments.iter().any(|argument| argument.words[0].starts_with("-ccbin="))
            && self.arguments.iter().any(|argument| argument.words == ["-Xcompiler", "-ffunction-sections"])
    }
}

fn macros(arguments: &[Argument]) -> impl Iterator<Item = &str> {
    arguments.iter().filter(|argument| argument.name == "--define-macro").flat_map(|argument| argument.value.split(','))
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    Path::new(path).extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(line: &str) -> Call {
        let files = |path: &str| match path {
            "paths.rsp" => Some("-I\"a b\" -isystem c".to_owned()),
            "more.rsp" => Some("-arch=sm_70\n-G".to_owned()),
            _ => None,
        };
        Call::parse(&shell::quoted_words(line), &files)
    }

    #[test]
    fn questions_are_not_compilations() {
        let purpose = |line: &str| call(line).purpose("/p".as_ref());
        for line in ["--version", "-arch=sm_70 --dryrun -c k.cu", "-E k.cu", "-c /o/flag_check.cu", "-v x"] {
            assert!(matches!(purpose(line), Purpose::Other(_)), "{line}");
        }
        assert_eq!(purpose("-Xcompiler -E -c k.cu"), Purpose::Compile);
        assert_eq!(purpose("--lib a.o"), Purpose::Archive);
        assert_eq!(purpose("-x cu -c k.txt"), Purpose::Compile);
        assert_eq!(purpose("--device-link -o d.o libk.a"), Purpose::Link);
        assert_eq!(call("-v a.cu").purpose("/b/CMakeFiles/4.1/CompilerIdCUDA".as_ref()), Purpose::CompilerTest);
    }

    #[test]
    fn an_options_file_cannot_hide_a_list() {
        let words = call("--options-file paths.rsp -optf more.rsp k.cu").words();
        assert_eq!(words, ["--options-file", "paths.rsp", "-arch=sm_70", "-G", "k.cu"]);
    }

    #[test]
    fn further_outputs_are_noticed() {
        assert_eq!(call("-c k.cu -Xcompiler=-fPIC,-gsplit-dwarf").side_output(), Some("-gsplit-dwarf"));
        assert_eq!(call("-c k.cu -Xcompiler -fPIC").side_output(), None);
        assert_eq!(call("-c k.cu --keep").unknown_option(), Some("--keep"));
    }
}
