macro_rules! device_pointer {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[repr(transparent)]
        pub struct $name<T>(u64, ::core::marker::PhantomData<fn() -> T>);

        impl<T> $name<T> {
            /// The null pointer.
            pub const NULL: Self = Self::new(0);

            /// From a `CUdeviceptr`, or the address of a pointer that the runtime gave.
            pub const fn new(address: u64) -> Self {
                Self(address, ::core::marker::PhantomData)
            }

            /// The `CUdeviceptr`.
            pub const fn address(self) -> u64 {
                self.0
            }

            /// The same address, for another type.
            pub const fn cast<U>(self) -> $name<U> {
                $name::new(self.0)
            }
        }

        impl<T> ::core::marker::Copy for $name<T> {}

        impl<T> ::core::clone::Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> ::core::cmp::PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<T> ::core::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::write!(f, "{}({:#x})", ::core::stringify!($name), self.0)
            }
        }
    };
}

device_pointer! {
    /// A `const T*` of device code: an address on the GPU, which Rust must not follow.
    DevicePtr
}

device_pointer! {
    /// A `T*` of device code: an address on the GPU, which Rust must not follow.
    DeviceMutPtr
}

impl<T> ::core::convert::From<DeviceMutPtr<T>> for DevicePtr<T> {
    fn from(pointer: DeviceMutPtr<T>) -> Self {
        Self::new(pointer.0)
    }
}

impl<T> ::core::convert::From<DevicePtr<T>> for *const T {
    fn from(pointer: DevicePtr<T>) -> Self {
        pointer.0 as usize as Self
    }
}

impl<T> ::core::convert::From<DeviceMutPtr<T>> for *mut T {
    fn from(pointer: DeviceMutPtr<T>) -> Self {
        pointer.0 as usize as Self
    }
}

macro_rules! c_text {
    ($text:literal) => {
        // SAFETY: a symbol holds no NUL.
        unsafe { ::core::ffi::CStr::from_bytes_with_nul_unchecked(::core::concat!($text, "\0").as_bytes()) }
    };
}
