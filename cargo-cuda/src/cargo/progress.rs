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

/// The bar of each running build, and when it last got a line.
type Builds = HashMap<String, (ProgressBar, Option<Instant>)>;

fn show(builds: &mut Builds, progress: Progress) {
    let name = ui::plain(&format!("{}/{}", progress.package, progress.build));
    if progress.done == progress.total && progress.started.is_none() {
        builds.remove(&name);
        return;
    }
    let Some(step) = progress.started.as_deref().map(ui::plain) else { return };
    let (bar, last_line) =
        builds.entry(name.clone()).or_insert_with(|| (ui::progress("Kernels", Some(progress.total as u64)), None));
    bar.set_position(progress.done as u64);
    bar.set_message(format!("{name}: {step}"));
    if bar.is_hidden() && last_line.is_none_or(|at| at.elapsed() > LINE_INTERVAL) {
        ui::status("Kernels", format_args!("{name} {}/{}: {step}", progress.done, progress.total));
        *last_line = Some(Instant::now());
    }
}
