//! Plain nvcc runs under strace, and the engine's record of the same call must cover all that it asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use cuda_build_engine::{Call, Engine, Inputs, Limits, Mode, Query, Request, Store, variables};
use cuda_build_toolkit::{Env, Toolkit};
use cuda_tests::{Cuda, Headers, Script, program};

use super::super::kernel;
use super::link;
use super::trace::{Access, Record, Trace};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What no record needs. Besides, a trace leaves out the scratch folder and nvcc's probe of the host compiler.
fn is_exempt(access: &Access, script: &Script) -> bool {
    let package = &script.root;
    let (path, program) = (access.path.to_str().unwrap(), access.program.as_str());
    let name = path.rsplit('/').next().unwrap();
    // The shell, and the shared libraries that are upgraded with the tools. libnvvm is a compiler in its own right.
    let is_library = (name.ends_with(".so") || name.contains(".so.")) && !path.ends_with("/nvvm/lib64/libnvvm.so");
    let is_loader = is_library || path.ends_with("/nvvm/lib64") || path == "/bin/sh";
    let is_hwcaps = ["glibc-hwcaps", "tls", "haswell", "xeon_phi", "avx512_1", "x86_64"].contains(&name)
        || path.contains("/glibc-hwcaps/");
    // The process's own state, the language of messages, the time zone and the allocator's settings.
    let is_machine = ["/proc/", "/sys/", "/dev/", "/usr/lib/locale/", "/etc/localtime", "/etc/malloc.conf"]
        .iter()
        .any(|start| path.starts_with(start));
    // The toolkit's layout, which changes only with its programs.
    let is_layout = program == "nvcc" && name == "targets";
    // Under LTO nvlink puts the source's time in the line table, and a cached result keeps the first such time.
    let is_time = program == "nvlink" && name.ends_with(".cu");
    // gcc's folders for the linker, which never runs.
    let is_for_linker = ["g++", "gcc"].contains(&program) && path.starts_with("/lib/");
    // clang's driver surveys the system for its distribution, gcc, CUDA and ROCm. Lookups of headers still count.
    let is_system =
        !access.path.starts_with(package.parent().unwrap()) || access.path.starts_with(package.join("root"));
    // The survey reads the toolkit's version from a header that no audited source includes.
    let is_version = access.path == script.cuda.root.join("include/cuda.h");
    let is_header = path.contains("/include/") && !name.ends_with("-gnu") && !path.ends_with("/c++/") && !is_version;
    let is_survey = program.starts_with("clang") && is_system && !is_header;
    is_loader || is_hwcaps || is_machine || is_layout || is_time || is_for_linker || is_survey
}

/// Variables that cannot change an output, by kind.
const HARMLESS_VARIABLES: [&str; 6] = [
    // Where programs and libraries are found. The programs that were found are in the record.
    "PATH LD_LIBRARY_PATH",
    // The engine sets `PWD` and `TMPDIR`, and the latter outranks the others.
    "PWD TMPDIR TMP TEMP",
    // Messages, logs and crash reports.
    "TERM NOCOLOR NO_COLOR GCC_EXTRA_DIAGNOSTIC_OUTPUT DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES AS_SECURE_LOG_FILE \
     CC_LOG_DIAGNOSTICS CC_PRINT_HEADERS CC_PRINT_OPTIONS CC_PRINT_PROC_STAT FORCE_CLANG_DIAGNOSTICS_CRASH \
     CC_PRINT_HEADERS_FORMAT CC_PRINT_INTERNAL_STAT DUMP_KNOBS_TO_FILE EDG_SUPPRESS_ASSERTION_LINE_NUMBER",
    // Threads, memory and the speed of hashing.
    "MAKEFLAGS LIBNVVM_DISABLE_CONCURRENT_API MALLOC_CONF OPENSSL_ia32cap GLIBCXX_TUNABLES",
    // Other languages.
    "OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH ROCM_PATH",
    // LLVM asks for these only to keep its linker from dropping code.
    "bar LLVM_IGNORED_ENV_VAR",
];

/// A package whose headers can be reached in many ways, and one call in it.
struct Audit {
    package: Script,
    arguments: Vec<String>,
    call: Call,
    variables: BTreeMap<String, OsString>,
}

