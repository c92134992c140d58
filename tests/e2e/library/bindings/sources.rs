//! Several architectures, several sources and several builds.

use std::collections::BTreeSet;

use cuda_tests::{FileOption, Headers, Run, Script, Spec};

use super::{ONE, check, read, rustc, small, spec};

const TWO: [(&str, &str); 1] = [("CUDA_ARCHS", "80-virtual,90-virtual")];

#[test]
fn a_declaration_that_differs_between_architectures_is_an_error_that_names_both() {
    let mut script = small("");
    script.calls = vec![spec().compile_fatbin("k")];
    let choice = "#if __CUDA_ARCH__ >= 900\ntypedef long Index;\n#else\ntypedef int Index;\n#endif\n";
    for (source, name, of_90) in [
        ("extern \"C\" __global__ void k(Index n) {}", "k", "(n: i64)"),
        ("__global__ void mangled(Index n) {}", "mangled", "(n: i64)"),
        ("struct P { Index n; }; __global__ void k(P* p) {}", "P", "struct { n: i64 @ 0 } of 8 bytes"),
        ("__device__ Index v;", "v", "i64"),
    ] {
        script.write("cuda/k.cu", format!("{choice}{source}"));
        let ran = script.invoke().envs(TWO).exits(1);
        ran.says(&format!("`{name}` in ")).says("differs between sm_80 and sm_90").says(&format!("sm_90: {of_90}"));
    }

    script.write(
        "cuda/k.cu",
        "#if __CUDA_ARCH__ >= 900\n__global__ void late(int n) {}\n#endif\n__global__ void all() {}",
    );
    script.build(&TWO);
    check(&script, "let _ = (k::late::Args { n: 1 }, k::all::Args {});").ok();
}

#[test]
fn a_library_compares_its_host_types_with_the_devices_and_leaves_no_old_module() {
    let library = Spec::new().files(["cuda/k.cu", "cuda/plain.c"]);
    let mut script = Script::new([library.bindings(true).compile("k")]).with_headers(Headers::Few);
    let source = "struct P {\n#ifdef EXTRA\nint extra;\n#endif\nint n; };\n__global__ void k(P p) {}\nextern \"C\" void go(P* p) {}";
    script.write("cuda/plain.c", "typedef struct { float x; } Point; Point origin(void) { return (Point){0}; }");
    script.write("cuda/k.cu", source.replace("EXTRA", "__CUDA_ARCH__"));
    script.invoke().envs(ONE).exits(1).says("`P` in ").says("differs between the host and sm_80");

    script.write("cuda/k.cu", source);
    script.build(&ONE);
    check(&script, "let k::Point { x: _ } = unsafe { k::origin() }; unsafe { k::go(&mut k::P { n: 1 }) }").ok();

    script.calls = vec![library.bindings(true).compile("k"), Spec::new().file("cuda/k.cu").compile_ptx("k")];
    script.invoke().envs(ONE).exits(1).says("two builds of this script are named `k`");
    script.calls = vec![library.compile("k")];
    script.build(&ONE);
    assert!(!script.out_dir.join("k.rs").exists());
}

#[test]
fn what_two_sources_name_alike_gets_each_ones_name() {
    let with = |ty: &str| [FileOption::Define("T".into(), Some(ty.into()))];
    let sources = spec().file_with("cuda/k.cu", with("float")).file_with("cuda/k.cu", with("double"));
    let mut script = small(
        "struct Same { int n; }; struct Own { T value; }; struct Holder { Own* own; };\n\
         extern \"C\" __global__ void init(Same same, Holder holder) {}",
    );
    script.calls = vec![sources.compile_ptx("k")];
    script.build(&ONE);
    let body = "let (same, own) = (k::Same { n: 1 }, k::DeviceMutPtr::<k::Own_k_2>::NULL);
        let _ = (k::k::init::Args { same, holder: k::Holder_k::default() }, k::Own_k { value: 1f32 });
        let _ = (k::k_2::init::Args { same, holder: k::Holder_k_2 { own } }, k::Own_k_2 { value: 1f64 });";
    check(&script, body).ok();
    assert!(read(&script.out_dir.join("k.rs")).contains("::K_2 as IMAGE"));
}

#[test]
fn private_symbols_are_those_of_the_shipped_code() {
    // The module is named after its first public symbol, which here depends on the architecture.
    let mut script = small(
        "struct P { int a, b; };\n#if __CUDA_ARCH__ >= 900\n__global__ void first() {}\n\
         namespace { __global__ void late(P* p) {} }\n#endif\n\
         __global__ void second() {}\nstatic __global__ void own(P* p) {}\nnamespace { __global__ void hidden(P* p) {} }",
    );
    for rdc in [false, true] {
        script.calls = vec![spec().rdc(rdc).compile_fatbin("k")];
        let build = script.build(&[("CUDA_ARCHS", "80-real,90-real")]);
        let body =
            "for symbol in [k::first::SYMBOL, k::late::SYMBOL, k::second::SYMBOL, k::own::SYMBOL, k::hidden::SYMBOL] {
            println!(\"{symbol}\");
        }";
        rustc(&script, body).ok();
        let symbols = BTreeSet::from_iter(script.command(script.path("main")).ok().stdout.lines().map(String::from));
        assert_eq!(symbols, script.cuda.kernels(&build.files[0]));
    }
}

#[test]
#[ignore = "slow: Thrust"]
fn thrusts_own_kernels_are_left_out_and_its_types_keep_their_names() {
    let script = Script::new([spec().bindings_copy("k.json").compile("k")]);
    script.write(
        "cuda/k.cu",
        "#include <thrust/complex.h>\n#include <thrust/device_ptr.h>\n#include <thrust/fill.h>\n\
         namespace cuda { __global__ void own(thrust::complex<float> z, thrust::device_ptr<int> out) {} }\n\
         template <class F> __global__ void apply(F f) { f(); }\n\
         extern \"C\" void clear(int* data) {\n\
             thrust::fill_n(thrust::device_ptr<int>(data), 4, 0);\n\
             apply<<<1, 1>>>([=] __device__ { *data = 1; });\n\
         }",
    );
    let variables = [("NVCC_APPEND_FLAGS", "--extended-lambda"), ("CUDA_BUILD_BINDINGS", "update")];
    let build = script.build(&[variables[0], variables[1], ("CUDA_ARCHS", "80-real,90-real")]);
    let copy = read(&script.path("k.json"));
    println!("{copy}");
    assert_eq!((copy.matches("\"kernel\"").count(), copy.matches("\"variable\"").count()), (2, 0));
    assert!(build.kernels.iter().any(|kernel| kernel.name.contains("cub::")));
    let own = build.kernels.iter().find(|kernel| kernel.name == "cuda::own").unwrap();
    assert!(own.symbol.contains("_SM_800_900") && copy.contains(&own.symbol));
    check(
        &script,
        "let _ = k::cuda::own::Args { z: k::thrust_complex_f32::default(), out: k::thrust_device_ptr_i32::zeroed() };",
    )
    .ok();
    // The copy holds for another list, though the symbols do not.
    script.build(&[variables[0], ONE[0]]);
}
