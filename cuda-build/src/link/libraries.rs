//! The link lines for the CUDA runtime, the toolkit's libraries and the C++ runtime.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::directive::Directive;
use crate::settings::{Cudart, Settings};
use crate::tools::Tools;
use cuda_build_toolkit::Env;
use cuda_build_toolkit::{Error, Result};
use cuda_build_toolkit::{Family, Platform, TargetFolders};
use cuda_build_toolkit::{files, order, process};

/// What static libraries need after them, where the toolkit has it.
const NEEDS: [(&str, &[&str]); 6] = [
    ("cublas_static", &["cublasLt_static", "culibos"]),
    ("nvrtc_static", &["nvrtc-builtins_static", "nvptxcompiler_static"]),
    ("nvJitLink_static", &["nvptxcompiler_static"]),
    ("cufft_static", &["nvJitLink_static", "nvrtc_static", "nvrtc-builtins_static", "nvptxcompiler_static", "culibos"]),
    ("cusparse_static", &["nvJitLink_static", "nvptxcompiler_static", "culibos"]),
    ("", &["culibos"]),
];

#[derive(Default)]
pub(crate) struct LinkLines {
    pub(crate) directives: Vec<Directive>,
    /// Where the shared libraries among them are.
    pub(crate) runtime_dirs: Vec<PathBuf>,
}

/// Works out the link lines. Links to shared libraries are made in `folder`, which is below `OUT_DIR`.
pub(crate) struct Libraries<'a> {
    pub(crate) tools: &'a Tools,
    pub(crate) platform: &'a Platform,
    pub(crate) folder: PathBuf,
}

