//! Archives that stand for NVIDIA's shared libraries, and open each at its first call.

use std::path::Path;
use std::process::Command;

use cuda_build_formats::dynamic::{Dynamic, Exports};
use cuda_build_formats::{Error, Result};

use crate::base::digest::Key;
use crate::base::files::{self, Stamp, WorkDir};
use crate::base::process;
use crate::toolkit::{Host, Memo};

/// In a program, this stands before the name of each library that it opens late.
pub const MARK: &str = "cuda-build late: ";

const LOADER: &str = include_str!("loader.c");

/// Each library that can be late, with its status for "no device" or "not initialised", or else for a failure of its own.
const ERROR_CODES: [(&str, u32); 15] = [
    ("cuda", 100),
    ("cudart", 100),
    ("cublas", 1),
    ("cublasLt", 1),
    ("cudnn", 1001),
    ("cufft", 7),
    ("cufile", 5001),
    ("curand", 101),
    ("cusolver", 1),
    ("cusparse", 1),
    ("cutensor", 1),
    ("nccl", 1),
    ("nvJitLink", 6),
    ("nvjpeg", 1),
    ("nvrtc", 11),
];

/// The name to link a library by: `cublas` for `libcublas.so.13`.
pub fn link_name(file: &str) -> Option<&str> {
    Some(file.strip_prefix("lib")?.split_once(".so")?.0)
}

/// Whether it is known what this library's functions should return without it.
pub fn can_be_late(name: &str) -> bool {
    ERROR_CODES.iter().any(|(known, _)| *known == name)
}

/// The function of the loader that takes the place of this one.
fn otherwise(function: &str) -> &'static str {
    let ends = |ends: &[&str]| ends.iter().any(|end| function.ends_with(end));
    match function {
        "cuGetErrorString" | "cuGetErrorName" => "late_text_through",
        "cuDeviceGetCount" | "cudaGetDeviceCount" => "late_count",
        "cudaCreateChannelDesc" => "late_struct",
        "cudnnGetVersion" | "cublasLtGetVersion" | "cutensorGetVersion" | "cudnnGetMaxDeviceVersion" => "late_zero",
        _ if ends(&["GetCudartVersion"]) => "late_zero",
        _ if ends(&["ErrorString", "ErrorName", "StatusString", "StatusName", "ncclGetLastError"]) => "late_text",
        _ => "late_status",
    }
}

/// Writes `output`, an archive with the functions of the shared `library`, which [`can_be_late`].
pub fn write_archive(host: &Host, library: &Path, output: &Path, memo: &dyn Memo) -> Result<()> {
    let mut key = Key::new("late");
    key.path(&host.path).texts(&host.flags).text(LOADER).path(library).text(&format!("{:?}", Stamp::of(library)));
    if let Some([known]) = memo.recall(key.finish()).as_deref() {
        return files::write(output, known);
    }
    let work = WorkDir::new(files::with_suffix(output, &format!(".{}", std::process::id())))?;
    for (name, text) in sources(library)? {
        files::write(&work.path().join(name), text.as_bytes())?;
    }
    let mut compiler = Command::new(&host.path);
    compiler.args(host.flags.iter().filter(|flag| !flag.starts_with("-std="))).current_dir(work.path());
    process::checked(compiler.args(["-w", "-O2", "-g0", "-fPIC", "-fno-lto", "-c", "variables.s", "-xc", "late.c"]))?;
    let (program, flags) = host.archiver.split_first().ok_or_else(|| Error::toolchain("no archiver was found"))?;
    process::checked(
        Command::new(program).args(flags).args(["qcsD", "late.a", "late.o", "variables.o"]).current_dir(work.path()),
    )?;
    let archive = files::read(&work.path().join("late.a"))?;
    memo.remember(key.finish(), &[&archive]);
    files::write(output, &archive)
}

/// Each with its name.
fn sources(library: &Path) -> Result<[(&'static str, String); 2]> {
    let data = files::read(library)?;
    let read = || {
        let soname =
            Dynamic::of(&data)?.soname.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'))?;
        let (_, code) = ERROR_CODES.iter().find(|(name, _)| Some(*name) == link_name(&soname))?;
        Some((if soname == "libcudnn.so.8" { 1 } else { *code }, soname, Exports::of(&data)?))
    };
    let (code, soname, Exports { mut functions, mut variables }) = read().ok_or_else(|| {
        Error::toolchain(format!("{} is not a shared library of NVIDIA's", library.display()))
            .help("install the toolkit again")
    })?;
    // Some libraries export parts of the C++ runtime, which a program must get from its own.
    let is_own = |symbol: &String| {
        let bare = symbol.trim_start_matches('_');
        ["cu", "nv", "nccl", "pnccl"].iter().any(|start| bare.starts_with(start))
            && bare.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for symbols in [&mut functions, &mut variables] {
        symbols.retain(is_own);
        symbols.sort();
        symbols.dedup();
    }
    let lines = Vec::from_iter(functions.iter().map(|name| format!("\"late {name}, {}\\n\"", otherwise(name))));
    let loader = format!(
        "#define MARK {MARK:?}\n#define SONAME {soname:?}\n#define ERROR_CODE {code}\n#define IS_DRIVERS {}\n\
         #define FUNCTIONS \"\" {}\n{LOADER}",
        u8::from(soname.starts_with("libcuda.")),
        lines.join(" \\\n")
    );
    // A program that uses a variable fails to link, for want of a symbol whose name says why.
    let refusal = |name: &String| {
        let lack = format!("{name}_is_data_and_cannot_be_loaded_late");
        format!(".section .data.{name}, \"aw\"\n.weak {name}\n.hidden {name}, {lack}\n{name}: .quad {lack}\n")
    };
    let variables = String::from_iter(variables.iter().map(refusal)) + ".section .note.GNU-stack,\"\",%progbits\n";
    Ok([("late.c", loader), ("variables.s", variables)])
}
