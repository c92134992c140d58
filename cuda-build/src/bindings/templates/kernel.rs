
/// A kernel whose arguments are `A`.
pub struct KernelRef<A> {
    /// Its path in this module.
    pub name: &'static str,
    /// Its name for the driver.
    pub symbol: &'static str,
    /// The same, for a call of C.
    pub c_symbol: &'static ::core::ffi::CStr,
    /// The architectures that have it.
    pub archs: &'static [&'static str],
    /// The most threads in a block, if it has `__launch_bounds__`.
    pub max_threads: ::core::option::Option<u32>,
    pub(super) number: usize,
    pub(super) code: KernelCode,
    pub(super) with_pointers: WithPointers<A>,
}

#[derive(Clone, Copy)]
pub(super) enum KernelCode {
    /// By its place among those that `Kernels` loads.
    Image(usize),
    Library(fn() -> *const ::core::ffi::c_void),
}

/// Calls a function with the `pointers()` of some arguments, whose number depends on the kernel.
type WithPointers<A> = fn(&A, &mut dyn ::core::ops::FnMut(&mut [*mut ::core::ffi::c_void]));

macro_rules! with_pointers {
    () => {
        |args, call| call(&mut args.pointers())
    };
}

impl<A> KernelRef<A> {
    const fn new(
        name: &'static str,
        c_symbol: &'static ::core::ffi::CStr,
        archs: &'static [&'static str],
        max_threads: ::core::option::Option<u32>,
        number: usize,
        code: KernelCode,
        with_pointers: WithPointers<A>,
    ) -> Self {
        // SAFETY: it was made from a `str`.
        let symbol = unsafe { ::core::str::from_utf8_unchecked(c_symbol.to_bytes()) };
        Self { name, symbol, c_symbol, archs, max_threads, number, code, with_pointers }
    }

    fn with<B>(self, with_pointers: WithPointers<B>) -> KernelRef<B> {
        KernelRef::new(self.name, self.c_symbol, self.archs, self.max_threads, self.number, self.code, with_pointers)
    }

    /// For a library's kernel, what `cudaLaunchKernel` takes.
    pub fn function(&self) -> ::core::option::Option<*const ::core::ffi::c_void> {
        match self.code {
            KernelCode::Library(function) => ::core::option::Option::Some(function()),
            KernelCode::Image(_) => ::core::option::Option::None,
        }
    }
}

impl<A> ::core::marker::Copy for KernelRef<A> {}

impl<A> ::core::clone::Clone for KernelRef<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> ::core::fmt::Debug for KernelRef<A> {
    fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
        f.pad(self.name)
    }
}
