//! Finding NVIDIA's tools.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cuda_build::{ErrorKind, Toolkit};
use cuda_build_toolkit::{Managed, files};

use crate::failure::{Failure, Result};
use crate::project;

/// The toolkit that a build script would use. `None` if there is none; an error if a setting is wrong.
pub fn toolkit() -> Result<Option<&'static Toolkit>> {
    static FOUND: OnceLock<Result<Option<Toolkit>>> = OnceLock::new();
    let find = || match Toolkit::find_in(&project::env()?) {
        Err(error) if error.kind() == ErrorKind::ToolkitNotFound => Ok(None),
        found => Ok(Some(found?)),
    };
    FOUND.get_or_init(find).as_ref().map(Option::as_ref).map_err(Clone::clone)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Ptxas,
    Cuobjdump,
    Nvdisasm,
    Nvprune,
    Sanitizer,
    Gdb,
    Ncu,
    Nsys,
}

impl Tool {
    pub const ALL: [Self; 8] = [
        Self::Ptxas,
        Self::Cuobjdump,
        Self::Nvdisasm,
        Self::Nvprune,
        Self::Sanitizer,
        Self::Gdb,
        Self::Ncu,
        Self::Nsys,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ptxas => "ptxas",
            Self::Cuobjdump => "cuobjdump",
            Self::Nvdisasm => "nvdisasm",
            Self::Nvprune => "nvprune",
            Self::Sanitizer => "compute-sanitizer",
            Self::Gdb => "cuda-gdb",
            Self::Ncu => "ncu",
            Self::Nsys => "nsys",
        }
    }

    /// The variable that names this tool outright, such as `CARGO_CUDA_NCU`.
    pub fn variable(self) -> String {
        format!("CARGO_CUDA_{}", self.name().to_uppercase().replace('-', "_"))
    }

    /// How to get it.
    pub fn help(self) -> String {
        let command = match self {
            Self::Ptxas | Self::Cuobjdump | Self::Nvdisasm | Self::Sanitizer => "`cargo cuda setup`",
            Self::Nvprune => "`cargo cuda setup --from conda` (NVIDIA's wheels lack it)",
            Self::Gdb => "`cargo cuda setup --with gdb`",
            Self::Ncu | Self::Nsys => "`cargo cuda setup --with nsight`",
        };
        format!("run {command}, or set {} to its path", self.variable())
    }

    /// Looks at its variable, the toolkit, `PATH`, what `cargo cuda setup` installed, then Nsight's own folders.
    pub fn find(self) -> Result<Option<PathBuf>> {
        let env = project::variables();
        if let Some(value) = env.os(&self.variable()) {
            let wrong = Failure::bad_input(format!("{}={} is not a program", self.variable(), value.display()));
            return which::which(value).map(Some).map_err(|_| wrong.help("correct it, or unset it"));
        }
        let toolkit = toolkit()?;
        let managed = Managed::from_env(&env).and_then(|managed| managed.current());
        let program = |folder: PathBuf| which::which(folder.join(self.name())).ok();
        let roots = toolkit.map(|toolkit| toolkit.root().to_owned()).into_iter().chain(managed.clone());
        Ok((toolkit.and_then(|toolkit| toolkit.tool(self.name())))
            .or_else(|| which::which(self.name()).ok())
            .or_else(|| program(managed?.join("bin")))
            .or_else(|| self.nsight_folders(roots).into_iter().find_map(program)))
    }

    pub fn require(self) -> Result<PathBuf> {
        self.find()?.ok_or_else(|| Failure::unavailable(format!("{} was not found", self.name())).help(self.help()))
    }

    /// Nsight's programs keep folders of their own, and Nsight Compute's holds a complete nsys.
    fn nsight_folders(self, roots: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
        let parents: Vec<PathBuf> = roots.chain(["/opt/nvidia".into(), "/usr/local".into()]).collect();
        let installs = |product: &str| {
            let named = |path: &PathBuf| {
                path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains(product))
            };
            let tops = parents.iter().flat_map(|parent| newest_first(parent)).filter(named);
            tops.flat_map(|top| [vec![top.clone()], newest_first(&top)].concat()).collect::<Vec<_>>()
        };
        match self {
            Self::Ncu => installs("nsight-compute"),
            Self::Nsys => {
                let ncu = Self::Ncu.find().ok().flatten().and_then(|ncu| ncu.canonicalize().ok());
                let compute =
                    ncu.and_then(|ncu| Some(ncu.parent()?.to_owned())).into_iter().chain(installs("nsight-compute"));
                let systems = installs("nsight-systems").into_iter().map(|install| install.join("bin"));
                systems.chain(compute.flat_map(|install| newest_first(&install.join("host")))).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Nsight's versions start with the year, so their names sort by age.
fn newest_first(folder: &Path) -> Vec<PathBuf> {
    files::children(folder).into_iter().rev().collect()
}

/// For a tool that is missing, and that would be of no use here if it were installed.
pub fn and_no_gpu(mut failure: Failure) -> Failure {
    let why = cuda_build_toolkit::gpu::why_no_gpu().filter(|_| failure.exit == crate::failure::Exit::Unavailable);
    failure.notes.extend(why.map(|why| format!("this also needs a GPU, and {why}")));
    failure
}

/// The usual reason that a tool refuses an image which this program can read.
pub fn other_release(failure: Failure) -> Failure {
    if !failure.helps.is_empty() || crate::process::interrupted() {
        return failure;
    }
    failure.help("if another CUDA release made this code, set CUDA_PATH to that release")
}

/// Refuses the sanitizer of NVIDIA's wheels up to 13.2, which lacks the helper that starts programs.
pub fn check_sanitizer(sanitizer: &Path) -> Result<()> {
    let beside = |name| sanitizer.with_file_name(name).exists();
    if beside("libsanitizer-collection.so")
        && beside("../lib/libsanitizer-public.so")
        && !beside("TreeLauncherSubreaper")
    {
        return Err(Failure::unavailable(format!("{} cannot start programs", sanitizer.display()))
            .note("its wheel lacks the helper TreeLauncherSubreaper")
            .help("use the sanitizer of a full toolkit, of conda-forge, or of the 13.5 wheels"));
    }
    Ok(())
}
