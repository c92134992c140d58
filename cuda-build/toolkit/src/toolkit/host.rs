//! The host compiler and archiver, as the `cc` crate finds them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::memo::{Answer, Memo, NoMemo, recall_or_ask};
use super::{Platform, Toolkit};
use crate::base::digest::{Digest, Key};
use crate::base::env::Env;
use crate::base::error::{Error, Result};
use crate::base::{files, flags, process};

keywords! {
    /// Whose flags a host compiler takes.
    pub enum Family {
        /// GCC.
        Gnu = "gcc",
        /// Clang.
        Clang = "clang",
        /// Microsoft's cl.exe.
        Msvc = "msvc",
    }
}

record! {
    /// The C++ compiler that nvcc is given.
    #[derive(Clone, Debug)]
    pub struct Host {
        /// The program.
        pub path: PathBuf,
        /// Its kind.
        pub family: Family,
        /// Its major version; `None` for MSVC.
        pub major: Option<u32>,
        /// The target's flags and the user's `CXXFLAGS`.
        pub flags: Vec<String>,
        /// The variables that it needs, as MSVC does.
        pub env: Vec<(String, String)>,
        /// Where it looks for headers, whether or not the folders exist.
        pub search_dirs: Vec<PathBuf>,
        /// The program and its arguments.
        pub archiver: Vec<String>,
        /// Whether `PATH` had a say in choosing it.
        pub searched: bool,
        /// Its files, and the places on `PATH` where another would be found first.
        pub parts: Vec<PathBuf>,
        /// A hash of its programs and its built-in macros.
        pub identity: Digest,
    }
}

impl Answer for Host {
    fn depends_on(&self) -> &[PathBuf] {
        &self.parts
    }
}

/// Variables that change what a host compiler reads or makes.
pub const HOST_VARIABLES: [&str; 9] = [
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
    "INCLUDE",
    "CL",
    "_CL_",
];

impl Host {
    /// The compiler for programs of this machine, whose target triple is `triple`.
    pub fn native(env: &Env, triple: &str) -> Result<Self> {
        let platform = Platform { target: triple.into(), host: triple.into(), crt_static: false };
        Self::find(env, &platform, named_host_compiler(env, &[]).as_deref(), &NoMemo)
    }

    /// `named` is the compiler that nvcc's own settings ask for. `cc` starts the compiler to learn its
    /// kind, so the answer is remembered under everything that `cc` reads.
    pub fn find(env: &Env, platform: &Platform, named: Option<&str>, memo: &dyn Memo) -> Result<Self> {
        let mut key = Key::new("host");
        key.text(&format!("{platform:?} {named:?} {:?} {:?}", env.unwatched("PATH"), env.unwatched("RUSTC_LINKER")));
        let (dashed, plain) = (&platform.target, platform.target.replace(['-', '.'], "_"));
        let kind = if platform.is_cross() { "TARGET" } else { "HOST" };
        let per_target = ["CXX", "CXXFLAGS", "AR", "ARFLAGS"]
            .map(|name| [format!("{name}_{dashed}"), format!("{name}_{plain}"), format!("{kind}_{name}"), name.into()]);
        let others = ["CRATE_CC_NO_DEFAULTS", "CC_SHELL_ESCAPED_FLAGS", "CC_KNOWN_WRAPPER_CUSTOM", "CROSS_COMPILE"];
        for name in per_target.iter().flatten().map(String::as_str).chain(others).chain(HOST_VARIABLES) {
            key.text(&format!("{:?}", env.os(name)));
        }
        let host = recall_or_ask(memo, key.finish(), || ask(env, platform, named))?;
        if host.searched {
            env.os("PATH");
        }
        Ok(host)
    }

    /// The newest major version of this compiler that `toolkit` accepts.
    pub fn newest_accepted(&self, toolkit: &Toolkit) -> Option<u32> {
        let read = |folder: &PathBuf| std::fs::read_to_string(folder.join("crt").join("host_config.h")).ok();
        let header = toolkit.include_dirs().iter().find_map(read)?;
        let number_after = |text: &str| header.split_once(text)?.1.split(' ').next()?.parse::<u32>().ok();
        match self.family {
            Family::Gnu => number_after("gcc versions later than "),
            Family::Clang => number_after("! clang version must be less than ")?.checked_sub(1),
            Family::Msvc => None,
        }
    }

    /// What to do if this compiler is newer than `toolkit` accepts.
    pub fn help_if_too_new(&self, toolkit: &Toolkit) -> Option<String> {
        let newest = self.newest_accepted(toolkit).filter(|newest| self.major > Some(*newest))?;
        let program = if self.family == Family::Gnu { "g++" } else { "clang++" };
        Some(format!(
            "{self} is too new for {toolkit}, which accepts up to {newest}: install {program}-{newest} and set \
             NVCC_CCBIN={program}-{newest}, or use a newer toolkit"
        ))
    }

    /// The program of this compiler's binutils that is called `name`, such as `objcopy`.
    pub fn binutil(&self, name: &str) -> PathBuf {
        let beside_archiver =
            self.archiver.first().and_then(|ar| which::which(format!("{}{name}", ar.strip_suffix("ar")?)).ok());
        beside_archiver.or_else(|| own_program(&self.path, &self.flags, name)).unwrap_or_else(|| name.into())
    }
}

/// Such as "gcc 12".
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.family)?;
        self.major.map_or(Ok(()), |major| write!(f, " {major}"))
    }
}

