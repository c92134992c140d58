//! Plans for a platform that the end-to-end tests cannot run on.

use super::*;
use crate::settings::{Build, FileOptions};
use cuda_build_toolkit::arch::{Arch, ListRequest, Support};

fn for_msvc(build: &Build, crt_static: bool) -> Result<Plan> {
    let windows = "x86_64-pc-windows-msvc";
    let support = Support { toolkit: "CUDA 13.2".into(), archs: &[Arch::new(90)], gpus: &Vec::new };
    let archs = ListRequest::new("90".parse()?, "a test").resolve(&support, 0)?;
    let context = Context {
        name: "k",
        product: Product::Library,
        settings: &build.0,
        debug_info: DebugInfo::Lines,
        splits_kernels: false,
        archs: &archs,
        package_name: "demo",
        package_dir: Path::new("/my crate"),
        root: None,
        out_dir: Path::new("/out"),
        platform: &Platform { target: windows.into(), host: windows.into(), crt_static },
        folders: &TargetFolders::default(),
        compiler: Compiler {
            is_13_or_later: true,
            has_option: &|_| true,
            host: Path::new(r"C:\Program Files\MSVC\cl.exe"),
            family: Family::Msvc,
            host_flags: &["-nologo", "-MD", "-Brepro"].map(String::from),
        },
        imported_includes: &[],
        variable_flags: &[],
        is_file: &|_| false,
    };
    let source =
        Source { path: "/my crate/k.cu".into(), language: Language::Cuda, options: FileOptions::default(), variant: 0 };
    plan(&context, &[(source, archs.clone())])
}

#[test]
fn msvc_gets_rusts_c_runtime_and_no_flag_of_gccs() {
    for (crt_static, runtime) in [(false, "/MD"), (true, "/MT")] {
        let plan = for_msvc(Build::new().rdc(true).openmp(true).host_flag("/DA=b c"), crt_static).unwrap();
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
    assert!(for_msvc(Build::new().define("A", "%PATH%"), false).unwrap_err().to_string().contains("character '%'"));
}
