//! A source that is compiled as groups of kernels gives the module that nvcc gives.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cuda_build::DebugInfo;
use cuda_build::manifest::BuildRecord;
use cuda_tests::{Cuda, GpuStep, Headers, Run, Script, Spec, export_for_gpu, passes_on_gpu, ran, third_party};

use super::differential::corpus;
use super::read;

fn split(file: impl AsRef<Path>) -> Spec {
    Spec::new().file(file).split_kernels(true)
}

/// Eight kernels, which make two groups. `first` has the function `helper` to itself.
fn eight(before: &str, first: &str) -> String {
    let kernel = |at| format!("extern \"C\" __global__ void k{at}(int* p) {{\n    p[{at}] = p[9] * {at};\n}}\n");
    let helper = "__device__ int helper(int x) {\n    return x + 1001;\n}\n";
    let first = format!("extern \"C\" __global__ void first(int* p) {{\n    {first};\n}}\n");
    format!("{before}\n{helper}{first}{}", (1..8).map(kernel).collect::<String>())
}

fn runs(build: &BuildRecord) -> [usize; 3] {
    ["cicc", "ptxas", "nvlink"].map(|tool| ran(build, tool).len())
}

fn output(build: &BuildRecord) -> &Path {
    &build.sources[0].call.as_ref().unwrap().output
}

/// What plain nvcc makes of the same call.
fn plain(script: &Script, build: &BuildRecord) -> PathBuf {
    let plain = output(build).with_file_name("plain").with_extension(output(build).extension().unwrap());
    let call = build.sources[0].call.as_ref().unwrap();
    script.nvcc().current_dir(&call.folder).args(&call.arguments).arg("-o").arg(&plain).ok();
    plain
}

/// Each variable with its size, and each kernel with its resources.
fn interface(cuda: &Cuda, file: &Path) -> BTreeSet<String> {
    let (symbols, usage) = (cuda.dump("-elf", file), cuda.dump("-res-usage", file));
    let variables = symbols.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // The second form is that of CUDA 13.5.
        [_, _, size, "0x1" | "0x11" | "0xd" | "0x1d", _, _, name]
        | [_, _, size, "OBJECT" | "CUDA_OBJECT", .., name]
            if !name.contains(['$', '.']) && !name.starts_with("__") =>
        {
            Some(format!("{name} {size}"))
        }
        _ => None,
    });
    // An address takes other instructions, and so other registers.
    let kernels = usage.split(" Function ").skip(1).map(|kernel| {
        let words = kernel.split_whitespace().take_while(|word| !word.starts_with("TEXTURE"));
        words.filter(|word| !word.starts_with("REG:")).collect::<Vec<_>>().join(" ")
    });
    variables.chain(kernels).collect()
}

/// The names of the kernels whose machine code is not nvcc's.
fn with_other_code(cuda: &Cuda, ours: &Path, plain: &Path) -> Vec<String> {
    let (ours, plain) = (cuda.machine_code(ours), cuda.machine_code(plain));
    assert_eq!(ours.len(), plain.len());
    plain.difference(&ours).map(|code| code.lines().next().unwrap().to_owned()).collect()
}

/// Each kernel of the only cubin of `file`, with the source position of each of its instructions.
fn positions(script: &Script, file: &Path) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    script.cuda.tool("cuobjdump").args(["-xelf", "all"]).arg(file).current_dir(&folder).ok();
    let cubin = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let listing = script.cuda.tool("nvdisasm").args(["-c", "-gi"]).arg(cubin).ok().stdout;
    let kernel = |text: &str| {
        let is_kept = |line: &&str| line.contains("//## File") || line.trim_start().starts_with("/*");
        let lines = text.lines().filter(is_kept).map(|line| line.split("*/").next().unwrap());
        text.lines().take(1).chain(lines).collect::<Vec<_>>().join("\n")
    };
    listing.split("\n.text.").skip(1).map(kernel).collect()
}

fn compare_with_nvcc(cuda: Cuda, archs: &str) {
    let mut script = Script::new([split(corpus("groups.cu")).archs(archs).compile_fatbin("k")]);
    script.cuda = cuda;
    let build = script.build(&[("CUDA_BUILD_PATHS", "absolute")]);
    assert_eq!((&build.sources[0].not_split, runs(&build)), (&None, [4, 5, 1]), "{archs}");
    let (cuda, ours, plain) = (&script.cuda, output(&build), &plain(&script, &build));
    assert_eq!(cuda.images(ours), cuda.images(plain));
    assert_eq!(cuda.kernels(ours), cuda.kernels(plain));
    assert_eq!(build.kernels.len(), 26);
    let wanted = interface(cuda, plain);
    assert!(wanted.contains("only_for_the_host 0x4"), "{wanted:?}");
    assert_eq!(interface(cuda, ours), wanted, "{archs}");

    let others = with_other_code(cuda, ours, plain);
    // These take an address, or call a function that cicc fits to its callers.
    let may_differ = ["write_", "read_", "text_", "library_", "call_"];
    assert!(others.iter().all(|name| may_differ.iter().any(|it| name.starts_with(it))), "{archs}: {others:?}");
    let ours = positions(&script, ours);
    for kernel in positions(&script, plain) {
        let is_other = others.iter().any(|name| kernel.starts_with(name));
        assert!(kernel.contains("groups.cu") && (is_other || ours.contains(&kernel)), "{archs}: {kernel}");
    }
}

