//! Making a program that was built from placeholders say so.
//!
//! A `&str` of PTX cannot refuse to be used, and a missing library is only an undefined symbol. So a skipped build
//! links one small object, which prints the cause when the program starts, under a name that link errors show.

use std::path::Path;
use std::process::Command;

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{Env, Platform, files, process};

use crate::directive::Directive;
use crate::manifest::PLACEHOLDER_MARK;

/// The link lines for it. There are none if it cannot be made: `cargo check` must pass whatever is missing.
pub(crate) fn notice(env: &Env, platform: &Platform, out_dir: &Path, package: &str, variable: &str) -> Vec<Directive> {
    let folder = out_dir.join("cuda-build").join("placeholder");
    // Under one name, the linker would find the same archive for every skipped crate, and define its symbols twice.
    let name =
        format!("no_device_code_because_{variable}_was_set_{}", Key::new("notice").path(out_dir).finish().short());
    let text = format!(
        "warning: {PLACEHOLDER_MARK} {package} has no device code, because {variable} was set when it was built\n"
    );
    let source = format!(
        "#![no_std]\nextern \"C\" {{ fn write(file: i32, text: *const u8, length: usize) -> isize; }}\n\
         extern \"C\" fn tell() {{ const TEXT: &str = {text:?}; unsafe {{ write(2, TEXT.as_ptr(), TEXT.len()) }}; }}\n\
         #[used] #[link_section = \".init_array\"] static AT_START: extern \"C\" fn() = tell;\n"
    );
    let make = || {
        files::write(&folder.join("notice.rs"), source.as_bytes()).ok()?;
        let mut rustc = Command::new(env.unwatched("RUSTC")?);
        rustc.current_dir(&folder).args(["--crate-type=lib", "--emit=obj", "-O", "--target", &platform.target]);
        process::checked(rustc.arg(format!("-Cmetadata={}", out_dir.display())).arg("notice.rs")).ok()?;
        let object = files::read(&folder.join("notice.o")).ok()?;
        let header = format!("!<arch>\n{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", "notice.o/", 0, 0, 0, 644, object.len());
        let archive = [header.as_bytes(), &object, &b"\n"[..object.len() % 2]].concat();
        files::write(&folder.join(format!("lib{name}.a")), &archive).ok()
    };
    match platform.target.contains("linux").then(make).flatten() {
        Some(()) => {
            vec![Directive::LinkSearch(folder), Directive::LinkLibrary(format!("static:-bundle,+whole-archive={name}"))]
        }
        None => Vec::new(),
    }
}
