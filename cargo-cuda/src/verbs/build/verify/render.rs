//! The verdicts, for people.

use std::path::Path;

use cuda_build_formats::names::ShortNames;
use cuda_build_formats::programs::PartKind;

use super::verdict::{Difference, Status, Verdict};
use crate::ui::columns::joined;
use crate::ui::words::{count, short_names};
use crate::ui::{self, BAD, WARN};

/// How many things other than kernels are named for one file without `--verbose`.
const MOST_OTHERS: usize = 5;

fn line(difference: &Difference, names: &ShortNames) -> String {
    let kind = match difference.kind {
        PartKind::Kernel => "kernel",
        PartKind::Function => "function",
        PartKind::Data => "data",
        PartKind::Section | PartKind::Opaque => "section",
    };
    let places = difference.images.iter().map(ToString::to_string).chain(difference.host.then(|| "host".to_owned()));
    format!("{kind} {} ({})", ui::plain(names.get(&difference.name)), joined(places, ", "))
}

pub fn human(verdicts: &[Verdict<'_>], workspace: &Path) {
    for Verdict { package, build, file, status, differences, detail } in verdicts {
        let heading = match status {
            Status::Same => continue,
            Status::Differs => format!("{BAD}differs{BAD:#}"),
            Status::Unverified => format!("{WARN}not verified{WARN:#}"),
            Status::Foreign => "not compared".to_owned(),
        };
        let file = file.strip_prefix(workspace).unwrap_or(file);
        outln!("{heading}: {}", ui::plain(&format!("{package}/{build}: {}", file.display())));
        detail.iter().for_each(|detail| outln!("  {}", ui::plain(detail)));
        let kernels = differences.iter().filter(|difference| difference.kind == PartKind::Kernel).count();
        let shown = if ui::common().verbose > 0 { differences.len() } else { kernels + MOST_OTHERS };
        let names = short_names(differences.iter().map(|difference| &difference.name));
        differences.iter().take(shown).for_each(|difference| outln!("  {}", line(difference, &names)));
        if differences.len() > shown {
            outln!("  and {} more, which --verbose names", differences.len() - shown);
        }
    }
    let with = |status| verdicts.iter().filter(|verdict| verdict.status == status).count();
    let (same, different, unverified) = (with(Status::Same), with(Status::Differs), with(Status::Unverified));
    outln!("{} the same as from plain nvcc, {different} different, {unverified} not verified", count(same, "file"));
}
