#[allow(unused_macros)]
macro_rules! cuda_bindings_for_cudarc {
    (kernels: $($($kernel:ident)::+),*; types: $($type:ident),*; handles: $($handle:ident),*;) => {
        $(
            #[allow(unused_imports)]
            pub use ::cudarc::driver::sys::$handle;
        )*
        #[allow(unused_imports)]
        pub use self::cuda_bindings_cudarc::{KernelArgs, Slices, launch};

        #[allow(dead_code, unsafe_code, unused_imports, clippy::all, clippy::pedantic)]
        mod cuda_bindings_cudarc {
            use ::cudarc::driver::{self, DeviceRepr, LaunchArgs, PushKernelArg, ValidAsZeroBits};

            use super::cuda_bindings as bindings;

            /// The arguments of one kernel.
            pub trait KernelArgs {
                /// The kernel's symbol.
                const SYMBOL: &'static str;

                /// Adds the arguments to a launch.
                fn push_to<'a>(&'a self, launch: &mut LaunchArgs<'a>);
            }

            /// The start of an argument of any type. cudarc keeps only its address.
            #[repr(C)]
            struct Argument([u8; 0]);

            unsafe impl DeviceRepr for Argument {}
            unsafe impl<T> DeviceRepr for bindings::DevicePtr<T> {}
            unsafe impl<T> DeviceRepr for bindings::DeviceMutPtr<T> {}
            $(
                unsafe impl DeviceRepr for bindings::$type {}
                unsafe impl ValidAsZeroBits for bindings::$type {}
            )*
            $(
                impl KernelArgs for bindings::$($kernel)::+::Args {
                    const SYMBOL: &'static str = bindings::$($kernel)::+::SYMBOL;

                    fn push_to<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
                        for pointer in self.pointers() {
                            // SAFETY: it points into `self`, which outlives the launch.
                            launch.arg(unsafe { &*pointer.cast::<Argument>() });
                        }
                    }
                }

                unsafe impl<'a, 'b: 'a> PushKernelArg<&'b bindings::$($kernel)::+::Args> for LaunchArgs<'a> {
                    fn arg(&mut self, args: &'b bindings::$($kernel)::+::Args) -> &mut Self {
                        args.push_to(self);
                        self
                    }
                }
            )*

            /// Gives typed pointers to cudarc's slices. Drop it after the launch: other streams then wait for the
            /// kernel before they use those slices.
            pub struct Slices<'a>(&'a driver::CudaStream, ::std::vec::Vec<driver::SyncOnDrop<'a>>);

            impl<'a> Slices<'a> {
                /// For a launch on `stream`.
                pub fn new(stream: &'a driver::CudaStream) -> Self {
                    Self(stream, ::std::vec::Vec::new())
                }

                /// A pointer for a `const T*`.
                pub fn read<T>(&mut self, slice: &'a impl driver::DevicePtr<T>) -> bindings::DevicePtr<T> {
                    let (address, guard) = slice.device_ptr(self.0);
                    self.1.push(guard);
                    bindings::DevicePtr::new(address)
                }

                /// A pointer for a `T*`.
                pub fn write<T>(&mut self, slice: &'a mut impl driver::DevicePtrMut<T>) -> bindings::DeviceMutPtr<T> {
                    let (address, guard) = slice.device_ptr_mut(self.0);
                    self.1.push(guard);
                    bindings::DeviceMutPtr::new(address)
                }
            }

            /// Launches the kernel whose arguments `args` returns.
            ///
            /// # Safety
            ///
            /// `module` must be loaded from the kernel's `IMAGE`, and the kernel must stay inside the memory it is given.
            pub unsafe fn launch<'a, A: KernelArgs>(
                stream: &'a driver::CudaStream,
                module: &::std::sync::Arc<driver::CudaModule>,
                config: driver::LaunchConfig,
                args: impl FnOnce(&mut Slices<'a>) -> A,
            ) -> ::core::result::Result<(), driver::DriverError> {
                let (function, mut slices) = (module.load_function(A::SYMBOL)?, Slices::new(stream));
                let args = args(&mut slices);
                let mut builder = stream.launch_builder(&function);
                args.push_to(&mut builder);
                unsafe { builder.launch(config) }.map(drop)
            }
        }
    };
}
