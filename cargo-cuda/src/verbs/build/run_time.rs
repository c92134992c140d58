//! Which of NVIDIA's shared libraries each program needs, and how it can find them outside Cargo.

use std::path::Path;

use cuda_build_formats::dynamic::Dynamic;
use cuda_build_formats::shell;
use serde::Serialize;

use crate::cargo::{Built, Product, ProductKind, Selection};
use crate::failure::Result;
use crate::files::binary::Binary;
use crate::shipping::Libraries;
use crate::ui::{self, Format};

#[derive(Serialize)]
struct Needs<'a> {
    path: &'a Path,
    libraries: Vec<Library<'a>>,
    /// Whether it cannot even start on a machine with no driver.
    links_driver: bool,
}

#[derive(Serialize)]
struct Library<'a> {
    name: &'a str,
    folder: &'a Path,
    /// Whether the program finds it through its rpath, or because it is in the system's folders.
    is_found: bool,
}

pub fn report(selection: &Selection, built: &Built, format: Format) -> Result<()> {
    let is_told = |product: &&Product| format == Format::Json || !product.artifact.fresh || ui::common().verbose > 0;
    let products = Vec::from_iter(built.products.iter().filter(|it| it.kind == ProductKind::Linked).filter(is_told));
    let Some(all) = (!products.is_empty()).then(|| Libraries::of(selection, built)).transpose()? else { return Ok(()) };
    for Product { path, .. } in products {
        let (found, rpath) = (all.needed_by(path)?, Dynamic::of(Binary::open(path)?.data()).unwrap_or_default().rpath);
        let origin = path.parent().unwrap_or(path).to_string_lossy();
        let in_rpath =
            |name: &str| rpath.iter().any(|it| Path::new(&it.replace("$ORIGIN", &origin)).join(name).exists());
        let libraries = found.found.iter().filter_map(|(name, file)| {
            let folder = file.parent()?;
            Some(Library { name, folder, is_found: folder.starts_with("/usr/lib") || in_rpath(name) })
        });
        let needs = Needs { path, libraries: libraries.collect(), links_driver: found.links_driver };
        match format {
            _ if needs.libraries.is_empty() && !needs.links_driver => {}
            Format::Json => ui::json("runtime", &needs),
            Format::Human => print(&needs, &built.root),
        }
    }
    Ok(())
}

fn print(needs: &Needs<'_>, workspace: &Path) {
    let driver = needs.links_driver.then_some("the driver's libcuda.so.1");
    let names: Vec<&str> = needs.libraries.iter().map(|library| library.name).chain(driver).collect();
    let path = needs.path.strip_prefix(workspace).unwrap_or(needs.path).display();
    outln!("{}", ui::plain(&format!("{path} needs at run time: {}", names.join(", "))));
    let mut folders = Vec::new();
    for library in needs.libraries.iter().filter(|library| !library.is_found) {
        let folder = library.folder.to_string_lossy();
        folders.extend((!folders.contains(&folder)).then_some(folder));
    }
    if !folders.is_empty() {
        outln!("  to start it outside Cargo, set LD_LIBRARY_PATH={}", ui::plain(&shell::quote(&folders.join(":"))));
        outln!(
            "  or call cuda-build's rpath(true) in the build script of its own package; to ship it, use `cargo cuda bundle`"
        );
    }
}
