fn main() {
    // The same kernels twice: linked with a launcher, and as a fatbin for the driver API.
    cuda_build::Build::new()
        .file("cuda/linked.cu")
        .bindings(true)
        .bindings_copy("linked.json")
        .compile("faults_linked");
    cuda_build::Build::new()
        .file("cuda/kernels.cu")
        .bindings(true)
        .bindings_copy("embedded.json")
        .compile_fatbin("faults_embedded");
}