impl Libraries<'_> {
    /// Every library is named plainly, even the static ones. rustc then bundles none into an rlib, and accepts
    /// the same line from several builds of one script, which it refuses for a line with modifiers.
    ///
    /// `own` is an archive of ours that follows the script's libraries, and `extra` are further ones of the toolkit.
    pub(crate) fn lines(
        &self,
        env: &Env,
        settings: &Settings,
        own: Option<String>,
        extra: &[&str],
    ) -> Result<LinkLines> {
        let cudart = match settings.cudart.unwrap_or(Cudart::Static) {
            Cudart::Static => Some("cudart_static"),
            Cudart::Shared => Some("cudart"),
            Cudart::None => None,
        };
        files::reset_dir(&self.folder)?;
        let (mut names, mut lines) = (Vec::<String>::new(), LinkLines::default());
        let mut search: Vec<PathBuf> = self.tools.folders.lib_dirs.clone();
        for name in settings.libraries.iter().map(String::as_str).chain(extra.iter().copied()).chain(cudart) {
            if name == "cuda" && !self.platform.is_msvc() {
                names.push(self.driver(&mut search)?);
                continue;
            }
            let path = self.find(name)?;
            names.push(name.to_owned());
            if name.ends_with("_static") && name != "cudart_static" {
                let needs = NEEDS
                    .iter()
                    .find(|(library, _)| *library == name || library.is_empty())
                    .map_or(&[][..], |(_, needs)| needs);
                names.extend(needs.iter().filter(|need| self.find(need).is_ok()).map(|need| need.to_string()));
            } else if path.to_string_lossy().contains(".so") {
                self.expose(&path, name)?;
                lines.runtime_dirs.extend(path.parent().map(Path::to_owned));
            }
        }
        let before_cudart = names.len() - usize::from(cudart.is_some());
        names.splice(before_cudart..before_cudart, own);
        lines.runtime_dirs.dedup();
        search.extend((!files::children(&self.folder).is_empty()).then(|| self.folder.clone()));

        if !self.platform.is_msvc() {
            names.extend(
                settings
                    .openmp
                    .then(|| if self.tools.host.family == Family::Clang { "omp" } else { "gomp" }.to_owned()),
            );
            names.push(env.text("CXXSTDLIB").unwrap_or_else(|| "stdc++".to_owned()));
            // Part of libc itself from glibc 2.34 on.
            names.extend(
                ["rt", "dl", "pthread"]
                    .iter()
                    .filter(|_| self.platform.target.contains("linux"))
                    .map(|name| name.to_string()),
            );
        }
        lines.directives.extend(search.into_iter().map(Directive::LinkSearch));
        // A library must come after all that need it, so of repeats the last stays.
        let last = |(at, name): &(usize, &String)| !names[at + 1..].contains(name);
        lines
            .directives
            .extend(names.iter().enumerate().filter(last).map(|(_, name)| Directive::LinkLibrary(name.clone())));
        Ok(lines)
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        let folders = &self.tools.folders;
        let fits = |file: &str| match self.platform.is_msvc() {
            true => file == format!("{name}.lib"),
            false => file
                .strip_prefix("lib")
                .and_then(|rest| rest.strip_prefix(name))
                .is_some_and(|rest| rest == ".a" || rest.starts_with(".so")),
        };
        let all: Vec<PathBuf> =
            folders.lib_dirs.iter().flat_map(|folder| files::children(folder)).filter(|path| path.is_file()).collect();
        let file_name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // A shared library is preferred, as the linker would.
        let fitting = all.iter().filter(|path| fits(&file_name(path)));
        fitting.min_by_key(|path| file_name(path).ends_with(".a")).cloned().ok_or_else(|| {
            let stem = |path| Some(file_name(path).trim_start_matches("lib").split_once('.')?.0.to_owned());
            let known =
                all.iter().filter_map(stem).filter(|name| name.starts_with("cu") || name.starts_with("nv")).collect();
            let error = Error::toolchain(format!(
                "{} has no library `{name}` for {}",
                self.tools.toolkit, self.platform.target
            ));
            match name.trim_end_matches("_static") {
                _ if folders.lib_dirs.is_empty() => error.help(TargetFolders::HELP),
                "cublas" | "cufft" | "curand" | "nvrtc" => {
                    error.help(format!("run `cargo cuda setup --with {}`", name.replace('_', "-")))
                }
                _ => error
                    .note(format!("it has: {}", order::distinct(known).join(" ")))
                    .help("check the name, or install that library"),
            }
        })
    }

    /// Cargo puts link folders that are below its target folder on the loader's path for `cargo run` and `cargo test`.
    /// So the library, and those beside it that it may load, get links there. The wheels also lack the plain name.
    fn expose(&self, library: &Path, name: &str) -> Result<()> {
        let folder = library.parent().unwrap_or(library);
        if !folder.starts_with("/usr/lib") {
            for path in files::children(folder).iter().filter(|path| path.to_string_lossy().contains(".so.")) {
                files::link(path, &self.folder.join(path.file_name().unwrap_or_default()))?;
            }
        }
        files::link(library, &self.folder.join(format!("lib{name}.so")))
    }

    /// The name to link for the driver. A stub must never be where the loader would take it for the real one.
    fn driver(&self, search: &mut Vec<PathBuf>) -> Result<String> {
        let (folders, host) = (&self.tools.folders, &self.tools.host);
        if let Some(stub) = folders.find("stubs/libcuda.so") {
            search.extend(stub.parent().map(Path::to_owned));
            return Ok("cuda".to_owned());
        }
        // The wheels have no stub. One needs only the names of the functions, which cuda.h has.
        let header = folders.include_dirs.iter().find_map(|folder| std::fs::read_to_string(folder.join("cuda.h")).ok());
        let header = header.ok_or_else(|| {
            Error::toolchain("the toolkit has no driver stub and no cuda.h").help("run `cargo cuda setup`")
        })?;
        let is_function = |word: &&str| {
            word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        };
        let words = header.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let define = |name| ["", "_ptds", "_ptsz"].map(|suffix| format!("int {name}{suffix}(void) {{ return 34; }}\n"));
        let definitions = order::distinct(words.filter(is_function).flat_map(define).collect());
        let source = self.folder.join("stub.c");
        files::write(&source, definitions.concat().as_bytes())?;
        let mut command = Command::new(&host.path);
        command.current_dir(&self.folder).args(host.flags.iter().filter(|flag| *flag != "-static"));
        process::checked(command.args([
            "-xc",
            "-shared",
            "-nostdlib",
            "-Wl,-soname,libcuda.so.1",
            "stub.c",
            "-o",
            "libcuda_stub.so",
        ]))?;
        Ok("cuda_stub".to_owned())
    }
}
