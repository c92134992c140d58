fn main() {
    cuda_build::Build::new().dir("cuda").bindings(true).bindings_copy("bindings.json").compile("ailments");
}
