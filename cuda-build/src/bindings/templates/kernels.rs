
#[allow(unused_macros)]
macro_rules! cuda_kernels_for_cudarc {
    (@find driver $address:expr) => {
        ::core::unreachable!("{:p} is a library's", $address)
    };
    (@find runtime $address:expr) => {{
        unsafe extern "C" {
            fn cudaGetFuncBySymbol(function: *mut sys::CUfunction, symbol: *const ::core::ffi::c_void) -> u32;
            fn cudaGetLastError() -> u32;
        }
        let mut function = ::core::ptr::null_mut();
        // SAFETY: the address is a kernel's. An error is taken, so that no later call returns it.
        match unsafe { (cudaGetFuncBySymbol(&mut function, $address), cudaGetLastError()).0 } {
            0 => Ok(function),
            2 => Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)),
            35 | 222 => Err(DriverError(sys::CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION)),
            98 | 209 | 500 => Err(DriverError(sys::CUresult::CUDA_ERROR_NOT_FOUND)),
            _ => Err(DriverError(sys::CUresult::CUDA_ERROR_UNKNOWN)),
        }
    }};
    (
        through: $api:ident;
        images: $($image:ident),*;
        kernels: $($launch:ident = $($kernel:ident)::+),*;
        variables: $($set:ident = $($variable:ident)::+ in $home:literal),*;
    ) => {
        #[allow(unused_imports)]
        pub use self::cuda_kernels_cudarc::{KernelError, Kernels};

        #[allow(dead_code, nonstandard_style, unsafe_code, unused_imports, clashing_extern_declarations)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        mod cuda_kernels_cudarc {
            use ::cudarc::driver::sys::{CUdevice_attribute as OfGpu, CUfunction_attribute as OfKernel};
            use ::cudarc::driver::{CudaContext, CudaStream, DriverError, LaunchConfig, result, sys};
            use ::std::sync::{Arc, OnceLock};
            use ::std::vec::Vec;

            use super::cuda_bindings::{self as bindings, KernelCode, KernelRef};
            use super::cuda_bindings_cudarc::Slices;

            /// Why a kernel or a variable could not be used. Each has its name.
            #[derive(Clone, Copy, PartialEq)]
            #[non_exhaustive]
            #[allow(missing_docs)]
            pub enum KernelError {
                /// The build has no code of it for this GPU, whose compute capability is such as 90.
                NoCode { name: &'static str, gpu: i32, archs: &'static [&'static str] },
                /// The block is larger than its `__launch_bounds__` or its registers allow.
                TooManyThreads { name: &'static str, threads: u64, limit: u32 },
                /// The GPU has less shared memory for a block.
                TooMuchSharedMemory { name: &'static str, bytes: u32, limit: u32 },
                /// The crate was built with `CUDA_BUILD_SKIP` or `DOCS_RS`.
                Placeholder,
                /// The driver refused.
                Driver { name: &'static str, cause: DriverError },
            }

            impl ::core::fmt::Display for KernelError {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    match *self {
                        Self::NoCode { name, gpu, archs: [] } => write!(f, "`{name}` has no code for this GPU, an sm_{gpu}"),
                        Self::NoCode { name, gpu, archs } => {
                            write!(f, "`{name}` has no code for this GPU, an sm_{gpu}: it was built for {}", archs.join(", "))
                        }
                        Self::TooManyThreads { name, threads, limit } => {
                            write!(f, "`{name}` takes at most {limit} threads in a block, and was given {threads}")
                        }
                        Self::TooMuchSharedMemory { name, bytes, limit } => {
                            write!(f, "`{name}` can have {limit} bytes of dynamic shared memory on this GPU, and asked for {bytes}")
                        }
                        Self::Placeholder => f.write_str("there are no kernels: the crate was built with CUDA_BUILD_SKIP or DOCS_RS set"),
                        Self::Driver { name, cause } => write!(f, "`{name}` failed: {cause}"),
                    }
                }
            }

            impl ::core::fmt::Debug for KernelError {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    ::core::fmt::Display::fmt(self, f)
                }
            }

            impl ::std::error::Error for KernelError {}

            impl From<KernelError> for DriverError {
                fn from(error: KernelError) -> Self {
                    match error {
                        KernelError::Driver { cause, .. } => cause,
                        KernelError::NoCode { .. } | KernelError::Placeholder => Self(sys::CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU),
                        _ => Self(sys::CUresult::CUDA_ERROR_INVALID_VALUE),
                    }
                }
            }

            struct Handle {
                function: sys::CUfunction,
                max_threads: u32,
                /// The dynamic shared memory that it may have without asking, and the most.
                shared_bytes: [u32; 2],
                has_asked: OnceLock<Result<(), DriverError>>,
            }

            /// The module's kernels, loaded into one context.
            pub struct Kernels {
                context: Arc<CudaContext>,
                /// `None` for one that has no code for this GPU.
                modules: Vec<Option<sys::CUmodule>>,
                handles: Vec<OnceLock<Handle>>,
            }

            // SAFETY: the driver's handles may be used from any thread.
            unsafe impl Send for Kernels {}
            unsafe impl Sync for Kernels {}

            impl Drop for Kernels {
                fn drop(&mut self) {
                    // A kernel may still run, or wait in a stream.
                    self.context.record_err(self.context.synchronize());
                    for module in self.modules.iter().flatten() {
                        // SAFETY: nothing else has this module.
                        self.context.record_err(unsafe { result::module::unload(*module) });
                    }
                }
            }

            impl Kernels {
                /// Loads all the device code. A kernel that this GPU has none for is an error only when it is launched.
                pub fn load(context: &Arc<CudaContext>) -> Result<Self, KernelError> {
                    if super::IS_PLACEHOLDER {
                        return Err(KernelError::Placeholder);
                    }
                    let handles = [$(stringify!($launch)),*].iter().map(|_| OnceLock::new()).collect();
                    let mut kernels = Self { context: context.clone(), modules: Vec::new(), handles };
                    let images: &[(&str, &[u8])] = &[$((stringify!($image), super::$image.as_ref())),*];
                    for &(name, image) in images {
                        // A fatbin has a zero in its header, and PTX needs one at its end.
                        let text = (!image.contains(&0)).then(|| [image, &[0]].concat());
                        let start = text.as_deref().unwrap_or(image).as_ptr();
                        // SAFETY: it is a whole image.
                        match context.bind_to_thread().and_then(|()| unsafe { result::module::load_data(start.cast()) }) {
                            Ok(module) => kernels.modules.push(Some(module)),
                            Err(DriverError(sys::CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU)) => kernels.modules.push(None),
                            // So the driver says of PTX for another GPU.
                            Err(DriverError(sys::CUresult::CUDA_ERROR_INVALID_PTX)) if kernels.is_not_target_of(image) => kernels.modules.push(None),
                            Err(cause) => return Err(KernelError::Driver { name, cause }),
                        }
                    }
                    Ok(kernels)
                }

                fn gpu(&self) -> i32 {
                    self.context.compute_capability().map_or(0, |(major, minor)| 10 * major + minor)
                }

                fn is_not_target_of(&self, ptx: &[u8]) -> bool {
                    let target = ::core::str::from_utf8(ptx).ok().and_then(|text| text.split_once("\n.target sm_"));
                    let name = target.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_alphanumeric()).next()).unwrap_or_default();
                    let (digits, is_specific) = (name.trim_end_matches(['a', 'f']), name.ends_with(['a', 'f']));
                    digits.parse::<i32>().is_ok_and(|target| target > self.gpu() || (target != self.gpu() && is_specific))
                }

                #[cold]
                fn look_up(&self, code: KernelCode, symbol: &::core::ffi::CStr) -> Result<Handle, DriverError> {
                    self.context.bind_to_thread()?;
                    let function = match code {
                        KernelCode::Image(image) => {
                            let module = self.modules[image].ok_or(DriverError(sys::CUresult::CUDA_ERROR_NOT_FOUND))?;
                            // SAFETY: the module is loaded.
                            unsafe { result::module::get_function(module, symbol.into()) }
                        }
                        KernelCode::Library(address) => cuda_kernels_for_cudarc!(@find $api address()),
                    }?;
                    let own = |attribute: OfKernel| {
                        let mut value = 0;
                        // SAFETY: the function is loaded.
                        unsafe { sys::cuFuncGetAttribute(&mut value, attribute, function) }.result().map(|()| value as u32)
                    };
                    let of_gpu = self.context.attribute(OfGpu::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32;
                    let most = of_gpu.saturating_sub(own(OfKernel::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?);
                    Ok(Handle {
                        function,
                        max_threads: own(OfKernel::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                        shared_bytes: [own(OfKernel::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?, most],
                        has_asked: OnceLock::new(),
                    })
                }

                #[inline]
                fn handle<A>(&self, kernel: KernelRef<A>) -> Result<&Handle, KernelError> {
                    let (cell, name) = (&self.handles[kernel.number], kernel.name);
                    if let Some(handle) = cell.get() {
                        return Ok(handle);
                    }
                    match self.look_up(kernel.code, kernel.c_symbol) {
                        Ok(handle) => Ok(cell.get_or_init(|| handle)),
                        Err(DriverError(sys::CUresult::CUDA_ERROR_NOT_FOUND)) => Err(KernelError::NoCode { name, gpu: self.gpu(), archs: kernel.archs }),
                        Err(cause) => Err(KernelError::Driver { name, cause }),
                    }
                }

                /// Whether the build has code of this kernel for this GPU.
                pub fn has<A>(&self, kernel: KernelRef<A>) -> bool {
                    !matches!(self.handle(kernel), Err(KernelError::NoCode { .. }))
                }

                /// The driver's handle, for other calls. It lasts as long as `self`.
                pub fn function<A>(&self, kernel: KernelRef<A>) -> Result<sys::CUfunction, KernelError> {
                    self.handle(kernel).map(|handle| handle.function)
                }

                /// Launches a kernel, such as one from a family's `select`.
                ///
                /// # Safety
                ///
                /// The kernel must stay inside the memory that it is given.
                #[inline]
                pub unsafe fn launch<'a, A>(
                    &self,
                    kernel: KernelRef<A>,
                    stream: &'a CudaStream,
                    config: LaunchConfig,
                    args: impl FnOnce(&mut Slices<'a>) -> A,
                ) -> Result<(), KernelError> {
                    let (name, LaunchConfig { grid_dim, block_dim, shared_mem_bytes: bytes }) = (kernel.name, config);
                    let (Handle { function, max_threads, shared_bytes: [usual, most], has_asked }, failed) =
                        (self.handle(kernel)?, |cause| KernelError::Driver { name, cause });
                    let threads = (u64::from(block_dim.0) * u64::from(block_dim.1)).saturating_mul(block_dim.2.into());
                    if threads > u64::from(*max_threads) {
                        return Err(KernelError::TooManyThreads { name, threads, limit: *max_threads });
                    }
                    stream.context().bind_to_thread().map_err(failed)?;
                    if bytes > *usual {
                        if bytes > *most {
                            return Err(KernelError::TooMuchSharedMemory { name, bytes, limit: *most });
                        }
                        let attribute = OfKernel::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                        // SAFETY: the function is loaded. Asking for the most, once, cannot race with another launch.
                        has_asked.get_or_init(|| unsafe { sys::cuFuncSetAttribute(*function, attribute, *most as i32) }.result()).map_err(failed)?;
                    }
                    let (mut slices, mut result) = (Slices::new(stream), Ok(()));
                    (kernel.with_pointers)(&args(&mut slices), &mut |pointers| {
                        // SAFETY: these are the kernel's own parameters, and the caller answers for the rest.
                        result = unsafe { result::launch_kernel(*function, grid_dim, block_dim, bytes, stream.cu_stream(), pointers) };
                    });
                    result.map_err(failed)
                }

                $(
                    #[doc = concat!("Launches `", stringify!($($kernel)::+), "`.")]
                    ///
                    /// # Safety
                    ///
                    /// The kernel must stay inside the memory that it is given.
                    #[inline]
                    pub unsafe fn $launch<'a>(
                        &self,
                        stream: &'a CudaStream,
                        config: LaunchConfig,
                        args: impl FnOnce(&mut Slices<'a>) -> bindings::$($kernel)::+::Args,
                    ) -> Result<(), KernelError> {
                        unsafe { self.launch(bindings::$($kernel)::+::KERNEL, stream, config, args) }
                    }
                )*

                fn set<T>(&self, name: &'static str, image: usize, symbol: &::core::ffi::CStr, stream: &CudaStream, value: &T) -> Result<(), KernelError> {
                    let no_code = || KernelError::NoCode { name, gpu: self.gpu(), archs: &[] };
                    let (module, mut address) = (self.modules[image].ok_or_else(no_code)?, 0);
                    // SAFETY: `T` is the variable's type, and the copy has ended before `value` is given back.
                    let copied = self.context.bind_to_thread().and_then(|()| unsafe {
                        sys::cuModuleGetGlobal_v2(&mut address, ::core::ptr::null_mut(), module, symbol.as_ptr()).result()?;
                        result::memcpy_htod_async(address, ::core::slice::from_ref(value), stream.cu_stream())?;
                        stream.synchronize()
                    });
                    copied.map_err(|cause| if cause.0 == sys::CUresult::CUDA_ERROR_NOT_FOUND { no_code() } else { KernelError::Driver { name, cause } })
                }

                $(
                    #[doc = concat!("Sets `", stringify!($($variable)::+), "`, when the stream's earlier work has ended.")]
                    pub fn $set(&self, stream: &CudaStream, value: &bindings::$($variable)::+::Type) -> Result<(), KernelError> {
                        self.set(stringify!($($variable)::+), $home, bindings::$($variable)::+::C_SYMBOL, stream, value)
                    }
                )*
            }
        }
    };
}
