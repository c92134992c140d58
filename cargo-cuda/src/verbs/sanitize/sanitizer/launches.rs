//! Which kernels a run checked. No report says so, but the tool's diagnostic log names each launch that it tracks.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::BufReader;
use std::process::Command;

use tempfile::TempDir;

use crate::failure::{At, Result};
use crate::{files, process};

/// The diagnostic log of one run. Every process of the program appends to it.
pub struct LaunchLog(TempDir);

impl LaunchLog {
    /// Has `sanitizer` write one.
    pub fn request(sanitizer: &mut Command) -> Result<Self> {
        let log = Self(files::temp_dir()?);
        let (path, config) = (log.0.path().join("log"), log.0.path().join("config"));
        // The format is that of the `nvlog.config` of NVIDIA's tools. It asks for information up to level 50.
        let lines =
            [b"+ 50i sanitizer_collection\nForceFlush\nFormat $tid|$text\n$ ", path.as_os_str().as_encoded_bytes()];
        fs::write(&config, [&lines.concat()[..], b"\n"].concat()).at("write", &config)?;
        sanitizer.env("NVLOG_CONFIG_FILE", config).env_remove("NVLOG_LOG_FILE");
        Ok(log)
    }

    /// The symbols of the kernels that were launched and passed the filters.
    pub fn kernels(&self) -> BTreeSet<String> {
        let Ok(file) = File::open(self.0.path().join("log")) else { return BTreeSet::new() };
        checked(process::lines(&mut BufReader::new(file)))
    }
}

/// A launch is first named, and then set up by the same thread unless a filter leaves it out.
fn checked(lines: impl Iterator<Item = String>) -> BTreeSet<String> {
    let (mut named, mut kernels) = (HashMap::new(), BTreeSet::new());
    for line in lines {
        let Some((thread, text)) = line.split_once('|') else { continue };
        if let Some(launch) = text.strip_prefix("Tracking launch #") {
            let symbol = launch.split_once(" (function ").and_then(|(_, rest)| rest.strip_suffix(')'));
            named.insert(thread.to_owned(), symbol.map(str::to_owned));
        } else if text.starts_with("Setting up kernel launch for ") {
            kernels.extend(named.remove(thread).flatten());
        }
    }
    kernels
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_launch_that_was_filtered_out_was_not_checked() {
        let log = "7|Tracking launch #1 (function _Z8in_graphPi)\n8|Tracking launch #2 (function skipped)\n\
                   7|Grid dimension (1, 1, 1), (1, 1, 1)\n7|Setting up kernel launch for MemcheckTool\n";
        assert_eq!(Vec::from_iter(super::checked(log.lines().map(str::to_owned))), ["_Z8in_graphPi"]);
    }
}
