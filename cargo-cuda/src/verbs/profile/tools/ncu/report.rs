//! Reading a report through `ncu --import`, which prints one page each time and is slow to start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;

use super::collect::Ncu;
use super::lines::{self, Line};
use super::metrics::{self, Metric};
use super::raw::{self, Launch};
use super::request;
use crate::failure::{At, Failure, Result};
use crate::source::decode_text;
use crate::{files, process, ui};

/// Each ncu that runs takes some hundred megabytes.
const MAX_READ_AHEAD: usize = 16;
const BLANK_LINES: usize = 100_000;

pub struct Report<'a> {
    pub path: &'a Path,
    ncu: &'a Ncu,
    /// The source lines of the first launches, by their ID.
    read_ahead: Vec<Option<Vec<Line>>>,
}

impl<'a> Report<'a> {
    /// The report, and every launch in it or those inside an NVTX range.
    ///
    /// Which launches' lines are wanted is known only from the launches. So if the report is
    /// `expected` to hold fewer launches than there are cores, the lines of all are read meanwhile.
    pub fn read(ncu: &'a Ncu, path: &'a Path, range: Option<&str>, expected: usize) -> Result<(Self, Vec<Launch>)> {
        let report = Self { path, ncu, read_ahead: Vec::new() };
        let ids = 0..if expected < process::cores() && expected <= MAX_READ_AHEAD { expected } else { 0 };
        let read_ahead = || ids.into_par_iter().map(|id| report.lines(id).ok()).collect();
        let (launches, read_ahead) = rayon::join(|| report.launches(range), read_ahead);
        Ok((Self { read_ahead, ..report }, launches?))
    }

    /// The source lines of the launch with this ID, with their counters.
    pub fn lines(&self, id: usize) -> Result<Vec<Line>> {
        if let Some(Some(lines)) = self.read_ahead.get(id) {
            return Ok(lines.clone());
        }
        // Before 2026, ncu gives up at a line that is not UTF-8. Each file where it does is replaced
        // by blank lines, which leaves the counters, and the text to be read from the file itself.
        let folder = files::temp_dir()?;
        let mut originals: BTreeMap<PathBuf, PathBuf> = BTreeMap::new();
        let page = loop {
            let blanks: Vec<_> = originals.keys().map(|blank| blank.display().to_string()).collect();
            let output = process::output(&mut self.source_page(id, &blanks))?;
            let page: String = output.stdout.split_inclusive(|&byte| byte == b'\n').map(decode_text).collect();
            if output.status.success() {
                break page;
            }
            let file = lines::last_file(&page).filter(|_| page.contains("wstring_convert"));
            let blank = file.and_then(Path::file_name).map(|name| folder.path().join(name));
            let Some((file, blank)) = file.zip(blank).filter(|(_, blank)| !blank.exists()) else {
                return Err(self.unreadable(page.lines().last().unwrap_or_default()));
            };
            std::fs::write(&blank, "\n".repeat(BLANK_LINES)).at("write", &blank)?;
            originals.insert(blank, file.to_owned());
        };
        let lines = lines::parse(&page).map_err(|cause| self.unreadable(&cause))?;
        let restore = |line: Line| Line { file: originals.get(&line.file).unwrap_or(&line.file).clone(), ..line };
        Ok(lines.into_iter().map(restore).collect())
    }

    fn source_page(&self, id: usize, replacements: &[String]) -> Command {
        let mut command = self.page("source");
        let names = metrics::PER_LINE.map(|(metric, _)| metric.names()[0]);
        command.args(["--print-source=cuda,sass", "--launch-count=1"]);
        command.args([format!("--launch-skip={id}"), format!("--metrics={}", names.join(","))]);
        command.args((!replacements.is_empty()).then(|| format!("--resolve-source-file={}", replacements.join(","))));
        command
    }

    fn raw_page(&self, range: Option<&str>) -> Command {
        let mut command = self.page("raw");
        let filters = range.into_iter().flat_map(request::range_filters);
        command.args(filters.map(|filter| format!("--nvtx-include={filter}")));
        command
    }

    /// Reads the opcodes, if some launch does enough half-precision work for them to matter.
    fn mark_bf16(&self, range: Option<&str>, launches: &mut [Launch]) -> Result<()> {
        let matters = |launch: &Launch| {
            let half: f64 =
                [Metric::HalfAdds, Metric::HalfMuls, Metric::HalfFmas].iter().filter_map(|&it| launch.get(it)).sum();
            launch.get(Metric::Opcodes).is_some() && half * 2.0 > launch.get(Metric::Integers).unwrap_or(0.0)
        };
        if launches.iter().any(matters) {
            let flags = ["--print-metric-instances=details", "--metrics", Metric::Opcodes.names()[0]];
            let ids = raw::bf16_launches(&process::stdout_of(self.raw_page(range).args(flags))?);
            launches.iter_mut().for_each(|launch| launch.is_bf16 = ids.contains(&launch.id));
        }
        Ok(())
    }

    fn launches(&self, range: Option<&str>) -> Result<Vec<Launch>> {
        // A full report of many launches makes a large table, so it is read as it comes.
        let (status, parsed, messages) = process::with_readers(
            &mut self.raw_page(range),
            |table| raw::parse(table),
            |errors| process::lines(errors).collect::<Vec<_>>().join("\n"),
        )?;
        match parsed {
            Ok(mut table) if status.success() => self.mark_bf16(range, &mut table.launches).map(|()| table.launches),
            Ok(table) => Err(self.unreadable(&format!("{}{messages}", table.messages))),
            Err(cause) => Err(self.unreadable(&cause)),
        }
    }

    fn page(&self, page: &str) -> Command {
        let mut command = self.ncu.query();
        command.arg("--import").arg(self.path).args(["--csv", "--page", page]);
        command.args(["--print-units=base", "--print-kernel-base=mangled"]);
        command
    }

    fn unreadable(&self, cause: &str) -> Failure {
        Failure::bad_input(format!("ncu could not read {}", self.path.display()))
            .note(ui::plain(cause.replace("==ERROR== ", "").trim()))
            .help("copy the file again if it is cut short, or read it with an ncu as new as the one that wrote it")
    }
}
