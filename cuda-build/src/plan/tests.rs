//! The arguments and outputs that settings lead to, also on a platform that the end-to-end tests cannot run on.

use cuda_build_toolkit::arch::{Arch, ListRequest, Support};

use super::*;
use crate::settings::Build;

/// A build's surroundings.
struct Case {
    product: Product,
    archs: &'static str,
    sources: &'static [&'static str],
    debug_info: DebugInfo,
    package_dir: &'static str,
    family: Family,
    crt_static: bool,
    host_flags: &'static [&'static str],
    variable_flags: &'static [&'static str],
}

const LINUX: Case = Case {
    product: Product::Library,
    archs: "90-real",
    sources: &["k.cu"],
    debug_info: DebugInfo::Lines,
    package_dir: "/my crate",
    family: Family::Gnu,
    crt_static: false,
    host_flags: &[],
    variable_flags: &[],
};

impl Case {
    fn plan(&self, build: &Build) -> Result<Plan> {
        let (triple, host) = match self.family {
            Family::Msvc => ("x86_64-pc-windows-msvc", r"C:\Program Files\MSVC\cl.exe"),
            _ => ("x86_64-unknown-linux-gnu", "/bin/c++"),
        };
        let support = Support { toolkit: "CUDA 13.2".into(), archs: &[80, 90].map(Arch::new), gpus: &Vec::new };
        let archs = ListRequest::new(self.archs.parse()?, "a test").resolve(&support, 0)?;
        let strings = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
        let package_dir = Path::new(self.package_dir);
        let context = Context {
            name: "k",
            product: self.product,
            settings: &build.0,
            debug_info: self.debug_info,
            archs: &archs,
            package_name: "demo",
            package_version: "0.1.0",
            is_shipped: false,
            package_dir,
            root: Some(package_dir),
            out_dir: Path::new("/out"),
            platform: &Platform { target: triple.into(), host: triple.into(), crt_static: self.crt_static },
            folders: &TargetFolders::default(),
            compiler: Compiler {
                is_13_or_later: true,
                has_option: &|_| true,
                host: Path::new(host),
                family: self.family,
                host_flags: &strings(self.host_flags),
            },
            imported_includes: &[],
            variable_flags: &strings(self.variable_flags),
            is_file: &|_| false,
        };
        let source = |name: &&str| {
            let language = if name.ends_with(".cpp") { Language::Cxx } else { Language::Cuda };
            let source = Source::new(package_dir.join(name), language);
            (source, archs.clone())
        };
        plan(&context, &Vec::from_iter(self.sources.iter().map(source)))
    }

    /// The first source's arguments that start with one of `prefixes`.
    fn arguments(&self, build: &Build, prefixes: &[&str]) -> Vec<String> {
        starting(&self.plan(build).unwrap().units[0].arguments, prefixes)
    }

