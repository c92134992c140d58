//! `instantiate`

use cuda_build::manifest::Outcome;
use cuda_tests::{Headers, Run, Script, with_outcome};

use super::{ONE, check, run, small, spec};

const SCALE: &str = "template <class T, int BLOCK> __global__ void __attribute__((launch_bounds(BLOCK))) scale(T* x, T by, float eps) { *x = by; }";

#[test]
fn every_combination_is_in_ptx_a_fatbin_and_a_library() {
    let spec = spec().instantiate("scale<{float, double}, {64, 128}>");
    let mut script = Script::new([]).with_headers(Headers::Few);
    script.write("cuda/scale.cuh", SCALE).write("cuda/b.cu", "#include \"scale.cuh\"");
    script.write("cuda/a.cu", "// scale\n__global__ void other() {}");
    let body = r#"
        fn args<T: Copy>(by: T) -> k::scale::Args<T> { k::scale::Args { x: k::DeviceMutPtr::NULL, by, eps: 1f32 } }
        let _: k::scale::Args<f64> = args(2.0);
        let _ = k::scale::Args::<f32> { x: k::DeviceMutPtr::NULL, by: 2f32, eps: 1f32 };
        assert!(k::scale::select::<f32>(32).is_none() && k::scale::select::<u8>(64).is_none() && cfg!(cuda_kernel = "scale"));
        assert_eq!((k::scale_f32_64::MAX_THREADS, k::other::MAX_THREADS, k::other::ARCHS), (Some(64), None, &["sm_80"][..]));
        for &block in k::scale::VALUES {
            let (one, other) = (k::scale::select::<f32>(block).unwrap(), k::scale::select::<f64>(block).unwrap());
            assert!(one.function().is_none() || one.function() != other.function());
            println!("{} {} {:?}", one.symbol, other.symbol, one.max_threads);
        }"#;
    for call in [spec.compile_ptx("k"), spec.compile_fatbin("k"), spec.compile("k")] {
        script.calls = vec![call];
        let ran = run(&script, &script.invoke().envs(ONE).ok(), body);
        let expected = "_Z5scaleIfLi64EEvPT_S0_f _Z5scaleIdLi64EEvPT_S0_f Some(64)\n\
                        _Z5scaleIfLi128EEvPT_S0_f _Z5scaleIdLi128EEvPT_S0_f Some(128)\n";
        assert_eq!(ran.stdout, expected);
    }
    assert_eq!(script.cuda.kernels(&script.records()[0].files[0]).len(), 5);
    script.calls = vec![spec.instantiate("scale<int, 64>").instantiate("scale<float, 64>").compile("k")];
    assert_eq!(with_outcome(&script.build(&ONE), Outcome::Compiled), ["b.cu"]);
}

#[test]
fn an_instance_is_named_after_its_enumerator_wherever_that_stands() {
    let source = "namespace ns { enum class Act : short { ORDER }; }
        template <ns::Act A> struct Config { int n; };
        template <class T> struct Sum { typedef T type; }; template <> struct Sum<char> { typedef int type; };
        template <ns::Act A> __global__ void act(float* x) {}
        template <class C> __global__ void with(C c) {}
        template __global__ void with(Config<ns::Act::Gelu>);
        namespace ns { template <class T, class Tag, bool B, unsigned long N> static __global__ void add(typename Sum<T>::type sum) {} }";
    let mut script = small("");
    let spec =
        spec().instantiate("act<ns::Act::{Relu, Gelu}>").instantiate("ns::add<{char, float}, Sum<int>, true, 4>");
    script.calls = vec![spec.compile_ptx("k")];
    let body = r#"let _ = k::with_Config_Gelu::Args { c: k::Config_Gelu { n: 1 } };
        let _ = k::ns::add::Args::<std::ffi::c_char, k::Sum_i32> { sum: 1i32 };
        assert!(k::ns::add::select::<f32, k::Sum_i32>(true, 4u64).is_some());
        assert_eq!(k::act::select(k::ns_Act::Gelu).unwrap().symbol, k::act_Gelu::SYMBOL);
        print!("{} {:?}", k::act_Gelu::SYMBOL, k::act::VALUES);"#;
    for (order, symbol, values) in [("Relu, Gelu", "E1E", "[Relu, Gelu]"), ("Gelu = -2, Relu", "En2E", "[Gelu, Relu]")]
    {
        script.write("cuda/k.cu", source.replace("ORDER", order));
        run(&script, &script.invoke().envs(ONE).ok(), body).says(symbol).says(values);
    }
}

#[test]
fn a_parameter_that_depends_on_a_value_leaves_each_instance_its_own_arguments() {
    let mut script = small("template <int N> struct V { int v[N]; }; template <int N> __global__ void k(V<N> v) {}");
    script.calls = vec![spec().instantiate("k<{1, 2}>").compile_ptx("k")];
    script.invoke().envs(ONE).ok().says("`k` has no `Args`");
    check(&script, "let _ = (k::k::select(1), k::k_2::Args { v: k::V_2 { v: [1, 2] } });").ok();
}

#[test]
fn what_does_not_exist_is_an_error_that_quotes_the_script() {
    let mut script = small(&SCALE.replace("*x = by", "static_assert(BLOCK > 1, \"too few\")"));
    for (family, cause) in [
        ("scael<{float}, 64>", "no source has"),
        ("scale<{float, flaot}, 64>", "\"flaot\" is undefined"),
        ("scale<float>", "&scale<float>"),
        ("scale<float, {64, 1}>", "BLOCK=1"),
        ("scale<{float, 64>", "not closed"),
    ] {
        script.calls = vec![spec().instantiate(family).compile_ptx("k")];
        script
            .invoke()
            .envs(ONE)
            .exits(1)
            .says(&format!("instantiate({family:?})"))
            .says(cause)
            .never_says("needs sm_");
    }
}

#[test]
fn another_checkout_takes_the_instances_from_the_cache() {
    let [mut one, mut other] = [(); 2].map(|()| small(SCALE));
    other.cache = one.cache.clone();
    for script in [&mut one, &mut other] {
        script.calls = vec![cuda_tests::Spec::new().dir("cuda").instantiate("scale<float, 64>").compile_fatbin("k")];
    }
    one.build(&ONE);
    assert_eq!(cuda_tests::ran(&other.build(&ONE), "cicc"), [0; 0]);
}

#[test]
fn a_kernel_of_some_architectures_has_a_cfg() {
    let mut script =
        small("#if __CUDA_ARCH__ >= 900\nnamespace ns { __global__ void late() {} }\n#endif\n__global__ void all() {}");
    script.calls = vec![spec().compile_fatbin("k")];
    let body = r#"print!("{:?}", k::all::ARCHS); #[cfg(cuda_kernel = "ns::late")] print!("{:?}", k::ns::late::ARCHS);"#;
    for (list, expected) in [("80", r#"["sm_80"]"#), ("80,86,90", r#"["sm_80", "sm_86", "sm_90"]["sm_90"]"#)] {
        // The second time it comes from the cache.
        for _ in 0..2 {
            assert_eq!(run(&script, &script.clean().invoke().env("CUDA_ARCHS", list).ok(), body).stdout, expected);
        }
    }
}
