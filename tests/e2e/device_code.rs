//! Files with device code, made by plain nvcc, for the tests of the verbs that read and prune them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_tests::{Cuda, Headers, Ran, Run, lasting_dir, lock, repository};

/// Machine code of each suffix, and PTX.
pub const MIXED: &str = "sm_80 compute_80 sm_90a sm_100f";

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/device").join(name)
}

/// What nvcc makes of `sources` for `images` such as "sm_80 compute_80", with what it said beside it in `log`.
/// Tests share the result, so they must not change it.
pub fn compiled(cuda: &Cuda, sources: &[&str], images: &str, flags: &str) -> PathBuf {
    let mut key = DefaultHasher::new();
    let texts: Vec<_> = sources.iter().map(|source| std::fs::read(fixture(source)).unwrap()).collect();
    (&cuda.root, texts, images, flags, Headers::Few.variable()).hash(&mut key);
    let folder = lasting_dir(&format!("device-code/{:016x}", key.finish()));
    let _lock = lock(&folder.join("lock"));
    let (output, log) = (folder.join("output"), folder.join("log"));
    if !log.exists() {
        let mut nvcc = nvcc(cuda, images, flags);
        let said = nvcc.args(sources.iter().map(|source| fixture(source))).arg("-o").arg(&output).ok().all();
        std::fs::write(log, said).unwrap();
    }
    output
}

/// nvcc for `images`, with [`Headers::Few`].
pub fn nvcc(cuda: &Cuda, images: &str, flags: &str) -> Command {
    let gencode = |image: &str| format!("-gencode=arch=compute_{},code={image}", image.split_once('_').unwrap().1);
    let mut nvcc = cuda.tool("nvcc");
    nvcc.args(images.split_whitespace().map(gencode)).args(flags.split_whitespace());
    nvcc.arg("-L").arg(cuda.root.join("lib")).envs(Headers::Few.variable());
    nvcc
}

/// zoo.cu as a fatbin of [`MIXED`] with line info, stored as the toolkit does by default.
pub fn zoo(cuda: &Cuda) -> PathBuf {
    compiled(cuda, &["zoo.cu"], MIXED, "-fatbin -lineinfo -Xptxas=-v")
}

/// answer.cu as a program, whole or with rdc.
pub fn answer(cuda: &Cuda, images: &str, rdc: bool) -> PathBuf {
    match rdc {
        true => compiled(cuda, &["answer.cu", "twice.cu"], images, "-rdc=true -DSPLIT -lineinfo"),
        false => compiled(cuda, &["answer.cu"], images, "-lineinfo"),
    }
}

/// `cargo cuda` with `arguments` and `--file`, and with the standard toolkit.
pub fn on_file(arguments: &str, file: &Path) -> Command {
    let mut command = Cuda::standard().cargo_cuda();
    command.args(arguments.split_whitespace()).arg("--file").arg(file);
    command
}

/// One text field of each JSON message with this reason.
pub fn field(ran: &Ran, reason: &str, name: &str) -> Vec<String> {
    ran.messages(reason).iter().map(|message| message[name].as_str().unwrap().to_owned()).collect()
}

/// The images that objdump lists, sorted.
pub fn listed(file: &Path) -> Vec<String> {
    let mut images = field(&on_file("objdump --message-format json", file).ok(), "image", "arch");
    images.sort();
    images
}