#[test]
fn a_split_module_has_nvccs_kernels_variables_and_lines() {
    compare_with_nvcc(Cuda::standard(), "90");
}

#[test]
#[ignore = "slow: every release, and many architectures"]
fn a_split_module_is_nvccs_on_every_release() {
    for cuda in Cuda::generations() {
        for archs in ["75-real", "86", "90a", "100f", "120"] {
            compare_with_nvcc(cuda.clone(), archs);
        }
    }
}

#[test]
#[ignore = "slow: a large file, compiled twice"]
fn real_kernels_keep_nvccs_machine_code() {
    let spec = split(third_party::candle().join("src/quantized.cu")).std("c++17").archs("90-real");
    let script = Script::new([spec.compile_fatbin("k")]);
    let build = script.build(&[]);
    assert_eq!((build.kernels.len(), runs(&build)), (142, [32, 32, 1]));
    assert_eq!(with_other_code(&script.cuda, output(&build), &plain(&script, &build)), [""; 0]);
}

/// The program runs each kernel from the library, from the fatbin, and from the PTX.
fn build_the_program(on_gpu: GpuStep) {
    let arch = cuda_tests::local_gpu().map_or(90, |arch| arch.number());
    let spec = split(corpus("groups.cu")).archs(arch.to_string());
    let script = Script::new([spec.compile("library"), spec.compile_fatbin("fatbin"), spec.compile_ptx("ptx")]);
    let builds = script.builds(&[]);
    assert!(builds.iter().all(|build| build.sources[0].not_split.is_none() && !ran(build, "front-end").is_empty()));
    let [library, fatbin, ptx] = [0, 1, 2].map(|at| &builds[at].files[0]);
    // The driver may be too old for this PTX.
    script.cuda.tool("ptxas").arg(format!("-arch=sm_{arch}")).arg(ptx).arg("-o").arg(script.path("ptx.cubin")).ok();
    let modules = format!(
        ".data\n.globl modules\nmodules: .quad 1f, 2f, 0\n.balign 8\n1: .incbin {fatbin:?}\n\
         .balign 8\n2: .incbin \"ptx.cubin\"\n.section .note.GNU-stack,\"\"\n"
    );
    let mut link = script.write("modules.s", modules).cuda.tool("nvcc");
    script.command("as").args(["modules.s", "-o", "modules.o"]).ok();
    link.current_dir(&script.root).args(["--no-device-link", "modules.o", "-o", "program"]).arg(library).ok();
    on_gpu("split-kernels", &script.path("program"));
}

