fn main() {
    cuda_build::Build::new()
        .dir("cuda")
        .instantiate("smooth<{__half, float, double}, {64, 128, 256}>")
        .bindings(true)
        .bindings_copy("bindings.json")
        .constants(["TAPS", "sums::THREADS", "sums::BLOCKS"])
        .map_type("__half", "half::f16")
        .compile_fatbin("k");
}