    #[track_caller]
    fn refuses(&self, build: &Build, reason: &str) {
        let error = self.plan(build).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

fn starting(arguments: &[String], prefixes: &[&str]) -> Vec<String> {
    arguments.iter().filter(|argument| prefixes.iter().any(|prefix| argument.starts_with(prefix))).cloned().collect()
}

#[test]
fn each_image_has_its_own_gencode() {
    assert_eq!(
        Case { archs: "80-real,90+PTX", ..LINUX }.arguments(&Build::new(), &["-gencode", "-arch"]),
        [
            "-gencode=arch=compute_80,code=sm_80",
            "-gencode=arch=compute_90,code=sm_90",
            "-gencode=arch=compute_90,code=compute_90"
        ]
    );
}

#[test]
fn debug_information_and_optimisation_go_together() {
    let flags = |debug_info, build: &Build| {
        Case { debug_info, ..LINUX }.arguments(build, &["-lineinfo", "-G", "-O", "-Xptxas=-O", "-Xcompiler=-g"])
    };
    assert_eq!(flags(DebugInfo::None, &Build::new()), ["-O3"]);
    assert_eq!(flags(DebugInfo::Lines, &Build::new()), ["-lineinfo", "-O3", "-Xcompiler=-g1"]);
    assert_eq!(flags(DebugInfo::Full, &Build::new()), ["-G", "-O0", "-Xcompiler=-g"]);
    assert_eq!(flags(DebugInfo::None, Build::new().opt_level(1)), ["-Xptxas=-O1", "-O1"]);
    assert_eq!(flags(DebugInfo::Lines, Build::new().flag("-G").flag("-O2")), ["-Xcompiler=-g1", "-G", "-O2"]);
}

#[test]
fn the_standard_comes_from_the_script_or_else_from_the_host_flags() {
    let standard =
        |build: &Build| Case { host_flags: &["-std=gnu++20"], ..LINUX }.arguments(build, &["-std", "-Xcompiler=-std"]);
    assert_eq!(standard(&Build::new()), ["-std=c++20"]);
    assert_eq!(standard(Build::new().std("c++17")), ["-std=c++17"]);
    assert_eq!(standard(Build::new().flag("-std=c++14")), ["-std=c++14"]);
}

#[test]
fn host_flags_change_only_where_they_cannot_work() {
    let case = |sources| Case {
        host_flags: &["-flto=auto", "-pedantic", "-Wundef", "-Werror"],
        debug_info: DebugInfo::None,
        sources,
        ..LINUX
    };
    let host = |case: Case| case.arguments(&Build::new(), &["-Xcompiler"]).join(" ").replace("-Xcompiler=", "");
    assert_eq!(host(case(&["k.cu"])), "-Wundef -Werror -Wno-error=undef");
    assert_eq!(host(case(&["k.cpp"])), "-pedantic -Wundef -Werror");
}

#[test]
fn macros_and_folders_are_quoted_for_nvcc_but_not_for_editors() {
    let unit = LINUX.plan(Build::new().include("a/../inc").define("TEXT", "\"a,b\"")).unwrap().units.remove(0);
    assert_eq!(starting(&unit.arguments, &["-I", "-D"]), ["-I/my crate/inc", r#"-DTEXT=\"a\,b\""#]);
    assert_eq!(unit.preprocessor, ["-I/my crate/inc", r#"-DTEXT="a,b""#]);
}

#[test]
fn names_differ_between_sources_and_not_between_checkouts() {
    let names = |package_dir| {
        let plan = Case { package_dir, sources: &["a/k.cu", "b/k.cu"], ..LINUX }.plan(&Build::new()).unwrap();
        Vec::from_iter(plan.units.into_iter().map(|unit| (unit.output, starting(&unit.arguments, &["--frandom-seed"]))))
    };
    let first = names("/first");
    assert!(first[0].0 != first[1].0 && first[0].1 != first[1].1, "{first:?}");
    assert_eq!(first, names("/second"));
}

#[test]
fn the_device_link_takes_relocatable_cuda_sources_alone() {
    let case = Case { sources: &["k.cu", "host.cpp"], archs: "90+PTX", ..LINUX };
    assert!(case.plan(&Build::new()).unwrap().device_link.is_none());
    let plan = case.plan(Build::new().lto(true)).unwrap();
    assert_eq!([plan.units[0].relocatable, plan.units[1].relocatable], [true, false]);
    assert_eq!(
        starting(&plan.units[0].arguments, &["-gencode", "-rdc"]),
        ["-gencode=arch=compute_90,code=lto_90", "-gencode=arch=compute_90,code=compute_90", "-rdc=true"]
    );
    let link = starting(&plan.device_link.unwrap().arguments, &["-dl", "-gencode"]);
    assert_eq!(link, ["-dlink", "-dlto", "-gencode=arch=compute_90,code=sm_90"]);
}

#[test]
fn fatbins_are_one_for_each_source_unless_they_are_linked() {
    let case = Case { product: Product::Fatbin, sources: &["add.cu", "mul.cu"], ..LINUX };
    let modules =
        |plan: &Plan| Vec::from_iter(plan.modules.iter().map(|it| format!("{} {}", it.item, it.path.display())));
    let apart = case.plan(&Build::new()).unwrap();
    assert_eq!(modules(&apart), ["ADD /out/k/add.fatbin", "MUL /out/k/mul.fatbin"]);
    assert_eq!(apart.units[1].output, apart.modules[1].path);
    let linked = case.plan(Build::new().rdc(true)).unwrap();
    assert_eq!(modules(&linked), ["K /out/k/k.fatbin"]);
    assert_eq!(linked.device_link.unwrap().output, linked.modules[0].path);
}

#[test]
fn what_cannot_be_built_is_refused() {
    LINUX.refuses(Build::new().flag("-arch=sm_80"), "use archs(…)");
    LINUX.refuses(Build::new().rdc(true).flag("-lmine"), "a library that is not tracked");
    LINUX.refuses(Build::new().opt_level(4), "is not a level");
    LINUX.refuses(Build::new().define("A=1", None), "not the name of a macro");
    Case { variable_flags: &["-rdc=true"], ..LINUX }.refuses(&Build::new(), "use rdc(true)");
    Case { sources: &["a,b.cu"], ..LINUX }.refuses(&Build::new(), "character ','");
    Case { product: Product::Ptx, sources: &["k.cpp"], ..LINUX }.refuses(&Build::new(), "is host code");
    Case { archs: "90-virtual", ..LINUX }.refuses(Build::new().lto(true), "needs an architecture with machine code");
    Case { product: Product::Fatbin, archs: "90-virtual", ..LINUX }.refuses(Build::new().rdc(true), "holds no PTX");
}

#[test]
fn msvc_gets_rusts_c_runtime_and_no_flag_of_gccs() {
    let msvc =
        |crt_static| Case { family: Family::Msvc, host_flags: &["-nologo", "-MD", "-Brepro"], crt_static, ..LINUX };
    for (crt_static, runtime) in [(false, "/MD"), (true, "/MT")] {
        let plan = msvc(crt_static).plan(Build::new().rdc(true).openmp(true).host_flag("/DA=b c")).unwrap();
        for arguments in [&plan.units[0].arguments, &plan.device_link.as_ref().unwrap().arguments] {
            let host: Vec<_> = arguments.iter().filter_map(|argument| argument.strip_prefix("-Xcompiler=")).collect();
            assert_eq!(
                host,
                ["/Zc:preprocessor", "/EHsc", runtime, "/openmp", "/Z7", "-nologo", "-Brepro", r#"\"/DA=b c\""#]
            );
            assert!(arguments.contains(&"-ccbin=C:/Program Files/MSVC/cl.exe".to_owned()));
        }
        assert_eq!(plan.units[0].output.extension().unwrap(), "obj");
    }
    msvc(false).refuses(Build::new().define("A", "%PATH%"), "character '%'");
}
