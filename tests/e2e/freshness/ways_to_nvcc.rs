//! Wrappers, caches and settings that stand between a script and the compilers.

use cuda_tests::{Cuda, Headers, Run, Sccache, Spec, shell_script};

use super::{by_hand, gives, with_cuda_build, with_helper};
use crate::launcher::{EMBEDS_PTX, foreign, in_shell};

#[test]
fn a_wrapper_that_reads_a_file_is_not_cached_whole() {
    let projects =
        [with_cuda_build(Spec::new().archs("80")), by_hand(&EMBEDS_PTX.replace("-Iinclude", "-ccbin=../bin/g++"))];
    for project in projects {
        let inner =
            shell_script(&project.outside("inner"), &format!("exec g++ $(cat {:?}) \"$@\"", project.outside("flags")));
        let outer = shell_script(&project.outside("bin/g++"), &format!("exec {inner:?} \"$@\""));
        project.write("v.h", "#define V N").write("kernels/v.h", "#define V N");
        for value in ["1001", "1002"] {
            project.write("../flags", format!("-DN={value}"));
            project.cargo_cuda("run").env("CXX", &outer).ok().says(&format!(" {value};"));
        }
    }
}

#[test]
fn two_relocatable_copies_of_a_file_get_module_names_of_their_own() {
    let mut project = foreign("").with_headers(Headers::Few);
    project.write(
        "k.cu",
        "static __global__ void k(int* out) { *out = 1; }\nstatic void* kept __attribute__((used)) = (void*)k;",
    );
    for cuda in [Cuda::conda("12.9", &[]), Cuda::standard()] {
        project.cuda = cuda;
        in_shell(
            &project,
            "--archs 80",
            "nvcc -dc k.cu -o a.o && nvcc -dc k.cu -o b.o && nvcc -dlink a.o b.o -o link.o",
        )
        .ok();
    }
}

#[test]
fn sccache_before_cc_hides_no_call() {
    let script = r#"cc::Build::new().cuda(true).cudart("none").debug(false).file("k.cu").compile("k")"#;
    let project = with_helper(by_hand("").with_headers(Headers::Few), "cc", r#"cc = "1""#, script);
    let sccache = Sccache::start(project.write("src/main.rs", "fn main() {}"));
    for value in [0x1001, 0x1002] {
        let mut build = project
            .write("v.h", format!("#define V {value}"))
            .cargo_cuda("build --archs 86-real --message-format=json");
        let ran = build.env("RUSTC_WRAPPER", &sccache.program).envs(sccache.variables.iter().cloned()).ok();
        let library = ran.messages("build")[0]["files"][0].as_str().unwrap().to_owned();
        assert_eq!(project.cuda.images(library.as_ref()), ["sm_86"]);
        assert!(project.cuda.code_words(library.as_ref()).contains(&format!("{value:#010x}")));
    }
}

#[test]
fn a_forced_toolkit_in_cargos_configuration_hides_no_call() {
    let project = by_hand(
        r#"let out = std::env::var("OUT_DIR").unwrap() + "/k.ptx";
           let nvcc = std::env::var("CUDA_HOME").unwrap() + "/bin/nvcc";
           assert!(std::process::Command::new(nvcc).args(["-ptx", "k.cu", "-o", &out]).status().unwrap().success())"#,
    );
    project
        .write(".cargo/config.toml", format!("[env]\nCUDA_HOME = {{ value = {:?}, force = true }}", project.cuda.root));
    gives(&project, "--archs 86", 1001).says(".target sm_86");
    gives(project.write("v.h", "#define V 1002"), "--archs 86", 1002);
    project.cargo_cuda("env --archs 86").exits(2).says("[env] forces CUDA_HOME");
}

#[test]
fn a_script_with_a_fixed_path_to_nvcc_follows_the_packages_headers() {
    let project = by_hand(&format!(
        r#"let out = std::env::var("OUT_DIR").unwrap() + "/k.ptx";
           std::process::Command::new({:?}).args(["-ptx", "k.cu", "-o", &out]).status().unwrap()"#,
        Cuda::standard().root.join("bin/nvcc")
    ));
    gives(&project, "", 1001);
    gives(project.write("v.h", "#define V 1002"), "", 1002);
}