/// The host compiler that nvcc would pick by its own settings: the last `-ccbin`, or else `NVCC_CCBIN`.
pub fn named_host_compiler(env: &Env, script_flags: &[String]) -> Option<String> {
    let all = flags::with_nvcc_variables(env, script_flags);
    flags::values(&all, &["-ccbin", "--compiler-bindir"]).pop().or_else(|| env.text("NVCC_CCBIN"))
}

fn ask(env: &Env, platform: &Platform, named: Option<&str>) -> Result<Host> {
    let missing = |what: String| {
        let help = match platform {
            _ if platform.is_msvc() => "install Visual Studio's C++ build tools".to_owned(),
            _ if platform.is_cross() => format!("install a g++ for {}, such as g++-aarch64-linux-gnu", platform.target),
            _ => "install g++".to_owned(),
        };
        Error::toolchain(what).help(format!("{help}, or set NVCC_CCBIN to a C++ compiler"))
    };
    let mut cc = cc::Build::new();
    cc.cpp(true).target(&platform.target).host(&platform.host).static_crt(platform.crt_static);
    // The same in every profile, so that profiles share their work.
    cc.opt_level(2).debug(false).force_frame_pointer(false).warnings(false).inherit_rustflags(false);
    cc.cargo_metadata(false).cargo_warnings(false).emit_rerun_if_env_changed(false);
    if let Some(named) = named {
        let in_folder = ["g++", "cl.exe", "clang++"]
            .map(|name| Path::new(named).join(name))
            .into_iter()
            .find(|path| path.is_file());
        cc.compiler(in_folder.unwrap_or_else(|| named.into()));
    }
    let tool = cc.try_get_compiler().map_err(|cause| missing(format!("no host compiler was found: {cause}")))?;
    let origin = if named.is_some() { ", named by NVCC_CCBIN or -ccbin," } else { "" };
    let path = which::which(tool.path())
        .map_err(|_| missing(format!("the host compiler `{}`{origin} was not found", tool.path().display())))?;
    let archiver = cc.try_get_archiver().map_err(|cause| missing(format!("no archiver was found: {cause}")))?;

    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let mut flags: Vec<String> = tool.args().iter().map(|flag| text(flag)).collect();
    // The build chooses the optimisation, and warnings stay at the compiler's default.
    for ours in ["-O2", "-w", "-W0"] {
        flags.iter().position(|flag| flag == ours).map(|at| flags.remove(at));
    }
    let family = match &tool {
        tool if tool.is_like_msvc() => Family::Msvc,
        tool if tool.is_like_clang() => Family::Clang,
        _ => Family::Gnu,
    };
    let mut host = Host {
        family,
        major: None,
        flags: if family == Family::Msvc { flags } else { flags::without_depfile_flags(flags) },
        env: tool.get_envs().map(|(name, value)| (text(name), text(value))).collect(),
        search_dirs: Vec::new(),
        archiver: [archiver.get_program()].into_iter().chain(archiver.get_args()).map(text).collect(),
        searched: !tool.path().is_absolute(),
        parts: vec![path.clone()],
        identity: Digest::of(b""),
        path,
    };

    let mut identity = Key::new("host");
    if family == Family::Msvc {
        let include = host.env.iter().find(|(name, _)| name == "INCLUDE").map(|(_, value)| value.clone());
        host.search_dirs = std::env::split_paths(&include.or(env.text("INCLUDE")).unwrap_or_default()).collect();
    } else {
        let answer =
            process::checked(Command::new(&host.path).args(&host.flags).args(["-E", "-dM", "-v", "-x", "c++", "-"]))
                .map_err(|error| error.help("check CXXFLAGS, and that the C++ compiler is fully installed"))?;
        let name = if family == Family::Clang { "#define __clang_major__ " } else { "#define __GNUC__ " };
        host.major = answer.stdout.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        host.search_dirs = search_dirs_in(&answer.stderr);
        host.parts.extend(["cc1plus", "as"].iter().filter_map(|name| own_program(&host.path, &host.flags, name)));
        // The macros tell machines apart under `-march=native`.
        identity.text(&answer.stdout);
    }
    for digest in host.parts.iter().filter_map(|part| Digest::of_file(part).ok()) {
        identity.digest(digest);
    }
    host.identity = identity.finish();
    if host.searched {
        let places =
            std::env::split_paths(env.unwatched("PATH").unwrap_or_default()).map(|folder| folder.join(tool.path()));
        host.parts.extend(places.filter(|place| place.is_absolute()).take_while(|place| !place.exists()));
    }
    Ok(host)
}

fn own_program(compiler: &Path, flags: &[String], name: &str) -> Option<PathBuf> {
    let answer = process::checked(Command::new(compiler).args(flags).arg(format!("-print-prog-name={name}"))).ok()?;
    which::which(answer.stdout.trim()).ok().map(|path| files::tidy(&path))
}

fn search_dirs_in(verbose: &str) -> Vec<PathBuf> {
    let absent =
        verbose.lines().filter_map(|line| line.strip_prefix("ignoring nonexistent directory \"")?.strip_suffix('"'));
    let list = verbose.lines().skip_while(|line| !line.ends_with("search starts here:"));
    let present =
        list.take_while(|line| !line.starts_with("End of search list")).filter_map(|line| line.strip_prefix(' '));
    present.chain(absent).map(|folder| files::tidy(Path::new(folder))).filter(|folder| folder.is_absolute()).collect()
}
