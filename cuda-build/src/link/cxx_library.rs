//! The C++ library of a host compiler that is newer than the compiler which links the program.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::flags;
use cuda_build_formats::names::demangle;
use cuda_build_toolkit::{Env, Family, Host, Result, files, process};

use crate::directive::Directive;

/// `archive` may use symbols that its own compiler's libstdc++ has and the linker's lacks. This then puts the static form
/// of the newer one in `folder`, where `-lstdc++` finds it first, so that the program also starts without it.
pub(crate) fn directive(env: &Env, host: &Host, archive: &Path, folder: &Path) -> Result<Option<Directive>> {
    let linker = linker(env);
    let own = |name| library(Command::new(&host.path).args(&host.flags), name);
    let lacking = || {
        // A linker that is not a compiler has no answer, and the user has then given it its folders.
        let (shared, linkers) = (own("libstdc++.so")?, library(&mut Command::new(&linker), "libstdc++.so")?);
        if shared == linkers {
            return None;
        }
        let (nm, whole) = (host.binutil("nm"), own("libstdc++.a"));
        let defined = |library: &Path| match library.extension().is_some_and(|extension| extension == "a") {
            true => symbols(&nm, &["--defined-only", "--extern-only"], library),
            false => symbols(&nm, &["--defined-only", "--dynamic"], library),
        };
        let (old, new) = (defined(&linkers)?, defined(whole.as_ref().unwrap_or(&shared))?);
        let (used, inside) = (symbols(&nm, &["--undefined-only"], archive)?, defined(archive)?);
        let symbol = used.into_iter().find(|it| new.contains(it) && !old.contains(it) && !inside.contains(it))?;
        Some((symbol, whole))
    };
    let is_libstdcxx = host.family != Family::Msvc && env.text("CXXSTDLIB").is_none();
    Ok(match is_libstdcxx.then(lacking).flatten() {
        None => None,
        Some((_, Some(whole))) => {
            files::link(&whole, &folder.join("libstdc++.a"))?;
            Some(Directive::LinkSearch(folder.to_owned()))
        }
        Some((symbol, None)) => Some(Directive::Warning(format!(
            "the link will fail: {} is newer than the linker, {}, whose libstdc++ lacks `{}`; install that compiler's \
             libstdc++.a, or make it Cargo's linker",
            host.path.display(),
            linker.display(),
            demangle(&symbol)
        ))),
    })
}

fn linker(env: &Env) -> PathBuf {
    let rustflags = env.unwatched("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().to_string_lossy();
    let options = flags::values(&Vec::from_iter(rustflags.split('\x1f').map(str::to_owned)), &["-C", "--codegen"]);
    match options.iter().rev().find_map(|option| option.strip_prefix("linker=")) {
        Some(linker) => linker.into(),
        None => env.unwatched("RUSTC_LINKER").unwrap_or("cc".as_ref()).into(),
    }
}

fn library(compiler: &mut Command, name: &str) -> Option<PathBuf> {
    let answer = process::checked(compiler.arg(format!("-print-file-name={name}"))).ok()?.stdout;
    Some(Path::new(answer.trim())).filter(|path| path.is_absolute())?.canonicalize().ok()
}

/// Without their versions. `None` for a file that nm cannot read, such as a linker script.
fn symbols(nm: &Path, kinds: &[&str], file: &Path) -> Option<BTreeSet<String>> {
    let listing = process::checked(Command::new(nm).arg("--portability").args(kinds).arg(file)).ok()?.stdout;
    let lines = listing.lines().filter(|line| !line.ends_with(':'));
    Some(lines.filter_map(|line| line.split([' ', '@']).next()).map(str::to_owned).collect())
}
