//! Rust's layouts against the compiler's, for random types and for all of candle-kernels.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use cuda_tests::third_party::candle;
use cuda_tests::{Run, Script, Spec};
use serde_json::Value;

use super::super::Seeded;
use super::{ONE, read, rustc, spec};

/// By symbol, each parameter's offset and size.
type Parameters = BTreeMap<String, Vec<(u64, u64)>>;

/// Builds, and gives the items of the bindings. The script must keep its copy in `k.json`.
fn items(script: &Script, archs: &str) -> Vec<Value> {
    script.build(&[("CUDA_ARCHS", archs), ("CUDA_BUILD_BINDINGS", "update")]);
    let copy: Value = serde_json::from_str(&read(&script.path("k.json"))).unwrap();
    copy["bindings"]["items"].as_array().unwrap().clone()
}

/// As rustc lays out each `Args`. `more` is further code, whose lines start with `static_assert`.
fn in_rust(script: &Script, items: &[Value], more: &str) -> (Parameters, String) {
    let mut body = "fn size<A, T>(_: fn(&A) -> &T) -> usize { std::mem::size_of::<T>() }\n".to_owned();
    for item in items.iter().filter(|item| item["kind"] == "kernel") {
        let path = format!("k::r#{}", item["path"].as_str().unwrap().replace("::", "::r#"));
        let names =
            item["parameters"].as_array().unwrap().iter().map(|field| field.as_str().unwrap().split(':').next());
        let pair =
            |name| format!("(std::mem::offset_of!({path}::Args, r#{name}), size(|a: &{path}::Args| &a.r#{name})),");
        writeln!(body, "print({path}::SYMBOL, &[{}]);", names.flatten().map(pair).collect::<String>()).unwrap();
    }
    body += "fn print(symbol: &str, all: &[(usize, usize)]) { println!(\"{symbol} {:?}\", Vec::from_iter(all.iter().map(|p| [p.0, p.1]))) }";
    rustc(script, &(body + more)).ok();
    let output = script.command(script.path("main")).ok().stdout;
    let (assertions, kernels): (Vec<&str>, Vec<&str>) =
        output.lines().partition(|line| line.starts_with("static_assert"));
    let kernels = kernels.iter().map(|line| line.split_once(' ').unwrap());
    (
        kernels.map(|(symbol, list)| (symbol.to_owned(), serde_json::from_str(list).unwrap())).collect(),
        assertions.join("\n"),
    )
}

/// As the cubins in `file` record them for the driver.
fn in_cubins(script: &Script, file: &Path) -> Parameters {
    let mut all = Parameters::from_iter(script.cuda.kernels(file).into_iter().map(|symbol| (symbol, Vec::new())));
    for section in script.cuda.tool("cuobjdump").arg("-elf").arg(file).ok().stdout.split("\n.nv.info.").skip(1) {
        let Some(parameters) = all.get_mut(section.split_whitespace().next().unwrap()) else { continue };
        let number = |line: &str, name: &str| {
            let digits = line.split_once(name).unwrap().1.split_once("0x").unwrap().1.split_whitespace().next();
            u64::from_str_radix(digits.unwrap(), 16).unwrap()
        };
        let lines = section.lines().filter(|line| line.contains("Ordinal"));
        *parameters = lines.map(|line| (number(line, "Offset"), number(line, "Size"))).collect();
        parameters.sort();
    }
    all
}

const LEAVES: [&str; 22] = [
    "char",
    "unsigned char",
    "short",
    "int",
    "unsigned",
    "long long",
    "size_t",
    "float",
    "double",
    "bool",
    "__int128",
    "half",
    "half2",
    "__nv_bfloat16",
    "char3",
    "short2",
    "float2",
    "float3",
    "float4",
    "double2",
    "const float*",
    "void*",
];

