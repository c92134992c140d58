//! The variables that Cargo sets for a build script. Cargo tracks these itself, so none is watched.

use cuda_build_toolkit::{Env, Error, Platform, Result};

pub(crate) trait CargoVariables {
    /// A variable that Cargo always sets.
    fn cargo(&self, name: &str) -> Result<String>;

    fn in_build_script(&self) -> bool;

    fn platform(&self) -> Result<Platform>;
}

impl CargoVariables for Env {
    fn cargo(&self, name: &str) -> Result<String> {
        let value = self.unwatched(name).ok_or_else(|| {
            Error::setting(format!("{name} is not set")).help("call cuda-build from a build script that Cargo runs")
        })?;
        value.to_str().map(str::to_owned).ok_or_else(|| {
            Error::setting(format!("{name} is not valid UTF-8")).help("move the project to a folder with a UTF-8 name")
        })
    }

    fn in_build_script(&self) -> bool {
        ["OUT_DIR", "TARGET", "NUM_JOBS"].iter().all(|name| self.unwatched(name).is_some())
    }

    fn platform(&self) -> Result<Platform> {
        let features = self.cargo("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
        let crt_static = features.split(',').any(|feature| feature == "crt-static");
        Ok(Platform { target: self.cargo("TARGET")?, host: self.cargo("HOST")?, crt_static })
    }
}
