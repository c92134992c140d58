//! Naming a library of the toolkit so that the linker cannot take another release's for it.
//!
//! The linker searches the folders of every crate in the program, and takes the first file that has the name.

use std::path::Path;
use std::process::Command;

use cuda_build_formats::bytes::find;
use cuda_build_formats::elf;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{Host, Memo, Result, files, process};

/// The static runtime's internal symbols start so. Each release has another set of them.
const INTERNAL: &str = "libcudart_static_";

/// Makes a file in `links` that stands for `library`, whose plain name is `name`. Returns the name to link.
pub(super) fn name(host: &Host, name: &str, library: &Path, links: &Path, memo: &dyn Memo) -> Result<String> {
    let exact = format!("{name}-{}", Key::lasting("library").path(library).finish().short());
    let is_static = library.extension().is_some_and(|extension| extension == "a");
    let file = links.join(format!("lib{exact}.{}", if is_static { "a" } else { "so" }));
    match name == "cudart_static" && is_static {
        true => insist_on_runtime(host, library, &file, memo)?,
        false => files::link(library, &file)?,
    }
    Ok(exact)
}

/// The plain name of a library that is linked as `name`.
pub(super) fn plain(name: &str) -> &str {
    let is_hash = |end: &str| end.len() == 12 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map_or(name, |(plain, _)| plain)
}

/// Another crate's runtime may come first in the link, and then serve our calls too. So `file` becomes a linker script
/// with an object that needs this very release: it then displaces a shared runtime, and collides with a static one.
fn insist_on_runtime(host: &Host, runtime: &Path, file: &Path, memo: &dyn Memo) -> Result<()> {
    let content = files::read(runtime)?;
    // The archive's index comes before its one member.
    let index = String::from_utf8_lossy(&content[..find(&content, elf::SIGNATURE).unwrap_or_default()]);
    let symbols = index.split('\0').filter(|word| word.starts_with(INTERNAL));
    let mut source: String = symbols.map(|symbol| format!(".globl {symbol}\n")).collect();
    source.push_str(".section .note.GNU-stack,\"\",%progbits\n");
    let [assembly, object, archive] = ["s", "o", "archive"].map(|extension| file.with_extension(extension));
    let key = Key::new("runtime anchor").path(&host.path).texts(&host.flags).text(&source).finish();
    match memo.recall(key).as_deref() {
        Some([known]) => files::write(&object, known)?,
        _ => {
            files::write(&assembly, source.as_bytes())?;
            let mut assemble = Command::new(&host.path);
            process::checked(assemble.args(&host.flags).args(["-w", "-c"]).arg(&assembly).arg("-o").arg(&object))?;
            memo.remember(key, &[&files::read(&object)?]);
        }
    }
    files::link(runtime, &archive)?;
    let [object, archive] = [&object, &archive].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    files::write(file, format!("INPUT({object} {archive})\n").as_bytes())
}
