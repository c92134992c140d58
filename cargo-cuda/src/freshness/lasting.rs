//! Code that a script has taken from an earlier build, known by the copies of records that outlive an `OUT_DIR`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files::{self, Stamp};

use super::run::Run;
use crate::launcher::outputs::{Code, Outputs};
use crate::launcher::record::{Lasting, Origin, Stored};

/// How long a copy is kept when neither its `OUT_DIR` nor any of its outputs is left.
const GRACE: Duration = Duration::from_secs(30 * 86_400);

/// A call of an earlier build, whose code the script has taken as it was.
pub(super) struct Kept {
    pub(super) call: Stored,
    /// Where that code is.
    pub(super) file: PathBuf,
    /// If not, the file is the call's output, and something other than the launcher has written it since.
    pub(super) has_its_code: bool,
}

impl Lasting {
    /// The earlier calls whose code the script has, though none of its `own` calls made it. Copies that can be of no
    /// more use are removed.
    pub(super) fn kept(&self, run: &Run<'_>, own: &[Stored], outputs: &Outputs) -> Vec<Kept> {
        let copies: HashSet<PathBuf> = own.iter().map(|call| self.path(call)).collect();
        let mut made: HashSet<&Digest> = own.iter().flat_map(|call| &call.notes.code).collect();
        let written: HashSet<&PathBuf> = own.iter().flat_map(Stored::files).collect();
        let others = files::children(self.folder()).into_iter().filter(|path| !copies.contains(path));
        let mut others = Vec::from_iter(others.filter_map(|path| Stored::read(&path)));
        others.sort_by_key(|call| call.record.script.package != run.package());
        let mut ours = Vec::<&Digest>::new();
        let mut kept = Vec::<Kept>::new();
        for call in &others {
            let script = &call.record.script;
            let is_this_package = script.package == run.package();
            if !is_this_package {
                // Another checkout may well have made the same code as this one.
                made.extend(ours.drain(..));
            }
            let is_shared = |path: &Path| !path.starts_with(run.out_dir()) && !path.starts_with(run.package());
            // The crate may embed such a file, which no directive would show.
            let left = Vec::from_iter(call.files().filter(|path| !path.starts_with(&script.out_dir) && path.exists()));
            let may_be_copied = is_this_package || left.iter().any(|path| !path.starts_with(&script.package));
            let is_old_code = |hash: &Digest| call.notes.code.contains(hash) && !made.contains(hash);
            let holder =
                outputs.files.iter().filter(|(path, _)| may_be_copied || is_shared(path)).find(|(path, code)| {
                    let is_made_anew = matches!(call.notes.origin, Origin::Unseen(_)) && outputs.is_new_file(path);
                    !is_made_anew && code.units.iter().any(|unit| is_old_code(&unit.hash))
                });
            let loose = left.iter().copied().find(|path| is_this_package && !written.contains(path));
            let found = match (holder, loose.map(|path| (path, Code::hashes(path)))) {
                (Some((path, _)), _) => Some((path, true)),
                (None, Some((path, code))) if code.is_empty() || code.iter().any(is_old_code) => Some((path, true)),
                (None, Some((path, code))) => {
                    let is_known = others.iter().any(|other| code.iter().all(|hash| other.notes.code.contains(hash)));
                    (!is_known && kept.iter().all(|other| other.file != *path)).then_some((path, false))
                }
                (None, None) => None,
            };
            if let Some((file, has_its_code)) = found {
                kept.push(Kept { call: call.clone(), file: file.clone(), has_its_code });
                ours.extend(call.notes.code.iter().filter(|_| is_this_package));
                continue;
            }
            let is_old = || Stamp::of(&call.path).is_some_and(|it| it.changed.elapsed().is_ok_and(|age| age > GRACE));
            let is_replaced = is_this_package && script.out_dir == run.out_dir() && run.has_succeeded;
            if is_replaced || (left.is_empty() && (!script.package.exists() || (!script.out_dir.exists() && is_old())))
            {
                let _ = std::fs::remove_file(&call.path);
            }
        }
        kept
    }
}
