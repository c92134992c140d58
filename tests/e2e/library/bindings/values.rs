//! Defaults, equality, constants, doc comments and types that others own.

use cuda_tests::{Cuda, Headers, Run, Script};

use super::{ONE, check, read, run, small, spec};

fn defaults_are_those_of_cpp(cuda: Cuda) {
    let mut script = Script::new([spec().compile("k")]).with_headers(Headers::Few);
    script.cuda = cuda;
    script.write(
        "cuda/k.cu",
        "enum class Mode { Slow, Fast };
        struct P { int n = 4; float eps = 1e-5f; Mode mode = Mode::Fast; short list[3] = {1, -2}; };
        struct Outer : P { char tag; P inner; union { int whole; float real = 2; } either; };
        struct Made { int n; constexpr Made() : n(7) {} };
        struct Late { int n; __attribute__((host, device)) Late() : n(7) {} };
        struct Named { const char* name = \"x\"; };
        struct Vast { float values[100000]; };
        __global__ void k(Outer outer, Made made, Late late, Named named, Vast* vast, dim3 shape) {}
        struct OfHost { double x = -0.5; bool on = true; };
        extern \"C\" void go(OfHost* own) {}",
    );
    let body = "let p = k::P { n: 4, eps: 1e-5, mode: k::Mode::Fast, list: [1, -2, 0] };
        let outer = k::Outer::default();
        assert_eq!((k::P::default(), outer.inner, outer.n, unsafe { outer.either.real }), (p, p, 4, 2.0));
        assert_eq!((k::Made::default().n, k::dim3::default().z, k::Late::zeroed().n, k::Vast::default().values[9]), (7, 1, 0, 0.0));
        assert_eq!(k::OfHost::default(), k::OfHost { x: -0.5, on: true });";
    run(&script, &script.invoke().envs(ONE).ok(), body);
    for ty in ["Late", "Named"] {
        check(&script, &format!("k::{ty}::default();")).exits(1).says("named `default`");
    }
}

#[test]
fn a_union_that_nvcc_cannot_initialise_costs_no_other_type_its_default() {
    let script = Script::new([spec().compile("k")]).with_headers(Headers::Few);
    script.write(
        "cuda/k.cu",
        "union Bits { unsigned low : 3; int all; };
        union Unnamed { unsigned : 2; unsigned low : 3; int all; };
        union Flags { struct { unsigned low : 3; } parts; int all; };
        struct Base { Bits bits[2]; };
        struct Holder : Base { int n = 4; };
        struct Far { int n = 5; };
        struct P { int n = 6; Far* far; Flags flags; };
        __global__ void k(Bits bits, Unnamed unnamed, Holder* holder, P* p) {}",
    );
    let body = "assert_eq!((unsafe { k::Bits::default().all }, k::Far::default().n, k::P::default().n), (0, 5, 6));";
    run(&script, &script.invoke().envs(ONE).ok(), body);
    check(&script, "k::Holder::default();").exits(1).says("named `default`");
}

#[test]
fn a_default_is_that_of_cpp_or_absent() {
    defaults_are_those_of_cpp(Cuda::standard());
}

#[test]
#[ignore = "slow: a further toolkit"]
fn cuda_12_gives_the_same_defaults() {
    defaults_are_those_of_cpp(Cuda::conda("12.9", &[]));
}

#[test]
fn equality_leaves_out_padding() {
    let script = small(
        "struct Gap { char tag; alignas(8) short value; }; struct Bits { unsigned low : 3, : 2, high : 7; double d; }; struct Empty {};
        struct __attribute__((packed)) Packed { char tag; int wide : 20; int value; };
        __global__ void k(Gap gap, Bits bits, Empty empty, Packed packed) {}",
    );
    let body = "let (gap, bits) = (k::Gap::default(), |_opaque| k::Bits { _opaque, d: 0.0 });
        assert!(gap == k::Gap { _padding: [9; 7], ..gap } && gap != k::Gap { value: 1, ..gap });
        assert!(k::Empty { _padding: [1] } == k::Empty::default());
        let differs = |bit: u32| bits((1u64 << bit).to_le_bytes()) != bits([0; 8]);
        assert_eq!(Vec::from_iter((0..64).filter(|&bit| differs(bit))), [0, 1, 2, 5, 6, 7, 8, 9, 10, 11]);
        let packed = |_opaque| k::Packed { _opaque, ..Default::default() };
        assert!(packed([0, 0, 0xf0]) == packed([0; 3]) && packed([0, 0, 8]) != packed([0; 3]));";
    run(&script, &script.invoke().envs(ONE).ok(), body);
}

#[test]
fn constants_have_the_compilers_values_and_types() {
    let mut script = small(
        "typedef unsigned long size_t; constexpr int TILE = 4 * 8; namespace ns { constexpr size_t WARPS = TILE / 16; const char LOW = -1; }
        #define EPS (1 / 4.f)
        #define NAME \"a \\\"b\\\"\"
        enum Mode { Slow, Fast }; struct P { short a; double b; }; constexpr P BEST = {-3, __builtin_huge_val()}; constexpr float TABLE[] = {1, 2};
        __device__ int variable; constexpr const char* POINTER = \"x\";",
    );
    script.write("cuda/other.cu", "__global__ void k() {} // TILE");
    let names = ["TILE", "ns::WARPS", "ns::LOW", "EPS", "NAME", "Fast", "BEST", "TABLE", "sizeof(P)", "GIVEN"];
    script.calls = vec![spec().define("GIVEN", "5ull << 40").constants(&names).compile_ptx("k")];
    let body = r#"let _: (i32, usize, f32, u64) = (k::TILE, k::ns::WARPS, k::EPS, k::GIVEN);
        assert_eq!((k::TILE, k::ns::WARPS, k::ns::LOW as u8, k::EPS, k::NAME, k::Fast), (32, 2, 255, 0.25, c"a \"b\"", k::Mode::Fast));
        assert_eq!((k::BEST, k::TABLE, k::sizeof_P, k::GIVEN), (k::P { a: -3, b: f64::INFINITY }, [1.0, 2.0], 16, 5 << 40));"#;
    run(&script, &script.invoke().envs(ONE).ok(), body);
    for name in ["TLIE", "variable", "POINTER"] {
        script.calls = vec![spec().constants(&["TILE", name]).compile_ptx("k")];
        script.invoke().envs(ONE).exits(1).says(&format!("constants([{name:?}]) names nothing"));
    }
    script.calls = vec![spec().constants(&["__CUDA_ARCH__"]).compile_fatbin("k")];
    script.write("cuda/k.cu", "int arch() { return __CUDA_ARCH__; }");
    script.invoke().env("CUDA_ARCHS", "80,90").exits(1).says("differs between sm_80 and sm_90");
}

#[test]
fn doc_comments_follow_an_edit_and_hold_no_test() {
    let script = small("");
    script.write("cuda/p.cuh", "/** Of a header. */\nstruct P { int n; };");
    for word in ["Scales", "Shifts"] {
        let comment =
            format!("/// {word} \u{202e}it.\n///\n///     x[i] = 1;\n/// ```\n/// k<<<1, 1>>>(p);\n/// ```\n");
        script.write("cuda/k.cu", format!("#include \"p.cuh\"\n{comment}__global__ void\nk(P p) {{}}"));
        script.build(&ONE);
        let module = read(&script.out_dir.join("k.rs"));
        assert!(module.contains(&format!("/// {word} it.")) && module.contains("/// Of a header."), "{module}");
    }
    check(&script, "").ok();
    script
        .command("rustdoc")
        .env("OUT_DIR", &script.out_dir)
        .args(["--test", "--edition=2021", "main.rs"])
        .ok()
        .says("running 0 tests");
}

#[test]
fn two_builds_share_a_headers_types_and_a_wrong_size_does_not_compile() {
    let mut script = small(
        "struct Half { unsigned short bits; }; struct P { Half scale = {7}; }; __global__ void k(P p, Half* h) {}",
    );
    let own = |rust: &str| spec().map_type("Half", rust);
    script.calls = vec![own("std::num::Wrapping<u16>").compile_ptx("first"), own("u32").compile_ptx("k")];
    script.invoke().envs(ONE).ok();
    check(&script, "").exits(1).says("size_of::<Half>() == 2");

    script.calls[1] =
        own("std::num::Wrapping<u16>").map_type("P", "crate::first::P").map_type("Q", "u8").compile_ptx("k");
    let body = r#"let _ = k::k::Args { p: first::P::default(), h: k::DeviceMutPtr::<std::num::Wrapping<u16>>::NULL };
        assert_eq!(k::P::default().scale.0, 7) }
        mod first { include!(concat!(env!("OUT_DIR"), "/first.rs"));"#;
    run(&script, script.invoke().envs(ONE).ok().says("map_type(\"Q\", …) matches no type"), body);
}
