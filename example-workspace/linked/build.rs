fn main() {
    cuda_build::Build::new().dir("cuda").import("kernels").rdc(true).compile("linked");
}
