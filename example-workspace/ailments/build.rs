fn main() {
    cuda_build::Build::new().dir("cuda").compile("ailments");
}