impl Audit {
    /// The source is the last of `arguments`.
    fn new(headers: Headers, arguments: &str, variables: &[(&str, &str)]) -> Self {
        let package = Script::new([]);
        let body =
            "#include \"n.h\"\n#include <sub/m.h>\n#if __has_include(<no.h>) || __has_include(\"sub/no.h\")\n#endif\n";
        package.write("src/k.cu", format!("{body}{}", kernel("k", "N + M")));
        package.write("src/host.cpp", format!("#include <cstdint>\n{body}int f() {{ return N + M; }}"));
        package.write("src/host.c", format!("#include <stdint.h>\n{body}int f(void) {{ return N + M; }}"));
        package.write("trees/one/inc/n.h", "#define N 1").write("trees/one/inc/sub/m.h", "#include \"../../up.h\"");
        package.write("trees/one/up.h", "#define M 2").write("next/n.h", "#include_next <n.h>");
        package
            .write("empty/sub/other.h", "")
            .write("forced/first.h", "")
            .write("forced/macros.h", "#include <sub/other.h>");
        package.write("outer.txt", "-Iearly -optf options/inner.txt").write("options/inner.txt", "-Iempty -Inow/inc");
        package.write("outer.rsp", "-Iearly @options/inner.rsp").write("options/inner.rsp", "-Iempty -Inow/inc");
        package.write("root/usr/include/sub/m.h", "#define M 3").write("root/usr/include/n.h", "#define N 4");
        for (target, at) in
            [("trees/one", "now"), ("now/inc", "alias"), ("../src/k.cu", "empty/k.cu"), ("gone", "dangling")]
        {
            link(&package, target, at);
        }
        link(&package, package.path("alias/n.h"), "../linked/n.h");
        std::fs::create_dir(package.outside("scratch")).unwrap();

        let arguments = arguments.replace("$ROOT", package.root.to_str().unwrap());
        let arguments: Vec<String> = arguments.split_whitespace().map(String::from).collect();
        let call = Call::Compile { source: arguments.last().unwrap().into() };
        let clang = arguments.iter().any(|argument| argument == "-ccbin=clang++").then(|| program("clang++"));
        let path = clang.map_or(PATH.to_owned(), |clang| format!("{}:{PATH}", clang.parent().unwrap().display()));
        let own = [("PATH", path.as_str()), ("CUDA_BUILD_CACHE", "off")];
        let all = own.into_iter().chain(headers.variable()).chain(variables.iter().copied());
        Self { package, arguments, call, variables: all.map(|(name, value)| (name.into(), value.into())).collect() }
    }

    fn nvcc(&self) -> PathBuf {
        self.package.cuda.root.join("bin/nvcc")
    }

    fn record(&self, mode: Mode, output: &str) -> Inputs {
        let env: Env = self.variables.clone().into_iter().chain([("NVCC".into(), self.nvcc().into())]).collect();
        // What nvcc says of itself takes longer to ask than these calls do.
        let memo = Store::from_env(&[("CUDA_BUILD_CACHE", cuda_tests::lasting_dir("cache"))].into_iter().collect());
        let store = Store::from_env(&env).unwrap();
        let request = Request {
            naming: Default::default(),
            toolkit: Arc::new(Toolkit::find_in(&env, &memo.unwrap()).unwrap()),
            call: self.call.clone(),
            arguments: self.arguments.clone(),
            folder: self.package.root.clone(),
            env: Arc::new(env),
            mode,
            output: self.package.path(output),
            scratch: self.package.outside("work"),
            record: None,
            after: Vec::new(),
        };
        let inputs =
            Engine::new(store, Limits::jobs(2)).run(vec![request], Arc::new(|_, _| {})).remove(0).unwrap().inputs;
        assert_eq!(inputs.uncacheable, None, "{:?}", self.arguments);
        inputs
    }

    fn trace(&self) -> Trace {
        let (mut nvcc, scratch) = (Command::new(self.nvcc()), self.package.outside("scratch"));
        nvcc.args(&self.arguments).arg("-o").arg(scratch.join("output"));
        if let Call::Link { inputs } = &self.call {
            nvcc.args(inputs);
        }
        nvcc.envs(&self.variables).env("TMPDIR", &scratch).current_dir(&self.package.root);
        let mut trace = Trace::of(&nvcc, &scratch);
        trace.accesses.retain(|access| !access.path.starts_with(&scratch) && !is_exempt(access, &self.package));
        trace
    }

    #[track_caller]
    fn check(&self, modes: &[Mode]) {
        let trace = self.trace();
        for mode in modes {
            let inputs = self.record(mode.clone(), "../output.o");
            let record = Record::new(&inputs, &self.package.root, self.variables["PATH"].to_str().unwrap());
            let (paths, names) = (uncovered(&trace, &record), unkeyed(&trace, &inputs));
            assert!(paths.is_empty() && names.is_empty(), "{:?} {mode:?}: {paths:#?} {names:?}", self.arguments);
        }
    }
}

fn uncovered<'a>(trace: &'a Trace, record: &Record) -> Vec<&'a Access> {
    trace
        .accesses
        .iter()
        .filter(|access| (access.is_listing && access.path.exists()) || !record.covers(&access.path))
        .collect()
}

fn unkeyed<'a>(trace: &'a Trace, inputs: &Inputs) -> Vec<&'a String> {
    let known: BTreeSet<&str> = variables::all()
        .into_iter()
        .chain(HARMLESS_VARIABLES.iter().flat_map(|names| names.split_whitespace()))
        .collect();
    let is_asked = |name: &String| inputs.states.iter().any(|state| state.query == Query::Variable(name.clone()));
    trace.variables.iter().filter(|name| !known.contains(name.as_str()) && !is_asked(name)).collect()
}

