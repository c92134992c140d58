//! Showing kernels being compiled, while Cargo is silent about its build scripts.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cuda_build::progress::{PROGRESS_VARIABLE, Progress};
use indicatif::ProgressBar;
use tempfile::NamedTempFile;

use crate::ui;

/// Where no bar can be drawn, as in CI, each build gets a line this often.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Follows the file that build scripts report to, until it is dropped.
pub struct ProgressWatcher(Option<(Sender<()>, JoinHandle<()>)>);

impl ProgressWatcher {
    pub fn start(cargo: &mut Command) -> Self {
        let Ok(file) = NamedTempFile::with_prefix("cargo-cuda-progress") else { return Self(None) };
        cargo.env(PROGRESS_VARIABLE, file.path());
        let (stop, stopped) = channel();
        let follower = std::thread::spawn(move || {
            let (mut reader, mut line, mut builds) = (BufReader::new(file), String::new(), Builds::new());
            loop {
                let last = stopped.recv_timeout(Duration::from_millis(100)) != Err(RecvTimeoutError::Timeout);
                while reader.read_line(&mut line).is_ok() && line.ends_with('\n') {
                    if let Ok(progress) = serde_json::from_str(&std::mem::take(&mut line)) {
                        show(&mut builds, progress);
                    }
                }
                if last {
                    break;
                }
            }
        });
        Self(Some((stop, follower)))
    }
}

impl Drop for ProgressWatcher {
    fn drop(&mut self) {
        if let Some((stop, follower)) = self.0.take() {
            drop(stop);
            let _ = follower.join();
        }
    }
}

/// One running build.
#[derive(Default)]
struct Build {
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
    /// These two count the calls of a script that goes through the launcher.
    running: usize,
    finished: usize,
}

type Builds = HashMap<String, Build>;

fn show(builds: &mut Builds, progress: Progress) {
    let name = ui::plain(&format!("{}/{}", progress.package, progress.build));
    let build = builds.entry(name.clone()).or_default();
    // The launcher tells of one call at a time, with a total of 0: as it begins, at each step, and as it ends.
    let total = Some(progress.total as u64).filter(|&total| total > 0);
    match (total, &progress.started, progress.done) {
        (Some(_), None, done) if done == progress.total => return drop(builds.remove(&name)),
        (Some(_), _, done) => build.finished = done,
        (None, Some(_), _) => {}
        (None, None, 0) => build.running += 1,
        (None, None, _) => {
            (build.running, build.finished) = (build.running.saturating_sub(1), build.finished + 1);
            build.bar.take_if(|_| build.running == 0);
        }
    }
    let Some(step) = progress.started.as_deref().map(ui::plain) else { return };
    let count = total.map_or(format!("{} done", build.finished), |total| format!("{}/{total}", build.finished));
    let bar = build.bar.get_or_insert_with(|| ui::progress("Kernels", total));
    bar.set_position(build.finished as u64);
    bar.set_message(if total.is_some() { format!("{name}: {step}") } else { format!("{name} {count}: {step}") });
    if bar.is_hidden() && build.last_line.is_none_or(|at| at.elapsed() > LINE_INTERVAL) {
        ui::status("Kernels", format_args!("{name} {count}: {step}"));
        build.last_line = Some(Instant::now());
    }
}
