use cuda_build::{Budget, Build};

fn main() {
    Build::new()
        .dir("cuda")
        .export_include("include")
        .budget(Budget::new().spill_bytes(0))
        .bindings(true)
        .bindings_copy("bindings.json")
        .compile("kernels");
}