/// A source with `count` types that use each other, and Rust that prints what it makes of them as C++ assertions.
fn random_types(random: &mut Seeded, count: usize) -> (String, String) {
    let (mut source, mut rust) = ("#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n".to_owned(), String::new());
    // Of each earlier type that may be a member: its name, and how deep it is.
    let mut earlier: Vec<(String, usize)> = Vec::new();
    for number in 0..count {
        let (name, kind, mut depth) = (format!("T{number}"), random.below(10), 0);
        let mut assert = |rust_text: String, cpp: String| {
            writeln!(rust, "println!(\"static_assert({cpp} == {{}});\", std::mem::{rust_text});").unwrap()
        };
        assert(format!("size_of::<k::{name}>()"), format!("sizeof({name})"));
        assert(format!("align_of::<k::{name}>()"), format!("alignof({name})"));
        let (is_enum, is_union, is_packed) = (kind == 0, kind == 1, kind == 2);
        let mut members = String::new();
        for field in (0..1 + random.below(5)).map(|at| format!("m{at}")).filter(|_| !is_enum) {
            // These two have constructors, which neither a union nor a packed struct takes.
            let leaves = LEAVES
                .iter()
                .filter(|leaf| !(is_union || is_packed) || !(leaf.contains("half") || leaf.contains("nv_")));
            let mut ty = random.pick(&Vec::from_iter(leaves)).to_string();
            if !earlier.is_empty() && !is_union && !is_packed && random.below(3) == 0 {
                let (inner, own) = random.pick(&earlier);
                (ty, depth) = if own < 2 { (inner, depth.max(own + 1)) } else { (inner + "*", depth) };
            }
            if random.below(15) == 0 && !is_packed {
                write!(members, "unsigned {field} : {}; ", 1 + random.below(20)).unwrap();
                continue;
            }
            let align = if random.below(12) == 0 && !is_packed { "alignas(32) " } else { "" };
            write!(members, "{align}{ty} {field}{}; ", random.pick(&["", "", "", "[2]", "[3]", "[2][1]"])).unwrap();
            // Rust allows no `repr(align)` in a packed struct, so a vector there is only bytes.
            if !(is_packed && ty.ends_with(['2', '4'])) {
                assert(format!("offset_of!(k::{name}, {field})"), format!("offsetof({name}, {field})"));
            }
        }
        let attribute = match is_packed {
            true => "__attribute__((packed))".to_owned(),
            false if random.below(4) == 0 => format!("__align__({})", 2 << random.below(5)),
            false => String::new(),
        };
        source += &match is_enum {
            true => {
                format!("enum class {name} : {} {{ A, B }};\n", random.pick(&["char", "unsigned short", "int", "long"]))
            }
            false => format!("{} {attribute} {name} {{ {members}}};\n", if is_union { "union" } else { "struct" }),
        };
        let (before, after, star) = (random.pick(&LEAVES), random.pick(&LEAVES), random.pick(&["", "", "*"]));
        let body = random.pick(&["", "*out = *(const char*)&value;"]);
        writeln!(
            source,
            "__global__ void k{number}({before} before, {name}{star} value, {after} after, char* out) {{ {body} }}"
        )
        .unwrap();
        earlier.push((name, depth));
    }
    (source, rust)
}

fn random_types_match(seed: u64, count: usize) {
    let script = Script::new([spec().bindings_copy("k.json").compile_fatbin("k")]);
    let (source, rust) = random_types(&mut Seeded(seed), count);
    script.write("cuda/k.cu", &source);
    println!("seed {seed}:\n{source}");
    let (parameters, assertions) = in_rust(&script, &items(&script, ONE[0].1), &rust);
    assert_eq!((parameters.len(), &parameters), (count, &in_cubins(&script, &script.records()[0].files[0])));
    assert_eq!(assertions.lines().count(), rust.lines().count());
    script.write("oracle.cu", format!("{source}{assertions}\n"));
    script.nvcc().args(["-ptx", "-arch=compute_80", "oracle.cu"]).current_dir(&script.root).ok();
}

#[test]
fn random_types_have_the_compilers_layout() {
    random_types_match(std::env::var("CUDA_TESTS_SEED").map_or(1, |seed| seed.parse().unwrap()), 60);
}

#[test]
#[ignore = "slow: many seeds"]
fn many_more_random_types_have_the_compilers_layout() {
    (2..10).for_each(|seed| random_types_match(seed, 150));
}

#[test]
#[ignore = "slow: all of candle-kernels"]
fn every_kernel_of_candle_has_the_parameters_of_its_cubin() {
    let sources = Spec::new().dir(candle().join("src")).std("c++17").flag("--expt-relaxed-constexpr");
    let sources =
        sources.bindings(true).bindings_copy("k.json").compress(false).debug_info(cuda_build::DebugInfo::None);
    // Optimising takes nine tenths of the time, and moves no parameter.
    let sources = sources.flag("--Ofast-compile=max");
    let jobs = std::thread::available_parallelism().unwrap().get();
    let script = Script::new([sources.compile_fatbin("k")]).with_jobs(jobs);
    let items = items(&script, "90-real");
    let mut cubins = Parameters::new();
    script.records()[0].files.iter().for_each(|file| cubins.extend(in_cubins(&script, file)));
    let (parameters, _) = in_rust(&script, &items, "");
    // These are the toolkit's, and not candle's.
    cubins.retain(|symbol, _| !cuda_build_formats::names::demangle(symbol).starts_with("cub::"));
    for symbol in cubins.keys().chain(parameters.keys()) {
        assert_eq!(parameters.get(symbol), cubins.get(symbol), "{symbol}");
    }
    assert!(parameters.len() > 1000);
    println!("{} kernels, {} parameters", parameters.len(), parameters.values().map(Vec::len).sum::<usize>());
}
