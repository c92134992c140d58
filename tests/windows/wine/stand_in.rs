//! Stands in for Visual Studio under Wine: by its name for `cl`, `lib`, `link` or `vswhere`. LLVM's programs do the
//! work, from the `zig.exe` that `STAND_IN_LLVM` names.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

fn main() -> ExitCode {
    let (own, arguments) = (std::env::current_exe().unwrap(), Vec::from_iter(std::env::args().skip(1)));
    let mut llvm = Command::new(std::env::var_os("STAND_IN_LLVM").expect("the path of zig.exe"));
    match own.file_stem().unwrap().to_str().unwrap() {
        "vswhere" => {
            let folder = format!(r"{}\Microsoft Visual Studio\18\BuildTools", std::env::var("ProgramFiles").unwrap());
            println!("installationName: stand-in\ninstallationPath: {folder}\ninstallationVersion: 18.0");
            return ExitCode::SUCCESS;
        }
        "cl" => {
            let toolset = own.ancestors().nth(4).and_then(Path::file_name).unwrap().to_string_lossy();
            let version = toolset.replacen("14.", "19.", 1);
            if arguments.iter().all(|argument| argument.ends_with('?')) {
                eprintln!("Microsoft (R) C/C++ Optimizing Compiler Version {version} for x64");
                return ExitCode::SUCCESS;
            }
            say_source(&Vec::from_iter(arguments.iter().map(|argument| expanded(argument))).join(" "));
            llvm.args(["clang", "--driver-mode=cl", "--target=x86_64-pc-windows-msvc", "-U__clang__", "-nobuiltininc"]);
            llvm.arg(format!("-fms-compatibility-version={version}")).args(["-w", "-Xclang", "-fuse-line-directives"]);
            // cl.exe keeps the variable by which nvcc's code registers its kernels, although nothing refers to it.
            llvm.arg("/clang:-fkeep-persistent-storage-variables");
        }
        "lib" => _ = llvm.arg("lib"),
        _ => _ = llvm.args(["lld-link", "/threads:1"]),
    }
    let ended = llvm.args(arguments).stderr(Stdio::inherit()).output().unwrap();
    std::io::stdout().write_all(&in_code_page(&ended.stdout)).unwrap();
    ExitCode::from(u8::from(!ended.status.success()))
}

/// The text of an `@file`. cl.exe reads it in the system's code page, here much like Latin-1, and clang as UTF-8.
fn expanded(argument: &str) -> String {
    let Some(path) = argument.strip_prefix('@') else { return argument.to_owned() };
    let text = String::from_iter(std::fs::read(path).unwrap().into_iter().map(char::from));
    std::fs::write(path, &text).unwrap();
    text
}

/// clang spells an accent in a `#line` as UTF-8 in octal.
fn in_code_page(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = text {
        let byte;
        (byte, text) = match text {
            [b'\\', b'3', b'0', b'3', b'\\', b'2', high, low, rest @ ..] => (0xc0 | (high & 7) << 3 | low & 7, rest),
            _ => (*first, rest),
        };
        bytes.push(byte);
    }
    bytes
}

/// cl.exe prints the name of the file that it compiles.
fn say_source(line: &str) {
    let is_source = |word: &&str| [".cu", ".cpp", ".stub"].iter().any(|end| word.ends_with(end));
    match line.split(['"', '/', '\\']).rfind(is_source) {
        Some(name) if line.contains("-E ") => eprintln!("{name}"),
        Some(name) => println!("{name}"),
        None => {}
    }
}
