//! `.cubin` and `.ptx` files as sources: what architectures they serve, and their way into a fatbin.

use std::path::{Path, PathBuf};

use cuda_build_formats::cubin::Cubin;
use cuda_build_formats::usage::Kernel;
use cuda_build_formats::{bytes, ptx};
use cuda_build_toolkit::arch::{Arch, Archs, Variant};
use cuda_build_toolkit::{Error, ErrorKind, Result, files};

use super::{Pipeline, Reply};
use crate::plan::{Plan, Unit};
use crate::settings::{Language, Source};

/// A source that is compiled already, read and checked.
struct Image {
    /// As NVIDIA's tools take it.
    data: Vec<u8>,
    arch: Arch,
    /// Those of a cubin. PTX has no resource usage until ptxas reports it.
    kernels: Vec<Kernel>,
}

impl Pipeline<'_> {
    /// The part of `listed` that `source` can serve, or else its own architecture. Any other source serves all.
    pub(super) fn served_archs(&self, reply: &mut Reply, source: &Source, listed: Archs) -> Result<Archs> {
        if !source.language.is_image() {
            return Ok(listed);
        }
        reply.watch.path(&source.path);
        let (own, is_ptx) = (Image::read(&source.path, source.language)?.arch, source.language == Language::Ptx);
        let serves = |arch: Arch| if is_ptx { own.ptx_runs_on(arch) } else { own.machine_code_runs_on(arch) };
        let missing = Vec::from_iter(listed.iter().filter(|&arch| !serves(arch)).map(|arch| arch.to_string()));
        if !missing.is_empty() {
            let (path, missing) = (source.path.display(), missing.join(" "));
            let text = format!("{path} is for {own}, and has no code for {missing}");
            if source.options.archs.is_some() {
                return Err(Error::setting(text).help("correct its `archs` in build.rs, or make the file again"));
            }
            let list = own.short_name();
            reply.warnings.push(format!("{text}; if that is meant, add it with file_with(…, |f| f.archs(\"{list}\"))"));
        }

        let (mut machine_code, mut ptx) = (Vec::new(), Vec::new());
        for target in listed.targets().iter().filter(|target| is_ptx && serves(target.arch)) {
            // PTX for `90a` cannot become plain sm_90.
            let keeps_variant = own.variant() == Variant::Plain || target.arch.variant() == Variant::Specific;
            let arch = if keeps_variant { target.arch } else { target.arch.with_variant(own.variant()) };
            machine_code.extend(target.machine_code.then_some(arch));
            ptx.extend(target.ptx.then_some(arch));
        }
        machine_code.extend((machine_code.is_empty() && ptx.is_empty()).then_some(own));
        Ok(Archs::of_images(&machine_code, &ptx, listed.origin()).unwrap_or(listed))
    }
}

/// Writes the copy of each image that nvcc gets, and returns the kernels of the cubins.
pub(super) fn stage(plan: &Plan) -> Result<Vec<Kernel>> {
    let mut kernels = Vec::new();
    for unit in plan.units.iter().filter(|unit| unit.language.is_image()) {
        let image = Image::read(&unit.source, unit.language)?;
        files::write(&staged(plan, unit), &image.data)?;
        kernels.extend(image.kernels);
    }
    Ok(kernels)
}

pub(super) fn staged(plan: &Plan, unit: &Unit) -> PathBuf {
    let extension = if unit.language == Language::Ptx { "ptx" } else { "cubin" };
    plan.folder.join("objects").join(format!("{}.input.{extension}", unit.id))
}

impl Image {
    fn read(path: &Path, language: Language) -> Result<Self> {
        let data = files::read(path)?;
        let (kind, read) = match language {
            Language::Ptx => ("PTX", Self::of_ptx(&data)),
            _ => ("cubin", Self::of_cubin(data, path)),
        };
        read.map_err(|cause| {
            Error::new(ErrorKind::Compile, format!("could not use the {kind} {}: {cause}", path.display()))
                .help("make or copy it again; `cargo cuda objdump --extract` takes such files out of a program")
        })
    }

    fn of_cubin(data: Vec<u8>, path: &Path) -> std::result::Result<Self, String> {
        let cubin = Cubin::parse(&data).map_err(|cause| cause.to_string())?;
        if cubin.elf.is_relocatable() {
            return Err("it is relocatable code, which cannot be loaded before a device link".to_owned());
        }
        if cubin.functions.is_empty() && !cubin.has_variables {
            return Err("it has no kernel and no variable".to_owned());
        }
        let arch = cubin.arch();
        let kernels = cubin.resources().iter().map(|used| used.kernel(arch, Some(path))).collect();
        Ok(Self { data, arch, kernels })
    }

    /// ptxas checks the rest.
    fn of_ptx(data: &[u8]) -> std::result::Result<Self, String> {
        // NVRTC ends its text with a NUL.
        let text = bytes::text(data.strip_suffix(b"\0").unwrap_or(data))
            .ok_or("it is not text, or it is UTF-16, which ptxas cannot read: save it as UTF-8")?;
        let (_, arch, _) = ptx::header(text).ok_or("it has no line such as `.target sm_80` after its `.version`")?;
        Ok(Self { data: text.to_vec(), arch, kernels: Vec::new() })
    }
}
