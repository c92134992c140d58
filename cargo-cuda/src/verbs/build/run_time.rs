//! Which of NVIDIA's shared libraries each program needs, and how it can find them outside Cargo.

use std::path::{Path, PathBuf};

use cuda_build_formats::programs::Dynamic;
use cuda_build_formats::shell;
use serde::Serialize;

use crate::cargo::{Built, Environment, ProductKind, Selection};
use crate::failure::Result;
use crate::files::binary::Binary;
use crate::launcher::{Launcher, is_cudas};
use crate::ui::{self, Format};

const DRIVER: &str = "libcuda.so.1";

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
    let mut folders: Vec<PathBuf> = built.builds().flat_map(|(_, build)| build.runtime_dirs.clone()).collect();
    folders.extend(Environment::of(selection)?.launcher.iter().flat_map(Launcher::library_folders));
    folders.extend(built.link_dirs.iter().filter(|folder| !folder.ends_with("stubs")).cloned());
    for product in built.products.iter().filter(|product| product.kind == ProductKind::Linked) {
        let Some(dynamic) = Dynamic::of(Binary::open(&product.path)?.data()) else { continue };
        let needs = needs(&product.path, &dynamic, &folders);
        match format {
            _ if needs.libraries.is_empty() && !needs.links_driver => {}
            Format::Json => ui::json("runtime", &needs),
            Format::Human if product.artifact.fresh && ui::common().verbose == 0 => {}
            Format::Human => print(&needs, &built.root),
        }
    }
    Ok(())
}

fn needs<'a>(path: &'a Path, dynamic: &'a Dynamic, folders: &'a [PathBuf]) -> Needs<'a> {
    let origin = path.parent().unwrap_or(path).to_string_lossy();
    let in_rpath = |name| dynamic.rpath.iter().any(|it| Path::new(&it.replace("$ORIGIN", &origin)).join(name).exists());
    let library = |name: &'a String| {
        let folder = folders.iter().find(|folder| folder.join(name).exists())?;
        Some(Library { name, folder, is_found: folder.starts_with("/usr/lib") || in_rpath(name) })
    };
    // A conda environment and the system's folder also hold the C and C++ runtimes.
    let is_nvidias = |name: &&String| is_cudas(name) && *name != DRIVER;
    let libraries = dynamic.needed.iter().filter(is_nvidias).filter_map(library).collect();
    Needs { path, libraries, links_driver: dynamic.needed.iter().any(|name| name == DRIVER) }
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
        outln!("  or call cuda-build's rpath(true) in the build script of its own package");
    }
}
