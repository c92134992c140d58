//! Which crate an image came from. A linked program does not say, so the image is looked for in what each crate built.

use std::collections::HashMap;
use std::path::PathBuf;

use cuda_build_formats::programs::{Image, Target};
use sha2::{Digest, Sha256};

use crate::cargo::Built;
use crate::files::binary::Binary;
use crate::project::package_name;

pub struct Owner {
    pub package: String,
    /// The archive member or the file that has the image, which names its source where there is no line info.
    pub file: String,
}

type Key = (Target, usize, [u8; 32]);

pub struct Owners(HashMap<Key, Option<Owner>>);

impl Owners {
    /// Looks in what the build scripts made, then in the rlibs, which also hold what a script built by other means.
    pub fn find<'i>(built: &Built, images: impl Iterator<Item = &'i Image<'i>>) -> Self {
        let builds = built.builds_by_package().into_iter();
        let made = builds.flat_map(|(package, build)| build.files.iter().map(move |path| (package, path.clone())));
        let rlibs = built.artifacts.iter().flat_map(|artifact| {
            let rlibs = artifact.filenames.iter().filter(|path| path.extension() == Some("rlib"));
            rlibs.map(|path| (package_name(&artifact.package_id), PathBuf::from(path)))
        });
        let places: Vec<_> = made.chain(rlibs).collect();
        let mut owners: HashMap<Key, Option<Owner>> =
            images.filter(|_| !places.is_empty()).map(|image| (key(image), None)).collect();
        for (package, path) in places {
            if owners.values().all(Option::is_some) {
                break;
            }
            // A file that cannot be read leaves its images without a crate, and the sizes stay right.
            let Ok(file) = Binary::open(&path) else { continue };
            for module in file.modules().unwrap_or_default() {
                let name =
                    module.member.clone().unwrap_or_else(|| path.file_name().unwrap_or_default().display().to_string());
                for image in &module.images {
                    if let Some(owner) = owners.get_mut(&key(image)) {
                        owner.get_or_insert_with(|| Owner { package: package.to_owned(), file: name.clone() });
                    }
                }
            }
        }
        Self(owners)
    }

    pub fn of(&self, image: &Image<'_>) -> Option<&Owner> {
        if self.0.is_empty() { None } else { self.0.get(&key(image))?.as_ref() }
    }
}

fn key(image: &Image<'_>) -> Key {
    let (target, start, stored) = image.identity();
    (target, start, Sha256::digest(stored).into())
}
