//! The compilers' messages: each once, with a place that an editor can open, and with a cure where one is known.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::Tools;
use super::tools::{Failure, Stop};
use cuda_build_toolkit::TargetFolders;
use cuda_build_toolkit::names::demangle;
use cuda_build_toolkit::usage::{is_usage_line, split_target};
use cuda_build_toolkit::{Error, ErrorKind, FULL_DISK};

/// Each message of these logs once, in order. A message is a line and the indented lines under it.
pub(crate) fn messages<'a>(logs: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let (mut messages, mut seen, mut is_repeat) = (Vec::<String>::new(), HashSet::new(), false);
    let is_noise = |line: &str| {
        let counts_errors = line.contains(" detected in the compilation of ");
        line.trim().is_empty()
            || counts_errors
            || line.starts_with("Remark: The warnings can be")
            || is_usage_line(line)
    };
    for line in logs.into_iter().flat_map(str::lines).map(|line| split_target(line).0).filter(|line| !is_noise(line)) {
        match messages.last_mut() {
            Some(message) if line.starts_with(' ') => message.extend((!is_repeat).then(|| format!("\n{line}"))),
            _ => {
                let line = readable(line);
                is_repeat = !seen.insert(line.clone());
                messages.extend((!is_repeat).then_some(line));
            }
        }
    }
    messages
}

/// `a.cu(3): error` becomes `a.cu:3: error`, and quoted symbols are demangled.
fn readable(line: &str) -> String {
    let located = line.match_indices("): ").find_map(|(at, _)| {
        let (file, number) = line[..at].rsplit_once('(')?;
        Some(format!("{file}:{}{}", number.parse::<u32>().ok()?, &line[at + 1..]))
    });
    let name = |part: &str| {
        if part.starts_with("_Z") || part.starts_with("__nv_static_") { demangle(part) } else { part.to_owned() }
    };
    located.as_deref().unwrap_or(line).split('\'').map(name).collect::<Vec<_>>().join("'")
}

