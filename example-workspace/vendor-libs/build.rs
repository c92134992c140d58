fn main() {
    if std::env::var_os("CARGO_FEATURE_ENABLED").is_some() {
        cuda_build::Build::new()
            .dir("cuda")
            .import("kernels")
            .link("cublas")
            .link("nvrtc")
            .bindings(true)
            .bindings_copy("bindings.json")
            .compile("vendor_libs");
    }
}
