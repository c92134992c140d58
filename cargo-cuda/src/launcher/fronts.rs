//! The other programs that the launcher stands in front of, under their own names.
//!
//! A compiler cache would run nvcc's steps itself, or answer from its store, and the launcher would see no call. And a
//! script that asks for this machine's GPUs chooses its flags and macros by the answer, so it must hear the list.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::{Arch, ArchList};
use cuda_build_engine::Store;
use cuda_build_formats::flags;
use cuda_build_toolkit::{CACHES, Env, REAL_NVCC, Toolkit};

use super::record;
use super::switch::Switch;
use crate::failure::{Failure, Result};
use crate::process;

pub const SMI: &str = "nvidia-smi";
pub const DEVICE_QUERY: &str = "__nvcc_device_query";
/// Names the compiler cache that `RUSTC_WRAPPER` named, which need not be on `PATH`.
pub const CACHE_VARIABLE: &str = "CARGO_CUDA_RUSTC_WRAPPER";

/// What a shell exits with for a program that is not there.
const NOT_FOUND: u8 = 127;

/// Whether `program` is the launcher, under any name.
pub fn is_launcher(program: &Path) -> bool {
    program.canonicalize().is_ok_and(|real| real.with_file_name(REAL_NVCC).is_symlink())
}

/// The program of this name that a front hides.
pub fn behind(name: &str, env: &Env) -> Option<PathBuf> {
    let named = env.path(CACHE_VARIABLE).filter(|path| path.ends_with(name));
    named.or_else(|| which::which_in_global(name, env.os("PATH")).ok()?.find(|path| !is_launcher(path)))
}

/// `None` if this process was not `called` as one of them. `nvcc` is the real compiler.
pub fn serve(called: &Path, nvcc: &Path, arguments: &[OsString]) -> Option<Result<u8>> {
    let (name, env) = (called.file_name()?.to_str()?, Env::current());
    let real = match name {
        DEVICE_QUERY => Some(nvcc.with_file_name(name)),
        _ if name == SMI || CACHES.contains(&name) => behind(name, &env),
        _ => return None,
    };
    let ask_real = |flags: [String; 2]| {
        Some(process::stdout_of(Command::new(real.as_ref()?).args(flags)).ok()?.lines().next()?.to_owned())
    };
    if CACHES.contains(&name) {
        let compiler = arguments.first().and_then(|first| which::which(first).ok()).filter(|path| is_launcher(path));
        if let Some(compiler) = compiler {
            let shares = name == "sccache" && env.os("CUDA_BUILD_WRAPPER").is_none();
            let wrapper = real.as_ref().filter(|_| shares).map(|sccache| ("CUDA_BUILD_WRAPPER", sccache));
            return Some(Err(process::exec(Command::new(compiler).args(&arguments[1..]).envs(wrapper))));
        }
    } else if let Some(answer) = list(&env, nvcc).and_then(|list| answer(name, arguments, &list, &ask_real)) {
        outln!("{answer}");
        return Some(Ok(0));
    }
    Some(match real {
        Some(real) => Err(process::exec(Command::new(real).args(arguments))),
        None => {
            crate::ui::failure(&Failure::unavailable(format!("{name} is not installed")));
            Ok(NOT_FOUND)
        }
    })
}

/// The GPUs to name, lowest first. Only a build script hears them.
fn list(env: &Env, nvcc: &Path) -> Option<Vec<Arch>> {
    record::out_dir(env).filter(|_| Switch::from_env(env).is_ok_and(|switch| switch != Switch::Off))?;
    let list: ArchList = env.parsed("CUDA_ARCHS").ok()??;
    let toolkit = Toolkit::find_in(&[("NVCC", nvcc)].into_iter().collect(), &Store::from_env(env).ok()?).ok()?;
    let mut gpus = Vec::from_iter(toolkit.resolve(&list, "").ok()?.iter().map(|arch| Arch::new(arch.number())));
    gpus.dedup();
    Some(gpus)
}

/// `None` for a question that is not about the compute capability. `ask_real` gives the rest of one that is.
fn answer(
    program: &str,
    arguments: &[OsString],
    gpus: &[Arch],
    ask_real: &dyn Fn([String; 2]) -> Option<String>,
) -> Option<String> {
    if program == DEVICE_QUERY {
        return Some(Vec::from_iter(gpus.iter().map(|gpu| gpu.number().to_string())).join(","));
    }
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy().into_owned()));
    let (query, format) = (flags::values(&words, &["--query-gpu"]).pop()?, flags::values(&words, &["--format"]).pop()?);
    let fields = Some(Vec::from_iter(query.split(','))).filter(|fields| fields.contains(&"compute_cap"))?;
    let row = |(index, gpu): (usize, &Arch)| {
        let value = |field: &&str| match *field {
            "compute_cap" => format!("{}.{}", gpu.major(), gpu.minor()),
            "name" | "gpu_name" => format!("NVIDIA {gpu}"),
            "index" => index.to_string(),
            other => ask_real([format!("--query-gpu={other}"), format!("--format={format},noheader")])
                .unwrap_or("[N/A]".into()),
        };
        Vec::from_iter(fields.iter().map(value)).join(", ")
    };
    // A script that picks one GPU gets the lowest, as `CUDA_COMPUTE_CAP` has it.
    let count = if flags::values(&words, &["-i", "--id"]).is_empty() { gpus.len() } else { 1 };
    let heading = (!format.contains("noheader")).then(|| fields.join(", "));
    Some(Vec::from_iter(heading.into_iter().chain(gpus.iter().take(count).enumerate().map(row))).join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_question_about_the_compute_capability_is_answered() {
        let ask = |program, line: &str| {
            answer(
                program,
                &Vec::from_iter(line.split_whitespace().map(OsString::from)),
                &[80, 120].map(Arch::new),
                &|[query, _]| Some(query),
            )
        };
        assert_eq!(ask(SMI, "--query-gpu=compute_cap --format=csv").unwrap(), "compute_cap\n8.0\n12.0");
        assert_eq!(ask(SMI, "-i 0 --query-gpu index,compute_cap --format csv,noheader").unwrap(), "0, 8.0");
        assert_eq!(
            ask(SMI, "-i 0 --query-gpu=compute_cap,uuid --format=csv,noheader").unwrap(),
            "8.0, --query-gpu=uuid"
        );
        assert_eq!(ask(DEVICE_QUERY, "").unwrap(), "80,120");
        assert_eq!([ask(SMI, "-L"), ask(SMI, "--query-gpu=memory.total --format=csv")], [None, None]);
    }
}
