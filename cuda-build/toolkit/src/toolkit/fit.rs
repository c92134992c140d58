//! Whether a host compiler suits a toolkit, and finding an installed one that does.

use std::path::{Path, PathBuf};

use cuda_build_formats::Result;
use cuda_build_formats::bytes::find;

use super::{Family, Host, Memo, Platform, Toolkit, named_host_compiler, visual_studio};
use crate::base::env::Env;
use crate::base::process;

/// Functions that CUDA declared before glibc did, each with the minor version of glibc that added it.
const NEW_IN_GLIBC: [(&str, u32); 2] = [("sinpi", 41), ("rsqrt", 42)];
/// No toolkit from CUDA 11.8 on takes an older gcc or clang.
const OLDEST_COMPILER: u32 = 6;

impl Host {
    /// The compiler that is named, or else the default one, unless it does not fit `toolkit` and an installed one does.
    /// In that case the text says why the default one does not.
    pub fn choose(
        env: &Env,
        platform: &Platform,
        toolkit: &Toolkit,
        script_flags: &[String],
        memo: &dyn Memo,
    ) -> Result<(Self, Option<String>)> {
        let first = Self::find(env, platform, named_host_compiler(env, script_flags).as_deref(), memo)?;
        let is_forced = |flag: &String| flag.ends_with("-allow-unsupported-compiler");
        if first.is_named || env.with_nvcc_flags(script_flags).iter().any(is_forced) {
            return Ok((first, None));
        }
        let Some((cause, _)) = first.misfit(toolkit) else { return Ok((first, None)) };
        for program in first.alternatives(env, platform, toolkit) {
            let other = process::find(&program).and_then(|path| Self::find(env, platform, path.to_str(), memo).ok());
            if let Some(other) = other.filter(|other| other.misfit(toolkit).is_none()) {
                return Ok((other, Some(cause)));
            }
        }
        Ok((first, None))
    }

    /// The newest major version of this compiler that `toolkit` accepts.
    pub fn newest_accepted(&self, toolkit: &Toolkit) -> Option<u32> {
        newest_accepted(self.family, toolkit)
    }

    /// If this compiler or its C library is too new for `toolkit`: the cause, and what to do.
    pub fn misfit(&self, toolkit: &Toolkit) -> Option<(String, String)> {
        let newest = self.newest_accepted(toolkit)?;
        if let Some((name, minor)) = self.redeclared(toolkit) {
            return Some((
                format!("glibc 2.{minor} is too new for {toolkit}, which declares `{name}` in another way"),
                format!(
                    "use CUDA 13.2 or later, or put conda-forge's gxx_impl_linux-64={} on PATH, which brings an older \
                     glibc of its own",
                    newest_accepted(Family::Gnu, toolkit)?
                ),
            ));
        }
        if self.family == Family::Msvc {
            let (oldest, version) = (number_after(toolkit, "#if _MSC_VER < ")?, self.major?);
            return (!(oldest..=newest).contains(&version)).then(|| {
                (
                    format!("{self} does not suit {toolkit}, which accepts {oldest} to {newest}"),
                    format!(
                        "in the Visual Studio Installer, add MSVC build tools of v14.{} or just below",
                        newest % 100
                    ),
                )
            });
        }
        let program = if self.family == Family::Gnu { "g++" } else { "clang++" };
        let setting = if self.is_named { format!(" and set NVCC_CCBIN={program}-{newest}") } else { String::new() };
        (self.major > Some(newest)).then(|| {
            (
                format!("{self} is too new for {toolkit}, which accepts up to {newest}"),
                format!("install {program}-{newest}{setting}, or use a newer toolkit"),
            )
        })
    }

    /// A function that glibc declares `noexcept` and the toolkit does not, with glibc's minor version.
    /// The header is read, since some distributions patch it.
    fn redeclared(&self, toolkit: &Toolkit) -> Option<(&'static str, u32)> {
        let glibc = self.glibc_minor.filter(|minor| *minor >= NEW_IN_GLIBC[0].1)?;
        let header = header(toolkit, "crt/math_functions.h")?;
        let is_plain = |name| find(&header, format!(" {name}(double x);").as_bytes()).is_some();
        NEW_IN_GLIBC.into_iter().find(|&(name, since)| glibc >= since && is_plain(name)).map(|(name, _)| (name, glibc))
    }

    /// Where distributions and conda install further compilers, the best first.
    fn alternatives(&self, env: &Env, platform: &Platform, toolkit: &Toolkit) -> Vec<PathBuf> {
        let mut programs = Vec::from_iter(env.path("CUDAHOSTCXX").filter(|_| !platform.is_cross()));
        if self.family == Family::Msvc {
            return [programs, visual_studio::compilers(&self.path, env)].concat();
        }
        env.os("PATH");
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let cross_prefix = name.strip_suffix("g++").unwrap_or_default();
        for major in (OLDEST_COMPILER..=self.newest_accepted(toolkit).unwrap_or(0)).rev() {
            match self.family {
                Family::Clang => programs.push(format!("clang++-{major}").into()),
                _ if platform.is_cross() => programs.push(format!("{cross_prefix}g++-{major}").into()),
                _ => programs.extend([
                    format!("g++-{major}").into(),
                    format!("/opt/rh/gcc-toolset-{major}/root/usr/bin/g++").into(),
                ]),
            }
        }
        let conda = format!("{}-conda-linux-gnu-g++", platform.target.split('-').next().unwrap_or_default());
        let bin = toolkit.root().join("bin");
        programs.extend([bin.join(&conda), conda.into()]);
        if !platform.is_cross() {
            // Arch and Debian put a compiler that fits beside nvcc, and Nix names one in its profile.
            let profile = std::fs::read_to_string(bin.join("nvcc.profile")).unwrap_or_default();
            let named = profile.lines().find_map(|line| line.trim().strip_prefix("compiler-bindir")?.split_once('='));
            programs.extend(named.map(|(_, folder)| Path::new(folder.trim()).join("g++")));
            programs.extend([bin.join("g++"), "g++".into()]);
        }
        programs
    }
}

fn newest_accepted(family: Family, toolkit: &Toolkit) -> Option<u32> {
    match family {
        Family::Gnu => number_after(toolkit, "gcc versions later than "),
        Family::Clang => number_after(toolkit, "! clang version must be less than ")?.checked_sub(1),
        Family::Msvc => number_after(toolkit, " || _MSC_VER >= ")?.checked_sub(1),
    }
}

/// In the header that refuses a compiler.
fn number_after(toolkit: &Toolkit, text: &str) -> Option<u32> {
    let header = String::from_utf8(header(toolkit, "crt/host_config.h")?).ok()?;
    header.split_once(text)?.1.split_whitespace().next()?.parse().ok()
}

fn header(toolkit: &Toolkit, name: &str) -> Option<Vec<u8>> {
    toolkit.include_dirs().iter().find_map(|folder| std::fs::read(folder.join(name)).ok())
}