/// ptxas names a line of a temporary PTX file in `folder`. With line information, that leads back to the source.
pub(super) fn with_source_lines(log: &str, folder: &Path) -> String {
    if !log.contains(".ptx, line ") {
        return log.to_owned();
    }
    let mut ptx = (String::new(), String::new());
    let mut locate = |line: &str| {
        let (file, rest) = line.strip_prefix("ptxas ")?.split_once(", line ")?;
        let (number, message) = rest.split_once("; ")?;
        if ptx.0 != file {
            ptx = (file.to_owned(), std::fs::read_to_string(folder.join(file)).ok()?);
        }
        let place = ptx
            .1
            .lines()
            .take(number.parse().ok()?)
            .filter_map(|line| line.trim_start().strip_prefix(".loc"))
            .last()?;
        let mut fields = place.split_whitespace();
        let (index, source_line) = (fields.next()?, fields.next()?);
        let source = ptx
            .1
            .lines()
            .filter_map(|line| line.trim_start().strip_prefix(".file"))
            .find_map(|entry| entry.trim_start().strip_prefix(index)?.strip_prefix(" \"")?.split('"').next())?;
        let (level, text) = message.split_once(':')?;
        Some(format!("{source}:{source_line}: {}:{text}", level.trim()))
    };
    log.lines().map(|line| locate(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

/// One error for all that went wrong.
pub(super) fn explain(tools: &Tools, has_device_link: bool, stops: Vec<(&Path, Stop)>) -> Error {
    let (mut names, mut failures) = (Vec::new(), Vec::new());
    for (subject, stop) in stops {
        match stop {
            Stop::Error(error) => return error,
            Stop::Cancelled => {}
            Stop::Failed(own) => {
                names.push(subject.display().to_string());
                failures.extend(own);
            }
        }
    }
    if failures.is_empty() {
        return Error::new(ErrorKind::Compile, "the build was interrupted");
    }
    let is_link = failures.iter().all(|failure| failure.tool == "device link");
    let headline =
        if is_link { "the device link failed".to_owned() } else { format!("could not compile {}", names.join(", ")) };
    let text = messages(failures.iter().map(|failure| failure.log.as_str())).join("\n");
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let mut error = Error::new(ErrorKind::Compile, headline).note(&text);

    if let Some(failure) = failures.iter().find(|failure| was_killed(failure)) {
        error = error.note(format!("{} was killed or ran out of memory ({})", failure.tool, failure.status));
        error =
            error.help("run fewer compilers at once with CUDA_BUILD_JOBS=1, or give the machine more memory or swap");
    } else if text.is_empty() {
        error = error.note(format!("{} failed without a message ({})", failures[0].tool, failures[0].status));
    }
    if says(&["No space left on device", "Disk quota exceeded"]) || is_nearly_full() {
        error = error.help(FULL_DISK);
    }
    if says(&["unsupported GNU version", "unsupported clang version", "unsupported Microsoft Visual Studio version"]) {
        let general = || {
            format!("set NVCC_CCBIN to an older compiler than {}, or use a newer toolkit", tools.host.path.display())
        };
        error = error.help(tools.host.help_if_too_new(&tools.toolkit).unwrap_or_else(general));
    }
    if says(&["Unresolved extern function", "requires separate compilation mode"]) {
        error = error.help(match has_device_link {
            true => "a file with `archs` of its own stays out of the device link: use `min_arch` for it, or make it self-contained",
            false => "device code calls into another file or launches kernels: add `.rdc(true)` to the build",
        });
    }
    if says(&["Skipping incompatible"]) && tools.folders.lib_dirs.is_empty() {
        error = error.help(TargetFolders::HELP);
    } else if says(&["Undefined reference to '__cudaCDP"]) {
        let lines = failures.iter().flat_map(|failure| failure.log.lines()).filter(|line| line.contains("__cudaCDP"));
        let archs: BTreeSet<String> = lines.filter_map(|line| Some(split_target(line).1?.to_string())).collect();
        let archs = if archs.is_empty() { "this architecture".to_owned() } else { Vec::from_iter(archs).join(" ") };
        error = error.help(format!(
            "the toolkit's device runtime has no code for {archs}: leave it out, or use a newer toolkit"
        ));
    } else if says(&["Undefined reference to"]) {
        error = error.help(
            "add the source that defines it, or `import(…)` the crate that exports it with `export_device_code(true)`",
        );
    }
    if says(&["not supported on .target", "requires .target"]) {
        error = error.help(
            "give that file the architectures it needs: `.file_with(path, |f| f.archs(\"90a\"))` or `f.min_arch(80)`",
        );
    }
    error
}

fn was_killed(failure: &Failure) -> bool {
    #[cfg(unix)]
    let by_signal = std::os::unix::process::ExitStatusExt::signal(&failure.status) == Some(libc::SIGKILL);
    #[cfg(not(unix))]
    let by_signal = false;
    let signs = ["due to signal 9", "Killed", "out of memory", "Memory allocation failure", "virtual memory exhausted"];
    by_signal || failure.status.code() == Some(137) || signs.iter().any(|sign| failure.log.contains(sign))
}

/// NVIDIA's tools often fail on a full disk without saying so.
#[cfg(unix)]
fn is_nearly_full() -> bool {
    use std::os::unix::ffi::OsStringExt;
    let Some(Ok(folder)) = std::env::var_os("OUT_DIR").map(|path| std::ffi::CString::new(path.into_vec())) else {
        return false;
    };
    // SAFETY: `statvfs` fills a zeroed structure from a valid C string.
    unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &mut disk) == 0
            && u128::from(disk.f_bavail) * u128::from(disk.f_frsize) < 32 << 20
    }
}

#[cfg(not(unix))]
fn is_nearly_full() -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_shows_once_with_its_place() {
        let log = "/p (x)/e.cu(1): error: identifier \"zz\" is undefined\n  *p=zz;\n     ^\n\n\
                   1 error detected in the compilation of \"e.cu\".\nptxas fatal   : Unresolved extern function '_Z1fv'\n";
        let expected = [
            "/p (x)/e.cu:1: error: identifier \"zz\" is undefined\n  *p=zz;\n     ^",
            "ptxas fatal   : Unresolved extern function 'f'",
        ];
        assert_eq!(messages([log, log]), expected);
    }
}
