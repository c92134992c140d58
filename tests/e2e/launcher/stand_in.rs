//! To its caller, the stand-in is nvcc.

use std::collections::BTreeMap;
use std::fs;

use cuda_tests::{Cuda, Headers, Project, Run};

use super::{foreign, in_shell, kernel};

/// What a call printed and how it ended, and each file that it left in `out`.
fn observe(project: &Project, mut command: std::process::Command) -> (String, BTreeMap<String, String>) {
    let _ = fs::remove_dir_all(project.path("out"));
    fs::create_dir(project.path("out")).unwrap();
    let ran = command.env("CUDA_BUILD_DEBUG", "none").run();
    let describe = |entry: fs::DirEntry| {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        let content = match path.extension().unwrap().to_str().unwrap() {
            "d" | "ptx" => fs::read_to_string(&path).unwrap(),
            "o" | "cubin" | "fatbin" => project.cuda.code_words(&path),
            _ => String::new(),
        };
        (name, content)
    };
    (format!("{ran:?}"), fs::read_dir(project.path("out")).unwrap().flatten().map(describe).collect())
}

#[test]
fn files_depfiles_messages_and_exit_codes_are_nvccs_also_from_the_cache() {
    let project = foreign("").with_headers(Headers::Few);
    let source =
        "#include <a.h>\n#if __CUDA_ARCH__ == 900\n#include <b.h>\n#endif\n__global__ void w() { int unused; }\n";
    project.write("k.cu", source.to_owned() + &kernel("k", "1")).write("bad.cu", kernel("bad", "missing"));
    project
        .write("my include/a.h", "#include <stdint.h>\n")
        .write("my include/b.h", "")
        .write("j.cu", kernel("j", "2"));
    project.write("paths.rsp", "-I\"my include\"");
    let two = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    for (line, has) in [
        (&*format!("-c {two} --options-file paths.rsp -MD -MP -MF out/k.d k.cu -o out/k.o"), "my\\\\ include/b.h"),
        ("-ptx '-Imy include' -MMD -MT goal -MF out/k.d k.cu -o out/k.ptx", "never referenced"),
        ("-cubin -arch=sm_80 -odir out j.cu '-Imy include' k.cu", "j.cubin"),
        ("-c j.cu -g -Xcompiler -gsplit-dwarf -o out/j.o", "j.dwo"),
        ("-ptx bad.cu -o out/bad.ptx", "is undefined"),
        ("-ptx j.cu -o nowhere/j.ptx", "No such file"),
        ("-ptx j.cu --no-such-option", "Unknown option"),
        ("--list-gpu-code", "sm_90"),
    ] {
        let mut real = project.command("sh");
        real.arg("-c").arg(format!("{}/bin/nvcc {line}", project.cuda.root.display()));
        let expected = observe(&project, real);
        assert!(format!("{expected:?}").contains(has), "{line}: {expected:?}");
        for _ in ["cold", "cached"] {
            assert_eq!(observe(&project, in_shell(&project, "", &format!("nvcc {line}"))), expected, "{line}");
        }
    }
}

#[test]
fn an_output_that_has_not_changed_still_gets_a_new_time() {
    let line = "nvcc -ptx k.cu && touch -d '1 hour ago' k.ptx && touch -d '1 minute ago' mark && nvcc -ptx k.cu";
    in_shell(&foreign(""), "", &format!("{line} && test k.ptx -nt mark")).ok();
}

#[test]
fn cmake_outside_cargo_finds_the_wheels_and_follows_the_list() {
    let mut project = foreign("").with_headers(Headers::Few).with_programs(&["cmake", "make"]);
    project.cuda = Cuda::wheels("13.2", &[]);
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(k CUDA)\nfind_package(CUDAToolkit REQUIRED)\n\
                 add_library(k SHARED k.cu)\ntarget_link_libraries(k CUDA::cudart)\n";
    in_shell(project.write("CMakeLists.txt", lists), "--archs 86-real", "cmake -B b && cmake --build b").ok();
    assert_eq!(project.cuda.images(&project.path("b/libk.so")), ["sm_86"]);
}

#[test]
fn every_layout_looks_like_nvidias_installer() {
    for cuda in [Cuda::conda("13.2", &[]), Cuda::wheels("13.2", &[])] {
        let mut project = foreign("");
        project.cuda = cuda;
        project.write("v.c", "#include <cuda_runtime_api.h>\nint main() { int v; return cudaRuntimeGetVersion(&v); }");
        let line = r#"root=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")") && test "$root" -ef "$CUDA_HOME" &&
                      test ! -e "$root/lib64/libstdc++.so" && cc v.c -I"$root/include" -lcudart && ./a.out"#;
        in_shell(&project, "", line).ok();
    }
}
