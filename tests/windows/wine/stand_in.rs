//! Stands in for Visual Studio under Wine: by its name for `cl`, `lib`, `link` or `vswhere`. LLVM's programs do the
//! work, from the `zig.exe` that `STAND_IN_LLVM` names.

use std::path::Path;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let (own, arguments) = (std::env::current_exe().unwrap(), Vec::from_iter(std::env::args().skip(1)));
    let mut llvm = Command::new(std::env::var_os("STAND_IN_LLVM").expect("the path of zig.exe"));
    match own.file_stem().unwrap().to_str().unwrap() {
        "vswhere" => {
            let folder = Path::new(&std::env::var_os("ProgramFiles").unwrap()).join(r"Microsoft Visual Studio\18\BuildTools");
            println!("installationName: stand-in\ninstallationPath: {}\ninstallationVersion: 18.0", folder.display());
            return ExitCode::SUCCESS;
        }
        "cl" => {
            let toolset = own.ancestors().nth(4).and_then(Path::file_name).unwrap().to_string_lossy();
            let version = toolset.replacen("14.", "19.", 1);
            if arguments.iter().all(|argument| argument.ends_with('?')) {
                eprintln!("Microsoft (R) C/C++ Optimizing Compiler Version {version} for x64");
                return ExitCode::SUCCESS;
            }
            llvm.args(["clang", "--driver-mode=cl", "--target=x86_64-pc-windows-msvc", "-U__clang__", "-nobuiltininc"]);
            llvm.arg(format!("-fms-compatibility-version={version}")).args(["-w", "-Xclang", "-fuse-line-directives"]);
        }
        "lib" => _ = llvm.arg("lib"),
        _ => _ = llvm.args(["lld-link", "/threads:1"]),
    }
    ExitCode::from(u8::from(!llvm.args(arguments).status().unwrap().success()))
}
