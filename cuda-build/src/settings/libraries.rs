//! The builder's setters for NVIDIA's libraries.

use super::{Build, Cudart, Load};

impl Build {
    /// Chooses the CUDA runtime to link. The default is [`Cudart::Static`].
    ///
    /// ```
    /// cuda_build::Build::new().cudart(cuda_build::Cudart::Shared);
    /// ```
    pub fn cudart(&mut self, runtime: Cudart) -> &mut Self {
        self.0.cudart = Some(runtime);
        self
    }

    /// Links a library of the toolkit: `cublas` for the shared one, `cublas_static` for the static one and
    /// what it needs, `cuda` for the driver. `nccl` and `cudnn` are found beside the toolkit, with their headers.
    ///
    /// Those two are looked for in `NCCL_ROOT` or `CUDNN_ROOT`, with the toolkit, in what `cargo cuda setup` installed, and then in
    /// `/usr/local` and `/usr`. For cuFFT's legacy callbacks, give `libcufft_static.a` to [`device_library`](Self::device_library).
    ///
    /// ```
    /// cuda_build::Build::new().link("cublas").link("cuda");
    /// ```
    pub fn link(&mut self, library: &str) -> &mut Self {
        self.0.libraries.push(library.to_owned());
        self
    }

    /// Chooses when the driver and the shared libraries are opened, unless `CUDA_BUILD_LOAD` does.
    /// The default is [`Load::Start`].
    ///
    /// ```
    /// cuda_build::Build::new().link("cublas").load(cuda_build::Load::Late);
    /// ```
    pub fn load(&mut self, when: Load) -> &mut Self {
        self.0.load = Some(when);
        self
    }

    /// Puts CUTLASS's headers on the search path, and gives nvcc the `--expt-relaxed-constexpr` that they need.
    /// The driver is linked if they call it.
    ///
    /// They are those that `CUTLASS_ROOT` names, or that `cargo cuda setup --with cutlass` installed.
    ///
    /// ```
    /// cuda_build::Build::new().cutlass(true).archs("90a");
    /// ```
    pub fn cutlass(&mut self, on: bool) -> &mut Self {
        self.0.cutlass = on;
        self
    }

    /// Records the folders of the shared libraries in this package's programs, so that they start outside Cargo.
    ///
    /// That does not reach dependants. Their scripts can ask too, in a build with no sources.
    ///
    /// ```
    /// cuda_build::Build::new().link("cublas").rpath(true);
    /// ```
    pub fn rpath(&mut self, on: bool) -> &mut Self {
        self.0.rpath = on;
        self
    }
}
