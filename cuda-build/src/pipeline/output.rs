//! The public ways to run a build, or to ask about one.

use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cuda_build_formats::usage::Kernel;
use cuda_build_toolkit::arch::{Arch, Archs};
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, Error};

use super::{Pipeline, Reply, choose};
use crate::cargo::CargoVariables;
use crate::manifest::{BuildRecord, Product};
use crate::pins;
use crate::progress::{self, LOG_VARIABLE, ScriptError};
use crate::settings::Build;
use crate::toolkit::Toolkit;
use crate::watch::Watch;
use crate::{calls, directive};

/// What a build made.
///
/// ```no_run
/// let output = cuda_build::Build::new().dir("cuda").compile("kernels");
/// let most = output.kernels().iter().map(|kernel| kernel.registers).max();
/// ```
#[derive(Clone, Debug)]
pub struct Output {
    record: BuildRecord,
    module: Option<PathBuf>,
    is_check: bool,
}

impl Output {
    /// The static library, or each `.ptx` or `.fatbin` file.
    pub fn files(&self) -> &[PathBuf] {
        &self.record.files
    }

    /// The generated `$OUT_DIR/<name>.rs`; `None` for a library without [`bindings`](Build::bindings).
    pub fn module(&self) -> Option<&Path> {
        self.module.as_deref()
    }

    /// The architectures that were built. A file with a list of its own may differ.
    pub fn archs(&self) -> &Archs {
        &self.record.archs
    }

    /// Each kernel's resource usage on each architecture that has machine code.
    pub fn kernels(&self) -> &[Kernel] {
        &self.record.kernels
    }

    /// Whether the build was skipped for `DOCS_RS` or `CUDA_BUILD_SKIP`, or is for `cargo cuda check`.
    /// It then has no library and no kernels, and its files hold no device code.
    pub fn is_placeholder(&self) -> bool {
        self.record.toolkit.is_none() || self.is_check
    }
}

impl Build {
    /// Makes the static library `name`, links it with the CUDA runtime, and reports its kernels.
    /// On failure it prints the error and exits with 1.
    ///
    /// ```no_run
    /// cuda_build::Build::new().dir("cuda").compile("kernels");
    /// ```
    #[track_caller]
    pub fn compile(&self, name: &str) -> Output {
        self.run_or_exit(name, Product::Library)
    }

    /// Writes one `.ptx` per source in `$OUT_DIR/<name>/`, for the lowest architecture, and `$OUT_DIR/<name>.rs`
    /// with a `&str` for each: `cuda/add.cu` gives `ADD`. No host code is compiled, and nothing is linked.
    /// A warning names any kernel that only a later architecture of the list would have.
    /// On failure it prints the error and exits with 1.
    ///
    /// ```no_run
    /// // In the crate: mod ptx { include!(concat!(env!("OUT_DIR"), "/ptx.rs")); }
    /// cuda_build::Build::new().dir("cuda").compile_ptx("ptx");
    /// ```
    #[track_caller]
    pub fn compile_ptx(&self, name: &str) -> Output {
        self.run_or_exit(name, Product::Ptx)
    }

    /// Like [`compile_ptx`](Self::compile_ptx), with a `.fatbin` of every architecture for each source. The items
    /// dereference to `[u8]`. Under [`rdc`](Self::rdc) the sources are linked into one fatbin, named `name`.
    ///
    /// The module has `unsafe` code. The linker leaves out the fatbins that a program never uses. Sources of one name get their
    /// folders too: `A_K` and `B_K`.
    ///
    /// ```no_run
    /// cuda_build::Build::new().dir("cuda").compile_fatbin("fatbins");
    /// ```
    #[track_caller]
    pub fn compile_fatbin(&self, name: &str) -> Output {
        self.run_or_exit(name, Product::Fatbin)
    }

    /// [`compile`](Self::compile), returning the error.
    ///
    /// ```no_run
    /// if let Err(error) = cuda_build::Build::new().dir("cuda").try_compile("kernels") {
    ///     eprintln!("building without CUDA: {error}");
    /// }
    /// ```
    #[track_caller]
    pub fn try_compile(&self, name: &str) -> Result<Output, Error> {
        self.run(name, Product::Library, true)
    }

