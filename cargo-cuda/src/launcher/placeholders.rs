//! What a dependency's script gets from the launcher in place of device code, when only Rust is checked.
//!
//! Most scripts only pass their outputs on to rustc or `ar`. One that reads its PTX may write Rust by it, which the time
//! of the file's first access shows.

use std::fs::{self, File, FileTimes};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cuda_build::manifest::PLACEHOLDER_MARK;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files;

use super::record;
use crate::files::placeholder::CHECK_TEXT;
use crate::process;

/// Longer than a tick of the clock that stamps files.
const TICK: Duration = Duration::from_millis(12);

/// It has a file for each placeholder, with the path of one that must not be read.
fn folder(out_dir: &Path) -> PathBuf {
    record::folder(out_dir).join("placeholders")
}

pub fn are_in(out_dir: &Path) -> bool {
    folder(out_dir).exists()
}

/// `None` if `output` has to be compiled after all.
pub(super) fn write(out_dir: &Path, output: &Path, is_object: bool) -> Option<()> {
    let (text, note) = (format!("{PLACEHOLDER_MARK} {CHECK_TEXT}\n"), Key::new("placeholder").path(output).finish());
    let note = folder(out_dir).join(note.short());
    if is_object {
        files::write(&note, b"").ok()?;
        let source = tempfile::NamedTempFile::new().ok()?;
        write!(&source, "__attribute__((used)) static const char text[] = {text:?};").ok()?;
        let mut cc = Command::new("cc");
        return process::stdout_of(cc.args(["-xc", "-c"]).arg(source.path()).arg("-o").arg(output)).ok().map(drop);
    }
    let unread = || {
        File::open(output).and_then(|file| file.set_times(FileTimes::new().set_accessed(UNIX_EPOCH))).ok()?;
        std::thread::sleep(TICK);
        Some(())
    };
    let read = || {
        fs::read(output).ok()?;
        std::thread::sleep(TICK);
        accessed(output)
    };
    fs::write(output, text).ok().and_then(|()| unread())?;
    // Some file systems note no access, and some note every one.
    let is_first_noted = read().is_some_and(|first| first > UNIX_EPOCH && read() == Some(first));
    if !is_first_noted {
        return fs::remove_file(output).ok().and(None);
    }
    files::write(&note, output.to_str()?.as_bytes()).ok().and_then(|()| unread())
}

fn accessed(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.accessed().ok()
}

/// Whether the script that ended at `end` read or moved one.
pub fn were_read(out_dir: &Path, end: SystemTime) -> bool {
    let paths = files::children(&folder(out_dir)).into_iter().flat_map(fs::read_to_string).filter(|it| !it.is_empty());
    paths.map(|path| accessed(path.as_ref())).any(|time| time.is_none_or(|time| time > UNIX_EPOCH && time <= end))
}
