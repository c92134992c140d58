fn main() {
    // The same kernels twice: linked with a launcher, and as a fatbin for the driver API.
    cuda_build::Build::new().file("cuda/linked.cu").compile("faults_linked");
    cuda_build::Build::new().file("cuda/kernels.cu").compile_fatbin("faults_embedded");
}
