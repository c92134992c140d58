fn main() {
    cuda_build::Build::new()
        .dir("cuda")
        .import("kernels")
        .rdc(true)
        .bindings(true)
        .bindings_copy("bindings.json")
        .compile("linked");
}
