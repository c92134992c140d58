//! Asks the driver's own library whether a program could use a GPU.
//!
//! `nvidia-smi` cannot tell: it ignores `CUDA_VISIBLE_DEVICES`, and some systems with a GPU lack it.

/// `None` if there is a usable GPU.
#[cfg(unix)]
pub fn why_no_gpu() -> Option<String> {
    const STUB_LIBRARY: u32 = 34;
    const NO_DEVICE: u32 = 100;
    // SAFETY: the names end in NUL, `cuInit` has had this signature in every release, and the
    // library is never unloaded.
    let status = unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY);
        let init = (!library.is_null()).then(|| libc::dlsym(library, c"cuInit".as_ptr()));
        let init = init.filter(|init| !init.is_null());
        init.map(|init| std::mem::transmute::<*mut libc::c_void, unsafe extern "C" fn(u32) -> u32>(init)(0))
    };
    Some(match (status, std::env::var("CUDA_VISIBLE_DEVICES")) {
        (Some(0), _) => return None,
        (None, _) => "no NVIDIA driver is installed (libcuda.so.1 was not found)".into(),
        (Some(STUB_LIBRARY), _) => "libcuda.so.1 is the toolkit's stub, not a driver".into(),
        (Some(NO_DEVICE), Ok(visible)) => format!("the driver sees no GPU with CUDA_VISIBLE_DEVICES={visible:?}"),
        (Some(NO_DEVICE), _) => "the driver sees no GPU".into(),
        (Some(code), _) => format!("the driver fails to start, with error {code}"),
    })
}

/// `None` if there is a usable GPU.
#[cfg(not(unix))]
pub fn why_no_gpu() -> Option<String> {
    cuda_build::internal::local_gpus(None).is_empty().then(|| "nvidia-smi lists no GPU".into())
}
