//! `cargo cuda objdump --runs-on`

use std::fs;
use std::path::Path;

use cuda_tests::{Cuda, Run, clean_command, require_gpu};

use crate::device_code::{answer, compiled, field, nvcc, on_file, zoo};

/// The verdict for each of `gpus`, which may be followed by more arguments. Checks the exit code against them.
fn verdicts(file: &Path, gpus: &str) -> Vec<String> {
    let ran = on_file(&format!("objdump --message-format json --runs-on {gpus}"), file).run();
    let all_run = ran.messages("runs-on").iter().all(|message| message["runs"] == true);
    assert_eq!(ran.code, Some(i32::from(!all_run)), "{}", ran.all());
    field(&ran, "runs-on", "verdict")
}

#[test]
fn each_gpu_gets_machine_code_jit_or_nothing() {
    let file = zoo(&Cuda::standard());
    let expected = ["no-code", "machine-code", "jit", "machine-code", "machine-code", "jit"];
    assert_eq!(verdicts(&file, "7.5,8.6,8.7,9.0,10.3,12.0"), expected);
    on_file("objdump --runs-on 12.0", &file).ok().says("JIT from PTX (compute_80); needs driver 595 (CUDA 13.2)");
    assert_eq!(verdicts(&file, "9.0,12.0 --driver 580"), ["machine-code", "driver-too-old"]);
    let refused = on_file("objdump --runs-on 12.0 --driver 580", &file).exits(1);
    refused.says("module 1, zoo.cu, kernel").says("has compute_80, which is too new for the driver");
    assert_eq!(verdicts(&file, "9.0 --driver 12.9"), ["driver-too-old"]);
    assert_eq!(verdicts(&answer(&Cuda::standard(), "compute_80", false), "9.0"), ["jit"]);
    on_file("objdump --runs-on all", &file).exits(2).says("do not name a GPU");
}

#[test]
fn rdc_falls_back_on_the_ptx_of_its_parts() {
    let cuda = Cuda::standard();
    assert_eq!(verdicts(&answer(&cuda, "sm_80 compute_80", true), "7.5,8.6,9.0"), ["no-code", "machine-code", "jit"]);
    assert_eq!(verdicts(&answer(&cuda, "sm_80", true), "8.6,9.0"), ["machine-code", "no-code"]);
}

#[test]
fn one_part_without_ptx_or_a_link_for_another_gpu_is_not_covered() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    fs::copy(compiled(&cuda, &["twice.cu"], "sm_80", "-dc"), folder.path().join("b.o")).unwrap();
    for (first_part, link) in [("sm_80 compute_80", "sm_80"), ("sm_80", "sm_90")] {
        fs::copy(compiled(&cuda, &["answer.cu"], first_part, "-dc -DSPLIT"), folder.path().join("a.o")).unwrap();
        nvcc(&cuda, link, "a.o b.o -o program").current_dir(&folder).ok();
        assert_eq!(verdicts(&folder.path().join("program"), "9.0"), ["no-code"], "linked for {link}");
    }
}

/// On a GPU, a CUDA 13.0 driver linked such parts from 13.0, and not from 13.2.
#[test]
fn a_driver_links_parts_only_of_a_release_that_it_knows() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    for source in ["answer", "twice"] {
        let part = compiled(&cuda, &[&format!("{source}.cu")], "sm_80 sm_90", "-dc -DSPLIT");
        fs::copy(part, folder.path().join(source).with_extension("o")).unwrap();
    }
    nvcc(&cuda, "sm_80", "answer.o twice.o -o program").current_dir(&folder).ok();
    let program = folder.path().join("program");
    assert_eq!(verdicts(&program, "8.0,9.0 --driver 13.0"), ["machine-code", "driver-too-old"]);
    on_file("objdump --runs-on 9.0", &program).ok().says("JIT link of rdc parts (sm_90); needs driver 595");
}

#[test]
fn one_uncovered_module_is_enough_and_is_named() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    let hopper_only = compiled(&cuda, &["answer.cu"], "sm_90a", "-fatbin -lineinfo");
    let without_kernels = compiled(&cuda, &["twice.cu"], "sm_75", "-fatbin");
    let file = folder.path().join("three.fatbin");
    fs::write(&file, [zoo(&cuda), hopper_only, without_kernels].map(|path| fs::read(path).unwrap()).concat()).unwrap();

    let ran = on_file("objdump --runs-on 8.0,9.0", &file).exits(1);
    ran.says("no code in 1 of 2 modules").says("module 2, answer.cu, kernel answer, has sm_90a").never_says("zoo.cu");
    assert_eq!(verdicts(&file, "8.0 --except answer.cu"), ["machine-code"]);
    assert_eq!(verdicts(&file, "7.5 --except *"), ["no-code"]);
}

#[test]
fn a_module_counts_even_if_one_of_its_images_is_empty() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    let source = "#if __CUDA_ARCH__ >= 900\n__global__ void hopper(int *p) { *p = 1; }\n#endif\n";
    fs::write(folder.path().join("k.cu"), source).unwrap();
    nvcc(&cuda, "sm_80 sm_90", "-fatbin k.cu -o k.fatbin").current_dir(&folder).ok();
    let file = folder.path().join("k.fatbin");
    assert_eq!(verdicts(&file, "7.5,9.0"), ["no-code", "machine-code"]);
    on_file("prune --archs 80 -o pruned", &file).current_dir(&folder).ok();
}

#[test]
#[cfg_attr(gpu, ignore = "needs a machine without a GPU")]
fn native_without_a_gpu_is_an_error() {
    on_file("objdump --runs-on native", &zoo(&Cuda::standard())).exits(3).says("no GPU");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_native_predicts_what_it_does() {
    let (cuda, gpu) = (Cuda::standard(), require_gpu().to_string());
    for (images, rdc) in
        [&gpu, "sm_75", "sm_75 compute_75"].into_iter().flat_map(|images| [(images, false), (images, true)])
    {
        let program = answer(&cuda, images, rdc);
        let predicted = on_file("objdump --runs-on native", &program).run();
        assert_eq!(predicted.code, clean_command(&program).run().code, "{images}, rdc {rdc}: {}", predicted.all());
    }
}

#[test]
fn kernels_that_were_compiled_out_of_the_loaded_image_are_named() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    let source = "__global__ void always() {}\n#if __CUDA_ARCH__ >= 800\n__global__ void ampere() {}\n#endif\n";
    fs::write(folder.path().join("k.cu"), source).unwrap();
    let mut compile = nvcc(&cuda, "sm_75 sm_80 compute_75", "-fatbin k.cu");
    compile.envs(cuda_tests::Headers::None.variable()).current_dir(&folder).ok();

    let file = folder.path().join("k.fatbin");
    assert_eq!(verdicts(&file, "7.5,8.6,9.0"), ["missing-kernels", "machine-code", "missing-kernels"]);
    assert_eq!(verdicts(&file, "7.5,9.0 --except ampere"), ["machine-code", "jit"]);
    let ran = on_file("objdump --runs-on 9.0", &file).exits(1);
    ran.says("lacks 1 kernel")
        .says("kernel ampere is not in compute_75 of module 1, only in sm_80")
        .never_says("always");
    let messages = on_file("objdump --runs-on 7.5 --message-format json", &file).exits(1).messages("runs-on");
    assert_eq!(messages[0]["missing_kernels"][0]["symbol"], "_Z6amperev");
}
