//! The builder's setters.

use std::path::Path;

use super::{Budget, DebugInfo, FileOptions, Report, Settings};
use cuda_build_toolkit::Error;
use cuda_build_toolkit::arch::IntoArchList;

/// One compilation of CUDA sources: setters, then one of [`compile`](Self::compile),
/// [`compile_ptx`](Self::compile_ptx) and [`compile_fatbin`](Self::compile_fatbin).
///
/// Setters never fail; those report what was wrong with them. One script may run several builds.
///
/// ```no_run
/// cuda_build::Build::new().dir("cuda").std("c++17").compile("kernels");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build(pub(crate) Settings);

impl Build {
    /// A build with no sources, and the defaults: optimised code with line information, and no rdc.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a `.cu`, `.cpp`, `.cc`, `.cxx` or `.c` file, or for [`compile_fatbin`](Self::compile_fatbin) a `.cubin`
    /// or `.ptx` file. A relative path starts at the package's folder.
    ///
    /// A source may be UTF-8 with a byte order mark, but not UTF-16. nvcc cannot take `$`, a backtick, `"` or `\` in its path,
    /// nor a comma in its name.
    ///
    /// A cubin is packed unchanged, and PTX is assembled for each architecture that it can serve. A warning names the others,
    /// unless the file has a list of its own. Neither gets bindings or joins a device link.
    ///
    /// ```
    /// cuda_build::Build::new().file("cuda/gemm.cu");
    /// ```
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.0.sources.files.push((path.as_ref().to_owned(), None));
        self
    }

    /// Adds several files.
    ///
    /// ```
    /// cuda_build::Build::new().files(["cuda/gemm.cu", "cuda/launch.cpp"]);
    /// ```
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        self.0.sources.files.extend(paths.into_iter().map(|path| (path.as_ref().to_owned(), None)));
        self
    }

    /// Adds every `.cu` file below a folder, sorted, and watches the folder for more. Hidden files are left out.
    ///
    /// ```
    /// cuda_build::Build::new().dir("cuda");
    /// ```
    pub fn dir(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.0.sources.dirs.push(path.as_ref().to_owned());
        self
    }

    /// Leaves out what [`dir`](Self::dir) finds under a name or path that fits `glob`.
    ///
    /// `*` and `?` stay within one part of a path, and `**` spans any number.
    ///
    /// ```
    /// cuda_build::Build::new().dir("cuda").exclude("*_test.cu").exclude("cuda/old");
    /// ```
    pub fn exclude(&mut self, glob: impl AsRef<str>) -> &mut Self {
        self.0.sources.excludes.push(glob.as_ref().to_owned());
        self
    }

    /// Adds a file with options of its own, or gives them to one that [`dir`](Self::dir) finds.
    ///
    /// The path may be a glob, as for [`exclude`](Self::exclude). Calls with one path and different macros or flags
    /// compile it once for each, and in a generated module those are `K`, `K_2` and so on.
    ///
    /// ```
    /// cuda_build::Build::new().dir("cuda").file_with("cuda/wgmma.cu", |file| file.archs("90a"));
    /// cuda_build::Build::new()
    ///     .file_with("cuda/sum_*.cu", |file| file.define("T", "float"))
    ///     .file_with("cuda/sum_*.cu", |file| file.define("T", "double"));
    /// ```
    pub fn file_with(
        &mut self,
        path: impl AsRef<Path>,
        options: impl FnOnce(&mut FileOptions) -> &mut FileOptions,
    ) -> &mut Self {
        let mut own = FileOptions::default();
        options(&mut own);
        self.0.sources.files.push((path.as_ref().to_owned(), Some(own)));
        self
    }

    /// Adds a folder to the header search path.
    ///
    /// ```
    /// cuda_build::Build::new().include("include");
    /// ```
    pub fn include(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.0.includes.push(path.as_ref().to_owned());
        self
    }

    /// Adds several folders to the header search path.
    ///
    /// ```
    /// cuda_build::Build::new().includes(["include", "vendor/cutlass/include"]);
    /// ```
    pub fn includes(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        self.0.includes.extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Defines a macro. The value reaches the preprocessor as it is written here, with no quoting needed.
    ///
    /// ```
    /// cuda_build::Build::new().define("TILE", "16").define("NDEBUG", None);
    /// ```
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.0.common.define(name, value);
        self
    }

    /// Sets the C++ standard. The default is nvcc's.
    ///
    /// ```
    /// cuda_build::Build::new().std("c++17");
    /// ```
    pub fn std(&mut self, standard: &str) -> &mut Self {
        self.0.std = Some(standard.to_owned());
        self
    }

    /// Sets the architectures, unless the user's `CUDA_ARCHS`, `CUDAARCHS`, `CUDA_COMPUTE_CAP` or `CUDA_ARCH` does.
    ///
    /// ```
    /// cuda_build::Build::new().archs("80,90a,120?");
    /// ```
    pub fn archs(&mut self, archs: impl IntoArchList) -> &mut Self {
        self.0.common.archs(archs);
        self
    }

    /// Drops the architectures below this one from the list, wherever the list came from.
    ///
    /// ```
    /// cuda_build::Build::new().min_arch(80);
    /// ```
    pub fn min_arch(&mut self, arch: u32) -> &mut Self {
        self.0.common.min_arch(arch);
        self
    }

    /// Compiles relocatable device code and links it, for calls between files and dynamic parallelism.
    ///
    /// The device runtime is added when it is needed. A linked fatbin holds machine code only, and a library keeps its PTX.
    ///
    /// ```
    /// cuda_build::Build::new().rdc(true);
    /// ```
    pub fn rdc(&mut self, on: bool) -> &mut Self {
        self.0.rdc = on;
        self
    }

    /// Optimises device code across files when it is linked. This implies [`rdc`](Self::rdc), needs machine code for
    /// some architecture, and does not go with `-G`.
    ///
    /// ```
    /// cuda_build::Build::new().lto(true);
    /// ```
    pub fn lto(&mut self, on: bool) -> &mut Self {
        self.0.lto = on;
        self
    }

    /// Sets the debug information, unless `CUDA_BUILD_DEBUG` does. The default is [`DebugInfo::Lines`].
    ///
    /// ```
    /// cuda_build::Build::new().debug_info(cuda_build::DebugInfo::None);
    /// ```
    pub fn debug_info(&mut self, level: DebugInfo) -> &mut Self {
        self.0.debug_info = Some(level);
        self
    }

    /// Sets how the code names its source files, unless `CUDA_BUILD_PATHS` does. The default is
    /// [`Paths::Relative`](crate::Paths::Relative).
    ///
    /// ```
    /// cuda_build::Build::new().paths(cuda_build::Paths::Trimmed);
    /// ```
    pub fn paths(&mut self, paths: crate::Paths) -> &mut Self {
        self.0.paths = Some(paths);
        self
    }

    /// Trades precision for speed, with nvcc's `--use_fast_math`.
    ///
    /// ```
    /// cuda_build::Build::new().fast_math(true);
    /// ```
    pub fn fast_math(&mut self, on: bool) -> &mut Self {
        self.0.fast_math = on;
        self
    }

    /// Caps the registers per thread. Kernels that need more will spill.
    ///
    /// ```
    /// cuda_build::Build::new().max_registers(64);
    /// ```
    pub fn max_registers(&mut self, count: u32) -> &mut Self {
        self.0.max_registers = Some(count);
        self
    }

    /// Gives each host thread a default stream of its own.
    ///
    /// ```
    /// cuda_build::Build::new().per_thread_default_stream(true);
    /// ```
    pub fn per_thread_default_stream(&mut self, on: bool) -> &mut Self {
        self.0.per_thread_default_stream = on;
        self
    }

    /// Sets the optimisation of host code and of ptxas, from 0 to 3. The default is 3, in every profile.
    ///
    /// ```
    /// cuda_build::Build::new().opt_level(1);
    /// ```
    pub fn opt_level(&mut self, level: u32) -> &mut Self {
        self.0.opt_level = Some(level);
        self
    }

    /// Compresses fatbins for size, or not at all. The default is nvcc's own compression, and from CUDA 13 that for size
    /// under `cargo cuda matrix` and `bundle`.
    ///
    /// ```
    /// cuda_build::Build::new().compress(false);
    /// ```
    pub fn compress(&mut self, on: bool) -> &mut Self {
        self.0.compress = Some(on);
        self
    }

    /// Compiles a large file as groups of kernels, in parallel and cached one by one, unless `CUDA_BUILD_SPLIT` says
    /// otherwise. The output is one module, as without it, but its machine code can differ from nvcc's.
    ///
    /// An edit to a kernel compiles its group, one to a `__device__` function the groups that call it, and one to a type, a
    /// variable or host code all of them. Nsight Compute shows no PTX for such code.
    ///
    /// These are compiled whole, and `cargo cuda build -v` says why: a small file; one with rdc, LTO or `-G`; one with a mutable
    /// `static` in a device function, an address of a function, or a function that no kernel calls; and any under sccache or a
    /// CUDA release other than 12.9, 13.0, 13.2 and 13.5.
    ///
    /// ```
    /// cuda_build::Build::new().split_kernels(true);
    /// ```
    pub fn split_kernels(&mut self, on: bool) -> &mut Self {
        self.0.split_kernels = on;
        self
    }

    /// Compiles host code with OpenMP, and links its runtime.
    ///
    /// ```
    /// cuda_build::Build::new().openmp(true);
    /// ```
    pub fn openmp(&mut self, on: bool) -> &mut Self {
        self.0.openmp = on;
        self
    }

    /// Adds one nvcc argument, as typed. nvcc's own rules for commas and quotes apply to it.
    ///
    /// ```
    /// cuda_build::Build::new().flag("--expt-relaxed-constexpr");
    /// ```
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.0.common.flag(flag);
        self
    }

    /// Adds one argument for the host compiler, which gets it intact.
    ///
    /// ```
    /// cuda_build::Build::new().host_flag("-Wall");
    /// ```
    pub fn host_flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.0.host_flags.push(flag.as_ref().to_owned());
        self
    }

    /// Adds one argument for ptxas, which gets it intact.
    ///
    /// ```
    /// cuda_build::Build::new().ptxas_flag("--warn-on-spills");
    /// ```
    pub fn ptxas_flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.0.ptxas_flags.push(flag.as_ref().to_owned());
        self
    }

    /// Adds a prebuilt static library of relocatable device code to the device link and the host link.
    /// This implies [`rdc`](Self::rdc). It must have every architecture of the build, and only one library of a program may link it.
    ///
    /// ```
    /// cuda_build::Build::new().device_library("vendor/lib/libsolver_device.a");
    /// ```
    pub fn device_library(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.0.device_libraries.push(path.as_ref().to_owned());
        self
    }

    /// Adds a folder to the header search path, here and in crates that [`import`](Self::import) this one.
    /// The package needs a `links` key.
    ///
    /// ```
    /// cuda_build::Build::new().export_include("include");
    /// ```
    pub fn export_include(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.0.exported_includes.push(path.as_ref().to_owned());
        self
    }

    /// Lets crates that [`import`](Self::import) this one call its `__device__` functions.
    /// This implies [`rdc`](Self::rdc), and the package needs a `links` key.
    ///
    /// ```
    /// cuda_build::Build::new().export_include("include").export_device_code(true);
    /// ```
    pub fn export_device_code(&mut self, on: bool) -> &mut Self {
        self.0.export_device_code = on;
        self
    }

    /// Takes in what the dependency with this `links` key exports, and what that one imported.
    /// Its device code is linked if this build uses [`rdc`](Self::rdc), which needs binutils' `ar`, `nm` and `objcopy`.
    ///
    /// ```
    /// cuda_build::Build::new().import("field-arithmetic").rdc(true);
    /// ```
    pub fn import(&mut self, links: &str) -> &mut Self {
        self.0.imports.push(links.to_owned());
        self
    }

    /// Sets how much is said of the kernels, unless `CUDA_BUILD_REPORT` does. The default is [`Report::Summary`].
    ///
    /// Shared memory leaves out what is dynamic. Under rdc the figures are those after the link, where a kernel that calls an
    /// overloaded function is given the spills of the worst.
    ///
    /// ```
    /// cuda_build::Build::new().report(cuda_build::Report::Kernels);
    /// ```
    pub fn report(&mut self, report: Report) -> &mut Self {
        self.0.report = Some(report);
        self
    }

    /// Fails the build if a kernel passes a limit. Every budget that is added must hold. One that cannot be checked gives a
    /// warning: its glob fits no kernel, the spills are unknown, or `-G` is on.
    ///
    /// ```
    /// cuda_build::Build::new().budget(cuda_build::Budget::new().registers(128).spill_bytes(0));
    /// ```
    pub fn budget(&mut self, budget: Budget) -> &mut Self {
        self.0.budgets.push(budget);
        self
    }

    /// Fails the build unless the toolkit's version fits a requirement, written as for a Cargo dependency.
    ///
    /// ```
    /// cuda_build::Build::new().require_toolkit(">=12.4");
    /// ```
    pub fn require_toolkit(&mut self, versions: &str) -> &mut Self {
        self.0.toolkit_versions.push(semver::VersionReq::parse(versions).map_err(|cause| {
            Error::setting(format!("require_toolkit(\"{versions}\") is not a version requirement: {cause}"))
                .help("write it as \">=12.4\" or \">=12.4, <14\"")
        }));
        self
    }
}
