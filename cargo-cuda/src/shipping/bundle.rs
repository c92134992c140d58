//! What goes into a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cuda_build_formats::dynamic::Dynamic;
use cuda_build_formats::programs;
use cuda_build_toolkit::gpu::DRIVER_LIBRARY;
use cuda_build_toolkit::late::link_name;
use serde_json::{Value, json};

use super::check::Check;
use super::folder::{Content, Index, Role, Wanted};
use super::libraries::Libraries;
use super::{folder, licenses};
use crate::cargo::{BUNDLES_RPATH, Built, Environment, ProductKind, Selection};
use crate::device_code::coverage::capability;
use crate::device_code::driver_level::DriverLevel;
use crate::failure::{Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::launcher::is_cudas;
use crate::project::Part;

pub struct Bundle {
    /// By its path in the folder.
    files: BTreeMap<String, Wanted>,
    /// Without its files.
    index: Index,
    /// Whether this machine can load them.
    is_native: bool,
}

impl Bundle {
    /// `check` has seen nothing yet.
    pub fn gather(selection: &Selection, built: &Built, mut check: Check<'_>) -> Result<Self> {
        let (platform, libraries) = (selection.platform()?, Libraries::of(selection, built)?);
        let (mut files, mut nvidias) = (BTreeMap::new(), BTreeMap::new());
        let linked = built.products.iter().filter(|product| product.kind == ProductKind::Linked);
        let mut open = Vec::from_iter(linked.map(|it| (it.path.clone(), it.artifact.executable.is_some())));
        if open.is_empty() {
            return Err(Failure::bad_input("nothing is selected that can be started or loaded")
                .help("select a binary, an example or a `cdylib`"));
        }
        while let Some((path, is_executable)) = open.pop() {
            let (file, name) = (Binary::open(&path)?, path.file_name().unwrap_or_default().to_string_lossy());
            let (needs, dynamic) = (libraries.needed_by(&path)?, Dynamic::of(file.data()).unwrap_or_default());
            if let Some(library) = needs.missing.first() {
                let part = link_name(library)
                    .and_then(Part::with_file)
                    .map(|part| format!("run `cargo cuda setup --with {part}`"));
                return Err(Failure::unavailable(format!("{name} uses {library}, which the toolkit lacks"))
                    .help(part.unwrap_or("install it in the toolkit".to_owned())));
            }
            if needs.links_driver {
                return Err(Failure::new(Exit::Findings, format!("{name} cannot be loaded without {DRIVER_LIBRARY}"))
                    .help("have its crate build a static library, whose calls can be late"));
            }
            for soname in &needs.opened {
                // cudarc tries this name first, and its others only for some releases.
                let plain = format!("lib/lib{}.so", link_name(soname).unwrap_or_default());
                files.insert(plain, Wanted::new(Role::Library, Content::Link(soname.clone())));
            }
            nvidias.extend(needs.found);
            // Such as one that CMake made.
            for name in
                dynamic.needed.iter().filter(|name| !is_cudas(name) && !files.contains_key(&format!("lib/{name}")))
            {
                let mut own =
                    built.link_dirs.iter().filter(|it| it.starts_with(&built.target_dir)).map(|it| it.join(name));
                open.extend(
                    own.find(|path| path.is_file() && open.iter().all(|(other, _)| other != path))
                        .map(|path| (path, false)),
                );
            }
            let (runs_on, mut data) = (json!(check.file(&file, true)?), check.without_other_code(&file)?);
            drop_own_folders(&mut data, &dynamic);
            let device_bytes = programs::modules(&data).iter().flatten().map(|module| module.bytes as u64).sum();
            let wanted = Wanted { runs_on, device_bytes, ..Wanted::new(Role::Program, Content::Data(data)) };
            if files.insert(format!("{}/{name}", if is_executable { "bin" } else { "lib" }), wanted).is_some() {
                return Err(Failure::bad_input(format!("two programs are named {name}"))
                    .help("select one, with `--bin` or `--example`"));
            }
        }
        // A program may have all its kernels from NVIDIA's libraries, or compile them when it runs.
        if nvidias.is_empty() || check.has_code() {
            check.whole()?;
        }

        let toolkit = Environment::of(selection)?.launcher_or_toolkit().map(|launcher| launcher.toolkit);
        let runtime =
            toolkit.iter().flat_map(|it| it.lib_dirs()).map(|it| it.join("libcudart_static.a")).find(|it| it.exists());
        let of_libraries =
            nvidias.iter().map(|(soname, path)| licenses::of(soname, path)).collect::<Result<Vec<_>>>()?;
        // The runtime may be inside the programs.
        let of_runtime = runtime.map(|path| licenses::of("libcudart.so", &path)).transpose()?;
        for (name, text) in of_libraries.into_iter().chain(of_runtime) {
            files.insert(format!("licenses/{name}.txt"), Wanted::new(Role::License, Content::Copy(text)));
        }
        let of_toolkit =
            toolkit.as_ref().filter(|_| !nvidias.is_empty()).map(|it| DriverLevel(it.version().major as u32, 0));
        files.extend(
            nvidias
                .into_iter()
                .map(|(soname, path)| (format!("lib/{soname}"), Wanted::new(Role::Library, Content::Copy(path)))),
        );

        let asked = files.values().map(Wanted::dynamic).collect::<Result<Vec<_>>>()?;
        let is_outside = |name: &&String| !files.contains_key(&format!("lib/{name}"));
        let index = Index {
            target: platform.target.clone(),
            toolkit: toolkit.map(|it| it.version().to_string()),
            gpus: check.gpus().into_iter().map(capability).collect(),
            images: check.image_names(),
            least_driver: check.least_driver().max(of_toolkit).map_or(Value::Null, |level| json!(level)),
            least_glibc: newest(&asked, "GLIBC_"),
            least_libstdcxx: newest(&asked, "GLIBCXX_"),
            system_libraries: BTreeSet::from_iter(asked.iter().flat_map(|it| &it.needed).filter(is_outside).cloned()),
            files: Vec::new(),
        };
        Ok(Self { files, index, is_native: !platform.is_cross() })
    }

    /// `shared` has, by their checksums, files that this bundle may share the storage of.
    pub fn write(self, to: &Path, shared: &BTreeMap<String, PathBuf>) -> Result<Index> {
        folder::write(to, self.files, self.index, shared, self.is_native)
    }
}

/// Leaves in a program's rpath only the folders that move with it.
fn drop_own_folders(data: &mut [u8], dynamic: &Dynamic) {
    let relative =
        Vec::from_iter(dynamic.rpath.iter().map(String::as_str).filter(|folder| folder.starts_with("$ORIGIN")));
    for place in dynamic.rpath_text.iter().filter(|_| relative.len() < dynamic.rpath.len()) {
        let fits = |text: &String| !text.is_empty() && text.len() <= place.len();
        let text = [relative.join(":"), BUNDLES_RPATH.to_owned()].into_iter().find(fits).unwrap_or_default();
        data[place.clone()].fill(0);
        data[place.start..][..text.len()].copy_from_slice(text.as_bytes());
    }
}

/// The highest version that follows `prefix` among those that the files ask for.
fn newest(files: &[Dynamic], prefix: &str) -> Option<String> {
    let numbers =
        |version: &&str| version.split('.').map(|number| number.parse::<u32>().ok()).collect::<Option<Vec<_>>>();
    let versions = files.iter().flat_map(|file| &file.versions).filter_map(|version| version.strip_prefix(prefix));
    versions.max_by_key(numbers).map(str::to_owned)
}
