//! Private copies of the objects that other libraries link too.
//!
//! A device link defines one registration function for each object in it, and each object calls its own at
//! start-up. If two libraries link the same object those names collide, and merging them would leave one
//! library's kernels unregistered. So each library gets a copy with every global symbol renamed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::{Error, Host, Result, files, process};

/// Copies `foreign` and `link_object` into `folder`, with `tag` added to what `foreign` defines.
/// Returns the copies. An archive among `foreign` stands for its members.
pub(super) fn copies(
    host: &Host,
    foreign: &[PathBuf],
    link_object: &Path,
    tag: &str,
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    let with_help = |error: Error| {
        error.help("linking another crate's device code or the device runtime needs binutils (ar, nm, objcopy)")
    };
    let run =
        |command: &mut Command| process::checked(command.current_dir(folder)).map(|ran| ran.stdout).map_err(with_help);
    let mut names = Vec::new();
    for (number, path) in foreign.iter().enumerate() {
        let members = match path.extension().is_some_and(|extension| extension == "a") {
            true => {
                run(Command::new(host.binutil("ar")).arg("x").arg(path))?;
                run(Command::new(host.binutil("ar")).arg("t").arg(path))?
                    .lines()
                    .map(|member| folder.join(member))
                    .collect()
            }
            false => vec![path.clone()],
        };
        for member in members {
            names.push(format!("private-{number}-{}", member.file_name().unwrap_or_default().to_string_lossy()));
            files::write(&folder.join(&names[names.len() - 1]), &files::read(&member)?)?;
        }
    }

    let listing = run(Command::new(host.binutil("nm")).arg("--portability").args(&names))?;
    let renames: String = private_symbols(&listing).iter().map(|symbol| format!("{symbol} {symbol}.{tag}\n")).collect();
    files::write(&folder.join("renames.txt"), renames.as_bytes())?;
    names.push("device-link.o".to_owned());
    files::write(&folder.join("device-link.o"), &files::read(link_object)?)?;
    let objcopy = host.binutil("objcopy");
    for name in &names {
        run(Command::new(&objcopy).args(["--redefine-syms=renames.txt", name]))?;
    }
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// From nm's lines of "name type …": all that is defined and visible to the linker, and the registration functions.
fn private_symbols(listing: &str) -> Vec<String> {
    let private = |(name, kind): (&str, &str)| match kind {
        "U" | "w" | "v" => name.starts_with("__cudaRegisterLinkedBinary"),
        // `u` is a unique global. `n` names a COMDAT group, which would otherwise be merged with the original's.
        "u" | "n" | "i" => true,
        _ => kind.chars().all(|c| c.is_ascii_uppercase()),
    };
    let symbols = listing
        .lines()
        .filter_map(|line| line.split_once(' ').and_then(|(name, rest)| Some((name, rest.split(' ').next()?))));
    Vec::from_iter(BTreeSet::from_iter(
        symbols.filter(|&symbol| !symbol.0.starts_with('.') && private(symbol)).map(|(name, _)| name.to_owned()),
    ))
}
