//! What the engine is asked to make.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build_toolkit::{Env, Error, Result, Toolkit};

use crate::inputs::saved::SavedInputs;
use crate::paths::Naming;

/// One call of the toolkit, and where its output goes.
#[derive(Clone, Debug)]
pub struct Request {
    /// The toolkit to call.
    pub toolkit: Arc<Toolkit>,
    /// What kind of call it is.
    pub call: Call,
    /// Its arguments, without `-o`, so that the same work has the same key wherever its output goes.
    pub arguments: Vec<String>,
    /// The folder that relative paths in the arguments and the environment start at.
    pub folder: PathBuf,
    /// The whole environment of the call.
    pub env: Arc<Env>,
    /// How to make it, if it has to be made.
    pub mode: Mode,
    /// How its output names files. [`Request::name_paths`] sets it.
    pub naming: Naming,
    /// The file to write. It is left untouched if it already has the right content.
    pub output: PathBuf,
    /// A folder that the engine may make, fill and remove.
    pub scratch: PathBuf,
    /// The file for its [`CallRecord`](crate::CallRecord), by which a later run keeps the output or says why not,
    /// and the script that asks.
    pub record: Option<(PathBuf, Script)>,
    /// The earlier requests of the same batch whose outputs this one reads.
    pub after: Vec<usize>,
}

impl Request {
    /// The file that messages name.
    pub(crate) fn subject(&self) -> &Path {
        self.call.source().unwrap_or(&self.output)
    }
}

/// The build script that made a call.
#[derive(Clone, Debug)]
pub struct Script {
    /// The folder of its package.
    pub package: PathBuf,
    /// Its own folder for outputs.
    pub out_dir: PathBuf,
    /// When it had started, at the latest.
    pub started: SystemTime,
    /// What it chose the call by.
    pub inputs: SavedInputs,
}

/// How a compilation is carried out. The output is the same in each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Step by step where nvcc's steps are understood, and otherwise as one call.
    Steps,
    /// As one nvcc call.
    Whole,
    /// As one nvcc call, through this compiler launcher.
    Wrapper(PathBuf),
}

impl Mode {
    /// Reads `CUDA_BUILD_STEPS` and `CUDA_BUILD_WRAPPER`. `default_wrapper` serves where the latter is unset.
    pub fn from_env(env: &Env, default_wrapper: Option<PathBuf>) -> Result<Self> {
        let wrapper = match env.unwatched("CUDA_BUILD_WRAPPER") {
            Some(value) if value.eq_ignore_ascii_case("off") => None,
            Some(value) => Some(cuda_build_toolkit::process::find(value.as_ref()).ok_or_else(|| {
                Error::setting(format!("CUDA_BUILD_WRAPPER={} is not a program", value.to_string_lossy()))
                    .help("give the path of a launcher such as sccache, or `off`")
            })?),
            None => default_wrapper,
        };
        let steps = env.unwatched("CUDA_BUILD_STEPS").map(|value| value.to_string_lossy().trim().to_lowercase());
        match (steps.as_deref(), wrapper) {
            (None | Some("on" | "off"), Some(wrapper)) => Ok(Self::Wrapper(wrapper)),
            (None | Some("on"), None) => Ok(Self::Steps),
            (Some("off"), None) => Ok(Self::Whole),
            (Some(other), _) => {
                Err(Error::setting(format!("CUDA_BUILD_STEPS={other} is not known")).help("give `on` or `off`"))
            }
        }
    }
}

/// The kinds of call.
#[derive(Clone, Debug)]
pub enum Call {
    /// nvcc compiles one source.
    Compile {
        /// The source, which the arguments name too.
        source: PathBuf,
    },
    /// `nvcc -dlink`.
    Link {
        /// Objects and libraries. The engine adds them to the arguments.
        inputs: Vec<PathBuf>,
    },
    /// nvcc makes a fatbin of a cubin or a PTX file.
    Pack {
        /// The engine adds it to the arguments.
        input: PathBuf,
    },
    /// ptxas assembles a PTX file.
    Assemble {
        /// The engine adds it to the arguments.
        input: PathBuf,
    },
}

impl Call {
    /// The files that the engine adds to the arguments. Only their content matters, not their place.
    pub fn given_files(&self) -> &[PathBuf] {
        match self {
            Self::Compile { .. } => &[],
            Self::Link { inputs } => inputs,
            Self::Pack { input } | Self::Assemble { input } => std::slice::from_ref(input),
        }
    }

    pub(crate) fn source(&self) -> Option<&Path> {
        match self {
            Self::Compile { source } => Some(source),
            Self::Link { .. } | Self::Pack { .. } | Self::Assemble { .. } => None,
        }
    }
}
