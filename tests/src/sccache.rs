//! The real sccache, with a server of its own.

use std::collections::BTreeMap;
use std::process::Command;

use crate::{Project, Run, conda_package};

/// A server on a socket in a project's folder. It is stopped when this is dropped.
pub struct Sccache {
    /// conda-forge's, or the one that `CUDA_TESTS_SCCACHE` names.
    pub program: String,
    /// What a client needs to find the server.
    pub variables: Vec<(&'static str, String)>,
}

impl Sccache {
    /// Starts the server.
    pub fn start(project: &Project) -> Self {
        Self::start_with(project, &[])
    }

    /// Starts the server with further variables, such as those that name a shared store.
    pub fn start_with(project: &Project, settings: &[(&'static str, String)]) -> Self {
        let installed = |_| conda_package("sccache", &["sccache"]).join("bin/sccache").display().to_string();
        let program = std::env::var("CUDA_TESTS_SCCACHE").unwrap_or_else(installed);
        let path = |name| project.outside(name).display().to_string();
        let own = [("SCCACHE_DIR", path("sccache")), ("SCCACHE_SERVER_UDS", path("socket"))];
        let sccache = Self { program, variables: [&own, settings].concat() };
        sccache.command("--start-server").ok();
        sccache
    }

    /// sccache with one argument.
    pub fn command(&self, argument: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(argument).envs(self.variables.iter().cloned());
        command
    }

    /// The arguments of `env` that put sccache before a compiler.
    pub fn launcher(&self) -> Vec<String> {
        self.variables.iter().map(|(name, value)| format!("{name}={value}")).chain([self.program.clone()]).collect()
    }

    /// Cache hits so far.
    pub fn hits(&self) -> u64 {
        self.counts("cache_hits").values().sum()
    }

    /// The counter `cache_hits` or `cache_misses`, by kind of output: cicc's is `PTX`, and ptxas's `CUBIN`.
    pub fn counts(&self, counter: &str) -> BTreeMap<String, u64> {
        let mut stats: serde_json::Value =
            serde_json::from_str(&self.command("--show-stats").arg("--stats-format=json").ok().stdout).unwrap();
        serde_json::from_value(stats["stats"][counter]["counts"].take()).unwrap()
    }
}

impl Drop for Sccache {
    fn drop(&mut self) {
        let _ = self.command("--stop-server").output();
    }
}
