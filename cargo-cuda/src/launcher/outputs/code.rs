//! The device code in one file, in a form that is quick to read again.

use std::path::Path;

use cuda_build::{Arch, Archs, Kernel};
use cuda_build_formats::cubin::Cubin;
use cuda_build_formats::programs::{Form, Kind, Linkage, Module, Target};
use cuda_build_formats::{Malformed, ptx};
use cuda_build_toolkit::digest::{Digest, Key};
use serde::{Deserialize, Serialize};

use crate::failure::Result;
use crate::files::binary::Binary;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Code {
    /// Of the file that this was read from.
    pub stamp: String,
    pub units: Vec<Unit>,
}

/// One module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    /// The name of its source, or else of its file.
    pub name: String,
    /// Of its bytes, which are the same in an object, an archive and a shared library.
    pub hash: Digest,
    pub symbols: Vec<String>,
    pub machine_code: Vec<Arch>,
    pub ptx: Vec<Arch>,
    /// A bare cubin or PTX file, which can hold only one architecture.
    pub is_bare: bool,
    /// Whether a device link still has to settle its kernels' figures.
    pub is_relocatable: bool,
    pub kernels: Vec<Kernel>,
}

/// The images of `units`, machine code first. LTO IR counts as the machine code that its link will give.
pub(super) fn images(units: &[&Unit]) -> Vec<Target> {
    let machine_code = units.iter().flat_map(|unit| &unit.machine_code).map(|&arch| Target { kind: Kind::Sass, arch });
    let ptx = units.iter().flat_map(|unit| &unit.ptx).map(|&arch| Target { kind: Kind::Ptx, arch });
    machine_code.chain(ptx).collect()
}

/// The list that would give the images of `units`. `None` if they have none.
pub(super) fn archs(units: &[&Unit], origin: &str) -> Option<Archs> {
    let machine_code = Vec::from_iter(units.iter().flat_map(|unit| unit.machine_code.clone()));
    Archs::of_images(&machine_code, &Vec::from_iter(units.iter().flat_map(|unit| unit.ptx.clone())), origin)
}

fn hash(module: &Module<'_>, data: &[u8]) -> Digest {
    let bytes = data.get(module.offset..module.offset.saturating_add(module.bytes)).unwrap_or(data);
    if module.form != Form::Ptx {
        return Digest::of(bytes);
    }
    // With other comments it is still the same code.
    ptx::code_lines(bytes).fold(&mut Key::lasting("PTX"), Key::bytes).finish()
}

impl Code {
    /// The [`Unit::hash`] of each module in a file. There is none if it cannot be read.
    pub fn hashes(path: &Path) -> Vec<Digest> {
        let Ok(file) = Binary::open(path) else { return Vec::new() };
        file.modules().iter().flatten().map(|module| hash(module, file.data())).collect()
    }

    pub fn read(path: &Path, stamp: String) -> Result<Self> {
        let file = Binary::open(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let modules = file.modules()?;
        let units = modules.iter().filter_map(|module| unit(module, file.data(), &name).transpose());
        Ok(Self { stamp, units: units.collect::<std::result::Result<_, _>>().map_err(|cause| file.malformed(cause))? })
    }
}

/// `None` for a module with nothing in it, such as nvcc makes for a source that has only host code.
fn unit(module: &Module<'_>, data: &[u8], file: &str) -> std::result::Result<Option<Unit>, Malformed> {
    let sample = module.sample()?;
    // An empty device link is kept, since that is what one for the wrong architecture looks like.
    if sample.as_ref().is_some_and(|contents| contents.exports_nothing()) && module.linkage != Linkage::Linked {
        return Ok(None);
    }
    let sample = sample.unwrap_or_default();
    let source = module.identifier().or(sample.source.as_deref()).filter(|_| module.linkage != Linkage::Linked);
    let mut kernels = Vec::new();
    for image in module.images.iter().filter(|image| image.target.kind == Kind::Sass) {
        let resources = Cubin::parse(&image.data()?)?.resources();
        kernels.extend(resources.iter().map(|used| used.kernel(image.target.arch, source.map(Path::new))));
    }
    let archs = |kinds: &[Kind]| {
        let targets = module.images.iter().map(|image| image.target);
        targets.filter(|target| kinds.contains(&target.kind)).map(|target| target.arch).collect()
    };
    let name = source.and_then(|path| path.rsplit('/').next()).or(module.member.as_deref()).unwrap_or(file).to_owned();
    Ok(Some(Unit {
        name,
        hash: hash(module, data),
        machine_code: archs(&[Kind::Sass, Kind::Lto]),
        ptx: archs(&[Kind::Ptx]),
        is_bare: module.form != Form::Fatbin,
        is_relocatable: module.linkage == Linkage::Relocatable,
        symbols: sample.kernels,
        kernels,
    }))
}
