//! `cargo cuda setup` and `doctor`.

use cuda_tests::{Cuda, Run};

#[test]
fn each_generation_installs_with_its_tools() {
    for cuda in Cuda::generations() {
        for tool in ["nvcc", "cuobjdump", "nvdisasm", "compute-sanitizer"] {
            cuda.tool(tool).arg("--version").ok().says("NVIDIA");
        }
    }
}