/// Each has arguments and a variable that together lead to `n.h` and `sub/m.h`.
const WAYS: [(&str, Option<(&str, &str)>); 12] = [
    ("-Iearly -Idangling -Iempty -Inext -Inow/inc src/k.cu", None),
    ("-I$ROOT/alias/../inc -Ialias -Ia -Ib -Ic -Id -Ie -Iouter.txt $ROOT/empty/k.cu", None),
    ("-isystem ../linked -isystem $ROOT/now/inc -I.. -I. src/../src/k.cu", None),
    ("--options-file outer.txt -Xcompiler -MMD src/k.cu", None),
    ("-Xcompiler @outer.rsp src/k.cu", None),
    ("-Xcompiler -iquote,next,-iquote,early,-idirafter,alias src/k.cu", None),
    (r"-Xcompiler -Wp\,-Iempty\,-Ialias\,-include\,forced/first.h src/k.cu", None),
    ("-Iempty -Iforced -Ialias -include first.h -Xcompiler -imacros,macros.h src/k.cu", None),
    ("-Xcompiler --sysroot=root src/k.cu", None),
    ("-Xcompiler -iprefix,now/,-iwithprefix,inc,-Bempty/ src/k.cu", None),
    ("src/k.cu", Some(("CPATH", "early::empty:alias"))),
    ("-Inext src/k.cu", Some(("NVCC_APPEND_FLAGS", "-optf outer.txt"))),
];

fn audit_ways(compiler: &str) {
    for (arguments, variable) in WAYS {
        let arguments = format!("-ptx -lineinfo -ccbin={compiler} {arguments}");
        Audit::new(Headers::None, &arguments, variable.as_slice()).check(&[Mode::Steps]);
    }
}

#[test]
fn every_way_to_name_a_folder_is_covered_with_gcc() {
    audit_ways("g++");
}

#[test]
fn every_way_to_name_a_folder_is_covered_with_clang() {
    audit_ways("clang++");
}

#[test]
fn every_kind_of_output_is_covered() {
    let fatbin =
        "-fatbin -G -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=compute_90 -Ialias src/k.cu";
    Audit::new(Headers::None, fatbin, &[]).check(&[Mode::Steps, Mode::Whole]);
    for compiler in ["g++", "clang++"] {
        for source in ["src/host.cpp", "src/host.c"] {
            let arguments = format!("-c -g -ccbin={compiler} -Iearly -Ialias -include forced/first.h {source}");
            Audit::new(Headers::None, &arguments, &[]).check(&[Mode::Steps]);
        }
    }
}

fn audit_library(cuda: Cuda, flags: &str, headers: Headers, modes: &[Mode]) {
    let common = format!("-arch=sm_80 {flags} -Iearly -Ialias");
    let mut audit = Audit::new(headers, &format!("-dc -O3 -lineinfo {common} src/k.cu"), &[]);
    audit.package.cuda = cuda;
    audit.check(modes);
    std::fs::rename(audit.package.outside("output.o"), audit.package.path("k.o")).unwrap();
    audit.call = Call::Link { inputs: vec![audit.package.path("k.o")] };
    let libraries = audit.package.cuda.root.join("lib");
    audit.arguments =
        format!("-dlink {common} -Lempty -L{}", libraries.display()).split(' ').map(String::from).collect();
    audit.check(&[Mode::Steps]);
}

#[test]
fn a_library_and_its_device_link_are_covered() {
    audit_library(Cuda::standard(), "-ccbin=g++", Headers::All, &[Mode::Steps, Mode::Whole]);
    audit_library(Cuda::standard(), "-ccbin=clang++ -dlto", Headers::Few, &[Mode::Steps]);
}

#[test]
fn other_toolkits_are_covered() {
    let [old, _, new] = Cuda::generations();
    [old, new].into_iter().for_each(|cuda| audit_library(cuda, "-ccbin=g++", Headers::Few, &[Mode::Steps]));
}

#[test]
fn the_audit_misses_no_withheld_fact() {
    let audit = Audit::new(Headers::None, "-ptx --options-file outer.txt src/k.cu", &[]);
    let (mut trace, inputs) = (audit.trace(), audit.record(Mode::Steps, "../output.ptx"));
    for withheld in ["now", "options/inner.txt", "src/n.h", "empty/sub/m.h", "empty/no.h", "trees/one/up.h"] {
        let mut record = Record::new(&inputs, &audit.package.root, PATH);
        assert_eq!(uncovered(&trace, &record), [] as [&Access; 0]);
        record.answers.remove(&audit.package.path(withheld)).unwrap();
        let missed = uncovered(&trace, &record);
        assert!(
            missed.iter().any(|access| access.path.iter().any(|part| Path::new(withheld).ends_with(part))),
            "{withheld}"
        );
    }
    assert!(trace.variables.contains("CPATH") && trace.variables.contains("NVCC_APPEND_FLAGS"));
    trace.variables.insert("NEW_SETTING".to_owned());
    assert_eq!(unkeyed(&trace, &inputs), ["NEW_SETTING"]);
}
