//! The host compiler and archiver, as the `cc` crate finds them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::{Error, Result, flags};
use serde::{Deserialize, Serialize};

use super::memo::{Answer, Memo, recall_or_ask};
use super::{Platform, visual_studio};
use crate::base::digest::Key;
use crate::base::env::Env;
use crate::base::{files, process};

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

/// The C++ compiler that nvcc is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    /// The program.
    pub path: PathBuf,
    /// Its kind.
    pub family: Family,
    /// Its major version, or MSVC's `_MSC_VER`.
    pub major: Option<u32>,
    /// The minor version of the glibc whose headers it reads.
    pub glibc_minor: Option<u32>,
    /// The arguments in `CXX`, the target's flags and the user's `CXXFLAGS`.
    pub flags: Vec<String>,
    /// The search paths that MSVC needs.
    pub env: Vec<(String, String)>,
    /// The program and its arguments.
    pub archiver: Vec<String>,
    /// Whether the user chose it, with `-ccbin`, `NVCC_CCBIN` or `CXX`.
    pub is_named: bool,
    /// Whether `PATH` had a say in choosing it.
    pub searched: bool,
    /// Its files, and the places on `PATH` where another would be found first.
    pub parts: Vec<PathBuf>,
}

impl Answer for Host {
    fn depends_on(&self) -> &[PathBuf] {
        &self.parts
    }
}

/// Variables that change what a host compiler reads or makes.
pub const HOST_VARIABLES: [&str; 11] = [
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "CONDA_BUILD_SYSROOT",
    "CLANG_NO_DEFAULT_CONFIG",
    "SOURCE_DATE_EPOCH",
    "INCLUDE",
    "CL",
    "_CL_",
];

impl Host {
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
        let of_msvc = visual_studio::VARIABLES.into_iter().filter(|_| platform.is_msvc());
        for name in per_target.iter().flatten().map(String::as_str).chain(others).chain(HOST_VARIABLES).chain(of_msvc) {
            key.text(&format!("{:?}", env.os(name)));
        }
        let is_named = named.is_some() || per_target[0].iter().any(|name| env.unwatched(name).is_some());
        let host = recall_or_ask(memo, key.finish(), || ask(env, platform, named, is_named))?;
        if host.searched {
            env.os("PATH");
        }
        Ok(host)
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
    let all = env.with_nvcc_flags(script_flags);
    flags::values(&all, &["-ccbin", "--compiler-bindir"]).pop().or_else(|| env.text("NVCC_CCBIN"))
}

fn ask(env: &Env, platform: &Platform, named: Option<&str>, is_named: bool) -> Result<Host> {
    let missing = |what: String| {
        let help = match platform {
            _ if platform.is_msvc() => visual_studio::HOW_TO_INSTALL.to_owned(),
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
    // Only the whole command has the arguments in `CXX`. They follow the compiler, which may follow a cache's name.
    let command = tool.to_command();
    let mut own: Vec<String> =
        command.get_args().skip(usize::from(command.get_program() != tool.path())).map(text).collect();
    own.truncate(own.len().saturating_sub(flags.len()));
    // The build chooses the optimisation, and warnings stay at the compiler's default.
    for ours in ["-O2", "-w", "-W0"] {
        flags.iter().position(|flag| flag == ours).map(|at| flags.remove(at));
    }
    flags.splice(..0, own);
    let family = match &tool {
        tool if tool.is_like_msvc() => Family::Msvc,
        tool if tool.is_like_clang() => Family::Clang,
        _ => Family::Gnu,
    };
    let mut host = Host {
        family,
        major: None,
        glibc_minor: None,
        is_named,
        flags: if family == Family::Msvc { flags } else { flags::without_depfile_flags(flags) },
        env: tool.get_envs().map(|(name, value)| (text(name), text(value))).collect(),
        archiver: [archiver.get_program()].into_iter().chain(archiver.get_args()).map(text).collect(),
        searched: !tool.path().is_absolute(),
        parts: vec![path.clone()],
        path,
    };

    if family == Family::Msvc {
        host.major = visual_studio::compiler_version(&host.path);
        visual_studio::use_own_toolset(&mut host, env, &platform.target);
    } else {
        // Any header of the C library defines its version.
        let question = ["-E", "-dM", "-include", "limits.h", "-x", "c++", "-"];
        let macros = process::checked(Command::new(&host.path).args(&host.flags).args(question))
            .map_err(|error| error.help("check CXX and CXXFLAGS, and that the C++ compiler is fully installed"))?
            .stdout;
        let number = |name: &str| macros.split_once(&format!("#define {name} "))?.1.lines().next()?.parse().ok();
        host.major = number(if family == Family::Clang { "__clang_major__" } else { "__GNUC__" });
        host.glibc_minor = number("__GLIBC_MINOR__");
        host.parts.extend(["cc1plus", "as"].iter().filter_map(|name| own_program(&host.path, &host.flags, name)));
    }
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
