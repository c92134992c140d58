fn main() {
    if std::env::var_os("CARGO_FEATURE_ENABLED").is_some() {
        cuda_build::Build::new().dir("cuda").import("kernels").link("cublas").link("nvrtc").compile("vendor_libs");
    }
}
