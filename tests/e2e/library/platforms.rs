//! Other targets, other host compilers, and editors.

use cuda_tests::{Cuda, Project, Run, Script, Spec, aarch64_runtime, program};

use super::{ONE, kernel};

#[test]
fn cross_compiling_makes_aarch64_objects_that_link() {
    let (linker, wheels) = (program("aarch64-linux-gnu-g++"), Cuda::wheels("13.2", &[]));
    let mut script =
        Script::new([Spec::new().dir("cuda").rdc(true).compile("k")]).with_programs(&["aarch64-linux-gnu-g++"]);
    script.triple = "aarch64-unknown-linux-gnu".into();
    let source = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }\nint main() { parent<<<1, 1>>>(); }";
    script.write("cuda/k.cu", source);
    let root = aarch64_runtime();

    for cuda in [Cuda::standard(), wheels] {
        script.cuda = cuda;
        script.invoke().env("CUDA_ARCHS", "87").exits(1).says("set CUDA_BUILD_TARGET_ROOT");
        let ran = script.invoke().env("CUDA_ARCHS", "87").env("CUDA_BUILD_TARGET_ROOT", &root).ok();
        ran.says(&format!("cargo:rustc-link-search=native={}/lib\n", root.display()))
            .never_says("x86_64-linux/lib\ncargo:rustc-link");
        let library = script.out_dir.join("libk.a");
        let headers = script.command("readelf").arg("--file-header").arg(&library).ok().stdout;
        assert_eq!((headers.matches("Machine:").count(), headers.matches("AArch64").count()), (3, 3));
        assert!(script.cuda.images(&library).contains(&"sm_87".to_owned()));
        script
            .command(&linker)
            .arg(&library)
            .arg("-L")
            .arg(root.join("lib"))
            .args(["-lcudart_static", "-o", "../program"])
            .ok();
    }
}

#[test]
fn clang_gets_its_flags() {
    let clang = program("clang++");
    let project =
        Project::new("").with_prebuilt_script(&[Spec::new().dir("cuda").host_flag("-DFROM_SCRIPT=2").compile("k")]);
    let value = "#include <string>\nextern \"C\" int value() { return std::stoi(\"100\") * __clang__ + FROM_VARIABLE + FROM_SCRIPT; }\n";
    project.write("cuda/k.cu", kernel("k", "1") + value);
    project.write(
        "src/main.rs",
        "extern \"C\" { fn value() -> i32; } fn main() { print!(\"value={}\", unsafe { value() }) }",
    );
    let variables = [ONE[0], ("CXX", clang.to_str().unwrap()), ("CXXFLAGS", "-DFROM_VARIABLE=10 -std=c++17")];
    assert_eq!(project.build(&variables).sources[0].whole_call, None);
    project.command(project.binary("demo")).ok().says("value=112");
}

#[test]
fn clangd_understands_the_gathered_commands() {
    let clangd = program("clangd");
    let mut project =
        Project::new(r#"Build::new().dir("cuda").include("my include").define("TEXT", "\"a, b\"").compile("k")"#);
    let source = r#"#include <cuda_fp16.h>
        #include <cstdio>
        #include <memory>
        #include "tile.h"
        __device__ __noinline__ float wave(float x) { return sinf(x) + sqrt(x) + __expf(x) + min(1, 2); }
        __global__ void __launch_bounds__(128) k(__half* out, int* total) {
            __shared__ int tile[TILE];
            tile[threadIdx.x] = blockIdx.x * blockDim.x + warpSize;
            __syncthreads();
            atomicAdd(total, __shfl_xor_sync(~0u, tile[1], 1));
            *out = __hadd(*out, __float2half(wave(__ldg(total))));
            printf(TEXT);
        }
        void launch() { k<<<1, 1>>>(nullptr, nullptr); }"#;
    project.write("my include/tile.h", "#define TILE 128");
    for cuda in Cuda::generations() {
        project.cuda = cuda;
        project.write("cuda/k.cu", source).cargo_cuda("build").envs(ONE).ok();
        let mut check = project.command(&clangd);
        check
            .arg("--check=cuda/k.cu")
            .arg("--check-lines=1-1")
            .arg(format!("--compile-commands-dir={}", project.target.display()));
        check.ok().says("Compile command from CDB").says(" 0 errors");
        project.write("cuda/k.cu", source.replace("[TILE]", "[TYLE]"));
        check.exits(3).says("TYLE");
    }
}
