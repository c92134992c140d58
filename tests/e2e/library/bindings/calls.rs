//! Random structs and signatures, through real calls in both directions.

use std::fmt::Write;

use cuda_tests::{Headers, Run, Script, Spec, program};

use super::super::Seeded;
use super::{ONE, read, run};

const SCALARS: [(&str, &str); 7] = [
    ("float", "f32"),
    ("float", "f32"),
    ("double", "f64"),
    ("signed char", "i8"),
    ("short", "i16"),
    ("int", "i32"),
    ("long", "i64"),
];

/// What may change how a struct is passed, or may not. `T` is its name.
const OF_CPP: [&str; 8] = [
    "T& operator=(T&&) = default;",
    "T& operator=(const T& other) { __builtin_memcpy(this, &other, sizeof other); return *this; }",
    "~T() {}",
    "~T() = default;",
    "T() = default; T(T&&) = default;",
    "T() = default; T(const T& other) { __builtin_memcpy(this, &other, sizeof other); }",
    "T() = default; T(const T&) = default; template <class U> T(U&& other) { __builtin_memcpy(this, &other, sizeof other); }",
    "int method() const { return 1; }",
];

struct Ty {
    cpp: String,
    rust: String,
    /// The way to each number in it, and its Rust type.
    leaves: Vec<(String, &'static str)>,
    /// Whether it has nothing that could keep it from being bound.
    is_plain: bool,
    /// Whether C++ can return it from a variable.
    can_move: bool,
}

fn scalar(random: &mut Seeded) -> Ty {
    let (cpp, rust) = random.pick(&SCALARS);
    Ty { cpp: cpp.into(), rust: rust.into(), leaves: vec![(String::new(), rust)], is_plain: true, can_move: true }
}

fn structs(random: &mut Seeded, count: usize, is_c: bool, source: &mut String) -> Vec<Ty> {
    let mut all = Vec::<Ty>::new();
    for number in 0..count {
        let (name, mut members, mut leaves, mut is_plain) = (format!("S{number}"), String::new(), Vec::new(), true);
        let mut can_move = true;
        for at in 0..1 + random.below(4) {
            let (own, inner) = (scalar(random), all.get(random.below(4 * count)).filter(|it| it.leaves.len() < 6));
            let (ty, length) = (inner.unwrap_or(&own), random.pick(&[0, 0, 0, 0, 2]));
            let places =
                if length == 0 { vec![format!(".m{at}")] } else { vec![format!(".m{at}[0]"), format!(".m{at}[1]")] };
            leaves.extend(
                places.iter().flat_map(|place| ty.leaves.iter().map(move |(way, ty)| (format!("{place}{way}"), *ty))),
            );
            let unnamed = if random.below(8) == 0 {
                random.pick(&["int : 8;", "int : 32;", "char : 3;", "int : 0;"])
            } else {
                ""
            };
            write!(members, "{} m{at}{}; {unnamed} ", ty.cpp, if length == 0 { "" } else { "[2]" }).unwrap();
            can_move &= ty.can_move;
            is_plain &= ty.is_plain && unnamed.is_empty();
        }
        let special =
            if !is_c && random.below(4) == 0 { random.pick(&OF_CPP).replace('T', &name) } else { String::new() };
        let attribute = if random.below(8) == 0 {
            random.pick(&["__attribute__((packed))", "__attribute__((aligned(16)))"])
        } else {
            ""
        };
        writeln!(source, "struct {attribute} {name} {{ {members}{special} }};").unwrap();
        can_move &= !special.contains("&&) = default;") || !special.contains("operator=");
        is_plain &= special.is_empty() && attribute.is_empty();
        all.push(Ty { cpp: format!("struct {name}"), rust: format!("k::{name}"), leaves, is_plain, can_move });
    }
    all
}

/// Each function checks the numbers that it is given, and returns others if they are right.
fn calls_arrive(seed: u64, count: usize, compiler: &str, file: &str) {
    let (random, is_c, mut source) = (&mut Seeded(seed), file.ends_with(".c"), String::new());
    let (types, mut calls) = (structs(random, count, is_c, &mut source), Vec::new());
    for number in 0..2 * count {
        let scalars = Vec::from_iter((0..random.below(9)).map(|_| scalar(random)));
        let mut parameters = Vec::from_iter(&scalars);
        (0..1 + random.below(2))
            .for_each(|_| parameters.insert(random.below(parameters.len() + 1), &types[random.below(count)]));
        let result = if random.below(2) == 0 { &types[random.below(count)] } else { &scalar(random) };
        let convention =
            if cfg!(target_arch = "x86_64") && random.below(12) == 0 { "__attribute__((ms_abi))" } else { "" };
        let (mut next, mut tests, mut rust) = (1..100, "1".to_owned(), String::new());
        for (at, ty) in parameters.iter().enumerate() {
            write!(rust, "let mut a{at}: {} = std::mem::zeroed();", ty.rust).unwrap();
            for ((way, rust_ty), value) in ty.leaves.iter().zip(next.by_ref()) {
                write!(tests, " && a{at}{way} == {value}").unwrap();
                write!(rust, "a{at}{way} = {value}{rust_ty};").unwrap();
            }
        }
        let list = |each: &dyn Fn(usize, &Ty) -> String| {
            Vec::from_iter(parameters.iter().enumerate().map(|(at, ty)| each(at, ty))).join(", ")
        };
        write!(rust, "let result = k::f{number}({});", list(&|at, _| format!("a{at}"))).unwrap();
        let mut fill = String::new();
        for (value, (way, rust_ty)) in result.leaves.iter().enumerate() {
            write!(fill, "result{way} = is_right * {}; ", value + 1).unwrap();
            write!(
                rust,
                "assert_eq!({{ result{way} }}, {}{rust_ty}, \"f{number}\");",
                (value + 1) * usize::from(result.can_move)
            )
            .unwrap();
        }
        let (linkage, list) = (if is_c { "" } else { "extern \"C\"" }, list(&|at, ty| format!("{} a{at}", ty.cpp)));
        let cpp = &result.cpp;
        let end = match (result.can_move, is_c) {
            (true, true) => "return result;".to_owned(),
            (true, false) => format!("return ({cpp}&&)result;"),
            (false, _) => "return {};".to_owned(),
        };
        writeln!(
            source,
            "{linkage} {convention} {cpp} f{number}({list}) {{ int is_right = {tests}; {cpp} result; {fill}{end} }}"
        )
        .unwrap();
        calls.push((number, rust, convention.is_empty() && result.is_plain && parameters.iter().all(|ty| ty.is_plain)));
    }
    let script = Script::new([Spec::new().file(file).std("c++17").flag("-w").bindings(true).compile("k")])
        .with_headers(Headers::Few);
    script.write(file, &source);
    println!("seed {seed}:\n{source}");
    let built = script.invoke().envs(ONE).env("NVCC_CCBIN", compiler).ok();
    let (module, mut body) = (read(&script.out_dir.join("k.rs")), String::new());
    for (number, rust, is_plain) in &calls {
        match module.contains(&format!("fn f{number}(")) {
            true => writeln!(body, "#[allow(unused_assignments)] unsafe {{ {rust} }}").unwrap(),
            false => assert!(!is_plain && built.all().contains(&format!("`f{number}` has no binding")), "f{number}"),
        }
    }
    println!("{} of {} are bound", body.lines().count(), calls.len());
    assert!(body.lines().count() > calls.iter().filter(|(.., is_plain)| *is_plain).count());
    run(&script, &built, &body);
}

fn under_both(seed: u64, count: usize, files: &[&str]) {
    for compiler in ["g++".into(), program("clang++")] {
        files.iter().for_each(|file| calls_arrive(seed, count, compiler.to_str().unwrap(), file));
    }
}

#[test]
fn a_function_gets_and_gives_the_right_values_or_has_no_binding() {
    under_both(std::env::var("CUDA_TESTS_SEED").map_or(1, |seed| seed.parse().unwrap()), 60, &["k.cu", "k.c"]);
}

#[test]
#[ignore = "slow: many seeds"]
fn many_more_functions_do() {
    (2..12).for_each(|seed| under_both(seed, 100, &["k.cu", "k.cpp", "k.c"]));
}
