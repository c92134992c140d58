//! Toolkits behind a cache, spread over several folders, or old. The layouts are made of a real toolkit's files.

use std::os::unix::fs::symlink;

use cuda_tests::{Cuda, Headers, Run, Script, Spec, conda_package, shell_script};

use super::{ONE, kernel, path_with, script, value};

#[test]
fn a_link_to_ccache_leads_to_the_toolkit_behind_it() {
    let script = script(Spec::new().dir("cuda").compile_ptx("k"), Headers::None, "1");
    let (ccache, links) = (conda_package("ccache", &["ccache"]).join("bin/ccache"), script.outside("ccache"));
    std::fs::create_dir(&links).unwrap();
    symlink(&ccache, links.join("nvcc")).unwrap();
    let (_, behind) = path_with(&script.cuda.root.join("bin"));
    let path = format!("{}:{behind}", links.display());
    for nvcc in ["", "nvcc", &format!("{} nvcc", ccache.display())] {
        let build = script.build(&[ONE[0], ("CUDA_PATH", ""), ("PATH", &path), ("NVCC", nvcc)]);
        assert_eq!(build.toolkit.unwrap().nvcc, script.cuda.root.join("bin/nvcc"), "NVCC={nvcc}");
        assert_eq!(build.sources[0].not_cached, None);
    }
}

/// Shell functions that lay out parts of the wheels' toolkit, `$W`. A library of one function stands in for cuBLAS.
const PARTS: &str = r#"set -e; W=$1; mkdir -p "$2"; cd "$2"
    compiler() { mkdir -p $1/bin; cp -p "$W/bin/nvcc" $1/bin; ln -s "$W/bin/crt" $1/bin
        printf 'CICC_PATH = %s\nNVVMIR_LIBRARY_DIR = %s\nPATH += $(_HERE_):\n' "$W/nvvm/bin" "$W/nvvm/libdevice" > $1/bin/nvcc.profile; }
    programs() { mkdir -p $1; for name in ptxas cudafe++ fatbinary nvlink cuobjdump; do ln -s "$W/bin/$name" $1; done; }
    runtime() { mkdir -p $1 $2; ln -s "$W"/include/* $1; ln -s "$W/lib/libcudart_static.a" $2; }
    cublas() { mkdir -p $1 $2; echo 'extern "C" int blas();' > $1/stand_in_blas.h
        echo 'int blas() { return 5; }' | gcc -xc -c - -o blas.o; ar rc $2/libcublas.a blas.o; }
"#;

fn laid_out(commands: &str) -> (Script, String) {
    let script = script(Spec::new().dir("cuda").link("cublas").compile("k"), Headers::Few, "1");
    let call = "#include <stand_in_blas.h>\nextern \"C\" int value() { return blas(); }";
    script.write("cuda/k.cu", kernel("k", "1") + call);
    let (wheels, root) = (Cuda::wheels("13.2", &[]), script.outside("machine"));
    script.command("sh").args(["-c", &format!("{PARTS}{commands}"), "sh"]).arg(wheels.root).arg(&root).ok();
    (script, root.display().to_string())
}

#[test]
fn the_hpc_sdk_has_its_libraries_beside_the_toolkit() {
    let (script, sdk) = laid_out(
        r#"compiler cuda/13.2; programs cuda/13.2/bin; runtime cuda/13.2/include cuda/13.2/lib64
        echo 'INCLUDES += "-I$(_HERE_)/../include"' >> cuda/13.2/bin/nvcc.profile; ln -s 13.2/bin cuda/bin
        cublas math_libs/13.2/include math_libs/13.2/lib64; mkdir -p math_libs/12.9/lib64"#,
    );
    let wrapper =
        shell_script(format!("{sdk}/compilers/bin/nvcc").as_ref(), &format!("exec {sdk}/cuda/13.2/bin/nvcc \"$@\""));
    assert_eq!(value(&script, &script.invoke().envs(ONE).env("CUDA_PATH", format!("{sdk}/cuda")).ok()), "5");
    let built = script.invoke().envs(ONE).env("NVCC", wrapper).ok();
    built.says("math_libs/13.2/lib64\n").says("rerun-if-env-changed=NVHPC_CUDA_HOME");
}

#[test]
fn nix_names_each_package_in_its_variables() {
    let (script, store) = laid_out(
        "compiler nvcc; programs nvcc/bin; runtime cudart/include cudart/lib; cublas blas/include blas/lib; mkdir zlib",
    );
    // Nix's compiler is such a script.
    let compiler = shell_script(format!("{store}/bin/g++").as_ref(), "exec g++ $NIX_CFLAGS_COMPILE \"$@\"");
    let mut build = script.invoke();
    build.envs(ONE).env("CUDA_PATH", format!("{store}/nvcc")).env("CXX", compiler);
    build.env("NIX_CFLAGS_COMPILE", format!("-isystem {store}/cudart/include -isystem {store}/blas/include"));
    build.env("NIX_LDFLAGS", format!("-L{store}/zlib -L{store}/cudart/lib -L{store}/blas/lib"));
    assert_eq!(value(&script, build.ok().never_says("/zlib\n")), "5");
}

#[test]
fn debian_has_all_but_nvcc_with_the_systems_files() {
    let (script, usr) = laid_out(
        r#"compiler lib/nvidia-cuda-toolkit; programs bin; runtime include lib/multiarch; cublas include lib/multiarch
        echo "LIBRARIES =+ -L$PWD/lib/multiarch/stubs -L$PWD/lib/multiarch" >> lib/nvidia-cuda-toolkit/bin/nvcc.profile
        mkdir -p lib/cuda/bin"#,
    );
    shell_script(format!("{usr}/bin/nvcc").as_ref(), &format!("exec {usr}/lib/nvidia-cuda-toolkit/bin/nvcc \"$@\""));
    let variables = [path_with(format!("{usr}/bin").as_ref()), ("CUDA_PATH", format!("{usr}/lib/cuda"))];
    assert_eq!(value(&script, &script.invoke().envs(ONE).envs(variables.clone()).ok()), "5");
    script.cargo_cuda("doctor --no-build").envs(variables).ok().says("accepts up to");
}

#[test]
fn a_toolkit_that_is_too_old_gets_one_line() {
    let script = script(Spec::new().dir("cuda").compile("k"), Headers::None, "1");
    let real = script.cuda.root.join("bin/nvcc");
    let body = format!("[ \"$1\" = --version ] && echo 'release 11.5, V11.5.119' && exit\nexec {real:?} \"$@\"");
    let nvcc = shell_script(&script.outside("old/nvcc"), &body);
    let failed = script.invoke().env("NVCC", &nvcc).exits(1);
    assert_eq!(failed.says("CUDA 11.5 is too old").says("11.8 or later").stderr.lines().count(), 1);
    script.cargo_cuda("doctor").env("NVCC", &nvcc).exits(3).says("CUDA 11.5 is too old");
}

#[test]
fn cuda_12_0_builds_a_program() {
    let mut script = script(Spec::new().dir("cuda").rdc(true).compile("k"), Headers::All, "1");
    let packages = ["cuda-version=12.0", "cuda-nvcc-tools", "cuda-nvcc-impl", "cuda-cudart-static", "cuda-cudart-dev"];
    script.cuda = Cuda { root: conda_package("cuda-12.0", &packages) };
    script.write("cuda/k.cu", kernel("k", "1") + "extern \"C\" int value() { return CUDART_VERSION; }");
    assert_eq!(value(&script, &script.invoke().envs(ONE).ok()), "12000");
    assert!(script.records()[0].kernels[0].registers > 0);
}