#[test]
fn every_kind_of_output_can_be_split() {
    build_the_program(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_split_kernels_share_their_variables() {
    build_the_program(passes_on_gpu);
}

#[test]
fn an_edit_compiles_one_group_and_gives_the_bytes_of_a_cold_build() {
    let script = Script::new([split("k.cu").archs("90").compile_fatbin("k")]).with_headers(Headers::None);
    let mut text = eight("", "*p = helper(*p)");
    assert_eq!(runs(&script.write("k.cu", &text).build(&[])), [2, 2, 1]);
    for (old, new, wanted) in [
        ("helper(*p)", "helper(*p) * 3", [1, 1, 1]),
        ("1001", "1002", [1, 1, 1]),
        ("* 3;", "* 3;\n    p[11] = 5;", [1, 1, 1]),
        ("__device__", "// A comment.\n__device__", [0, 0, 1]),
        ("* 7;\n}", "* 7;\n}\n__global__ void added() {}", [1, 1, 1]),
    ] {
        text = text.replacen(old, new, 1);
        let build = script.write("k.cu", &text).build(&[]);
        assert_eq!(runs(&build), wanted, "{new}");
        let warm = std::fs::read(output(&build)).unwrap();
        let cold = script.clean().build(&[("CUDA_BUILD_CACHE", "off"), ("CUDA_BUILD_JOBS", "1")]);
        assert!(warm == std::fs::read(output(&cold)).unwrap(), "{new}");
    }
}

#[test]
fn what_cannot_be_split_safely_is_nvccs_and_says_why() {
    let virtuals = "struct B { __device__ virtual int f() { return 1; } };\n__device__ void* operator new(unsigned long, int* p) { return p; }";
    let spec = split("k.cu").archs("80-real");
    let fatbin = spec.compile_fatbin("k");
    for (call, text, reason) in [
        (&fatbin, eight("__device__ int& one() { static int v = 3; return v; }", "*p = one()"), "`static` variable"),
        (&fatbin, eight("", "*(void**)p = (void*)helper"), "address of a function"),
        (&fatbin, eight(virtuals, "new (p) B"), "virtual"),
        (&fatbin, eight("__device__ __attribute__((used)) void kept() {}", ""), "no kernel calls"),
        (&fatbin, super::kernel("a", "1") + &super::kernel("b", "2"), "small"),
        (&fatbin, super::kernel("a", "1"), "fewer than two"),
        (&spec.debug_info(DebugInfo::Full).compile_fatbin("k"), eight("", ""), "-G"),
    ] {
        let script = Script::new([call.clone()]).with_headers(Headers::None);
        let build = script.write("k.cu", text).build(&[]);
        let given = build.sources[0].not_split.as_deref().unwrap_or_default();
        assert!(given.contains(reason), "{reason}: {given}");
        assert_eq!(script.cuda.code_words(output(&build)), script.cuda.code_words(&plain(&script, &build)), "{reason}");
    }
}

#[test]
#[ignore = "slow: a device link"]
fn relocatable_code_is_compiled_whole() {
    let script = Script::new([split("k.cu").archs("80-real").rdc(true).compile("k")]).with_headers(Headers::Few);
    let build = script.write("k.cu", eight("", "")).build(&[]);
    assert!(build.sources[0].not_split.as_ref().unwrap().contains("relocatable"));
    assert_eq!(build.kernels.len(), 8);
}

#[test]
fn shared_arrays_may_be_named_as_parts_of_ptx() {
    let names = ["shared", "x", "tid", "ret", "add"];
    let arrays: String = names.iter().map(|name| format!("__shared__ int {name}[32];\n")).collect();
    let body = names.map(|name| format!("{name}[threadIdx.x] = *out; __syncthreads(); *out += {name}[1];")).concat();
    let kernels = (0..8).map(|at| format!("__global__ void k{at}(int* out) {{ {body} }}\n"));
    let script = Script::new([Spec::new().file("k.cu").split_kernels(true).compile_ptx("k")]);
    let build = script.write("k.cu", arrays + &kernels.collect::<String>()).build(&super::ONE);
    assert_eq!(build.sources[0].not_split, None);
    script.cuda.tool("ptxas").args(["-arch=sm_90", "-o"]).arg(script.outside("k.cubin")).arg(output(&build)).ok();
}

#[test]
fn recursion_is_assembled_whole() {
    let script = Script::new([split("k.cu").archs("80-real").compile_fatbin("k")]).with_headers(Headers::None);
    let text = eight("__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }", "*p = fib(*p)");
    let build = script.write("k.cu", text).build(&[]);
    assert!(build.sources[0].not_split.as_ref().unwrap().contains("recursion"));
    assert_eq!(with_other_code(&script.cuda, output(&build), &plain(&script, &build)), [""; 0]);
}

#[test]
fn passes_agree_on_private_names() {
    let script = Script::new([split("k.cu").archs("80-real,86-real").compile_fatbin("k")]).with_headers(Headers::None);
    let private = read(&corpus("private.cu"));
    let build = script.write("k.cu", eight(private.split("void launch").next().unwrap(), "")).build(&[]);
    assert_eq!(ran(&build, "nvlink"), [80, 86]);
    assert_eq!(script.cuda.kernels(output(&build)), script.cuda.kernels(&plain(&script, &build)));
}

#[test]
fn warnings_come_once_and_errors_name_their_line() {
    let script = Script::new([split("k.cu").archs("80-real").compile_fatbin("k")]).with_headers(Headers::None);
    let build = script.write("k.cu", eight("", "int idle")).build(&[]);
    let report = build.report.concat();
    assert_eq!((runs(&build), report.matches("never referenced").count()), ([2, 2, 1], 1), "{report}");
    script.write("k.cu", eight("", "*p = missing")).invoke().exits(1).says("k.cu:6").never_says("split-");
    script.write("k.cu", eight("", "asm(\"wrong;\")")).invoke().exits(1).says("k.cu:6").never_says("split-");
}

#[test]
fn the_variable_overrides_the_script() {
    for (in_script, variable, wanted) in [(false, "", 1), (false, " ON", 2), (true, "off", 1)] {
        let spec = Spec::new().file("k.cu").archs("80").split_kernels(in_script);
        let script = Script::new([spec.compile_ptx("k")]).with_headers(Headers::None);
        let ran_script = script.write("k.cu", eight("", "")).invoke().env("CUDA_BUILD_SPLIT", variable).ok();
        ran_script.says("rerun-if-env-changed=CUDA_BUILD_SPLIT");
        assert_eq!(ran(&script.records()[0], "cicc").len(), wanted);
        if wanted == 2 {
            // What was split is never served to a build that did not ask.
            let build = script.build(&[("CUDA_BUILD_PATHS", "absolute")]);
            assert_eq!(read(output(&build)), read(&plain(&script, &build)));
            script.invoke().env("CUDA_BUILD_SPLIT", "16").exits(1).says("give `on` or `off`");
        }
    }
}
