//! `CUDA_BUILD_LAUNCHER`

use cuda_build_toolkit::Env;

use crate::failure::{Failure, Result};

pub const SWITCH_VARIABLE: &str = "CUDA_BUILD_LAUNCHER";

/// When the launcher is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// Where some build script seems to need it.
    Auto,
    On,
    Off,
}

impl Switch {
    pub fn from_env(env: &Env) -> Result<Self> {
        match env.text(SWITCH_VARIABLE).map(|text| text.trim().to_lowercase()).as_deref() {
            None | Some("auto") => Ok(Self::Auto),
            Some("on") => Ok(Self::On),
            Some("off") => Ok(Self::Off),
            Some(other) => Err(Failure::bad_input(format!("{SWITCH_VARIABLE}={other} is not known"))
                .help("give `auto`, `on` or `off`")),
        }
    }
}