    /// [`compile_ptx`](Self::compile_ptx), returning the error.
    #[track_caller]
    pub fn try_compile_ptx(&self, name: &str) -> Result<Output, Error> {
        self.run(name, Product::Ptx, true)
    }

    /// [`compile_fatbin`](Self::compile_fatbin), returning the error.
    #[track_caller]
    pub fn try_compile_fatbin(&self, name: &str) -> Result<Output, Error> {
        self.run(name, Product::Fatbin, true)
    }

    /// The architectures that this build would use, for choosing files, macros and `cfg`s before it compiles.
    /// In a skipped build it needs no toolkit.
    ///
    /// ```no_run
    /// let mut build = cuda_build::Build::new();
    /// if build.resolve_archs()?.iter().all(|arch| arch.number() >= 80) {
    ///     build.define("HAS_BF16", None);
    /// }
    /// # Ok::<(), cuda_build::Error>(())
    /// ```
    #[track_caller]
    pub fn resolve_archs(&self) -> Result<Archs, Error> {
        watching(|env, watch| {
            let toolkit = choose::toolkit(env, &self.0, watch)?;
            choose::Lists::new(env, &self.0, toolkit.as_ref())?.of_build()
        })
    }

    #[track_caller]
    fn run(&self, name: &str, product: Product, may_go_on: bool) -> Result<Output, Error> {
        let (mut env, script) = (Env::current(), Path::new(Location::caller().file()));
        let mut reply = Reply::new(&env);
        let result = pins::apply(&mut env, script, &mut reply.watch).and_then(|()| {
            let pipeline = Pipeline::new(&env, &self.0, name, product, script)?;
            let (module, is_check) = (pipeline.module_path(), pipeline.is_check());
            pipeline.run(&mut reply).map(|record| Output { record, module, is_check })
        });
        reply.finish(&env, result.is_ok() || may_go_on);
        result
    }

    #[track_caller]
    fn run_or_exit(&self, name: &str, product: Product) -> Output {
        self.run(name, product, false).unwrap_or_else(|error| {
            // Shutting down cancels the builds of other threads, which must not report that as an error of their own.
            static EXITING: Mutex<()> = Mutex::new(());
            let _until_exit = lock(&EXITING);
            eprintln!("error: {error}");
            let env = Env::current();
            let package = env.text("CARGO_PKG_NAME").unwrap_or_default();
            progress::tell(&env, LOG_VARIABLE, &ScriptError { package, cause: error });
            crate::engine::shut_down();
            std::process::exit(1)
        })
    }
}

impl Toolkit {
    /// Finds the toolkit that a [`Build`] would use.
    ///
    /// In a build script it also has Cargo run the script again when the answer may have changed,
    /// as when a toolkit is installed later.
    #[track_caller]
    pub fn find() -> Result<Self, Error> {
        watching(choose::find_toolkit).map(Self)
    }
}

/// The compute capabilities of this machine's GPUs, in order and each once. There are none in a cross build.
///
/// Plain Cargo cannot see a GPU come or go. `cargo cuda` runs the script again if a build followed this answer.
///
/// ```no_run
/// // In the crate: #[cfg_attr(not(gpu), ignore = "needs a GPU")]
/// println!("cargo::rustc-check-cfg=cfg(gpu)");
/// if !cuda_build::local_gpus().is_empty() {
///     println!("cargo::rustc-cfg=gpu");
/// }
/// ```
#[track_caller]
pub fn local_gpus() -> Vec<Arch> {
    match choose::is_cross(&Env::current()) {
        true => Vec::new(),
        false => calls::local_gpus(Toolkit::find().ok().as_ref().map(|toolkit| toolkit.nvcc())),
    }
}

/// Asks a question, and in a build script tells Cargo what the answer depends on.
#[track_caller]
fn watching<T>(ask: impl FnOnce(&Env, &mut Watch) -> Result<T, Error>) -> Result<T, Error> {
    let (mut env, script) = (Env::current(), Path::new(Location::caller().file()));
    let mut watch = Watch::new(&env);
    let answer = pins::apply(&mut env, script, &mut watch).and_then(|()| ask(&env, &mut watch));
    if env.in_build_script() {
        directive::print(&watch.directives(&env));
    }
    answer
}
