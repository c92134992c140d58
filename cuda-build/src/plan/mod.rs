//! The plan: every compiler argument and output of a build, as plain data. Nothing here starts a program.

mod arguments;
mod editor;
mod host_flags;
mod names;
#[cfg(feature = "bindings")]
pub(crate) mod probes;
mod quote;
pub(crate) mod raw;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub(crate) use editor::{EDITOR_HEADERS, compile_commands};
pub(crate) use host_flags::UNAVOIDABLE_WARNINGS;
pub(crate) use names::check_name;
use quote::Shell;

use crate::manifest::Product;
use crate::settings::family::Instance;
use crate::settings::{DebugInfo, Language, Settings, Source};
use cuda_build_toolkit::arch::{Archs, Target};
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files;
use cuda_build_toolkit::{Error, Result};
use cuda_build_toolkit::{Family, Platform, TargetFolders};

/// Everything that a plan depends on, besides its sources.
pub(crate) struct Context<'a> {
    pub(crate) name: &'a str,
    pub(crate) product: Product,
    pub(crate) settings: &'a Settings,
    pub(crate) debug_info: DebugInfo,
    pub(crate) archs: &'a Archs,
    pub(crate) package_name: &'a str,
    pub(crate) package_version: &'a str,
    /// Whether `matrix` or `bundle` asked for the build.
    pub(crate) is_shipped: bool,
    pub(crate) package_dir: &'a Path,
    /// The workspace's, if files are named from there.
    pub(crate) root: Option<&'a Path>,
    pub(crate) out_dir: &'a Path,
    pub(crate) platform: &'a Platform,
    pub(crate) folders: &'a TargetFolders,
    pub(crate) compiler: Compiler<'a>,
    /// The folders that other crates export, and those of add-ons such as CUTLASS.
    pub(crate) imported_includes: &'a [PathBuf],
    /// The words of `NVCC_PREPEND_FLAGS` and `NVCC_APPEND_FLAGS`.
    pub(crate) variable_flags: &'a [String],
    pub(crate) is_file: &'a dyn Fn(&Path) -> bool,
}

/// What a plan needs to know of nvcc and the host compiler.
pub(crate) struct Compiler<'a> {
    pub(crate) is_13_or_later: bool,
    pub(crate) has_option: &'a dyn Fn(&str) -> bool,
    pub(crate) host: &'a Path,
    pub(crate) family: Family,
    pub(crate) host_flags: &'a [String],
}

/// One source, and the nvcc call that compiles it.
#[derive(Clone, Debug)]
pub(crate) struct Unit {
    /// A name that no other unit of the build has, and that is safe in any command.
    pub(crate) id: String,
    pub(crate) source: PathBuf,
    /// What nvcc is given: the source, or the file that follows it with `instances`.
    pub(crate) compiled: PathBuf,
    pub(crate) instances: Vec<Instance>,
    pub(crate) language: Language,
    /// `None` for host code.
    pub(crate) archs: Option<Archs>,
    /// Whether it takes part in the device link.
    pub(crate) relocatable: bool,
    /// Ends with the source, unless that is an image. The engine adds the output, so that no argument depends on the profile.
    pub(crate) arguments: Vec<String>,
    /// Includes, macros and the standard, unquoted, for editors.
    pub(crate) preprocessor: Vec<String>,
    pub(crate) output: PathBuf,
}

/// How the name of the variable starts that holds the address by which the runtime knows an instance.
pub(crate) const HANDLE: &str = "cuda_build_instance_";

impl Unit {
    /// A line for each instance. Taking its address has the compiler make it.
    pub(crate) fn instances_source(&self) -> String {
        let line = |Instance { name, .. }: &Instance| {
            let hash = Key::lasting("instance").text(&self.id).text(name).finish().short();
            format!("extern \"C\" const void* const {HANDLE}{hash} = (const void*)&{name};\n")
        };
        self.instances.iter().map(line).collect()
    }

    /// The instance whose line the compiler's `errors` name, or else one of a template that they arose in.
    pub(crate) fn instance_in(&self, errors: &str) -> Option<&Instance> {
        let file = format!("{}/{}", self.id, self.compiled.file_name().unwrap_or_default().to_string_lossy());
        let by_line = (0..self.instances.len()).find(|at| errors.contains(&format!("{file}:{}:", at + 1)));
        let is_traced =
            |instance: &&Instance| errors.contains(&format!("instantiation of \"void {}<", instance.template()));
        by_line.map(|at| &self.instances[at]).or_else(|| self.instances.iter().find(is_traced))
    }
}

/// The `-dlink` call, without its inputs.
#[derive(Clone, Debug)]
pub(crate) struct DeviceLink {
    pub(crate) arguments: Vec<String>,
    pub(crate) targets: Vec<Target>,
    pub(crate) output: PathBuf,
}

/// A `.ptx` or `.fatbin` file, and its item in the generated module.
#[derive(Clone, Debug)]
pub(crate) struct Module {
    pub(crate) item: String,
    pub(crate) path: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// Where this build keeps its objects and records.
    pub(crate) folder: PathBuf,
    pub(crate) units: Vec<Unit>,
    pub(crate) device_link: Option<DeviceLink>,
    /// Static cuFFT links only with a device link of its callbacks' code. It gets one of its own, so that the user's
    /// kernels need not be relocatable.
    pub(crate) cufft_link: Option<DeviceLink>,
    pub(crate) modules: Vec<Module>,
}

impl Context<'_> {
    fn shell(&self) -> Shell {
        Shell::of(self.platform)
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        files::tidy(&self.package_dir.join(path))
    }

    /// A name for a source that no other in a program has, and that it has in any checkout and profile.
    fn lasting_name(&self, source: &Path) -> PathBuf {
        let path =
            source.strip_prefix(self.out_dir).map_or(source.into(), |rest| self.package_dir.join("OUT_DIR").join(rest));
        let in_package = path.strip_prefix(self.package_dir).ok();
        match (self.root.and_then(|root| path.strip_prefix(root).ok()), in_package) {
            (Some(in_root), _) => in_root.to_owned(),
            (_, Some(rest)) => Path::new(&format!("{}-{}", self.package_name, self.package_version)).join(rest),
            _ => path,
        }
    }

    fn extension(&self) -> &'static str {
        match self.product {
            Product::Library if self.platform.is_msvc() => "obj",
            Product::Library => "o",
            Product::Ptx => "ptx",
            Product::Fatbin => "fatbin",
        }
    }
}

/// Each source comes with the architectures that it is built for.
pub(crate) fn plan(context: &Context<'_>, sources: &[(Source, Archs)]) -> Result<Plan> {
    let folder = context.out_dir.join("cuda-build").join(format!("{}-{}", context.name, context.product));
    let mut units = Vec::new();
    for (source, archs) in sources {
        if source.language.is_image() && context.product != Product::Fatbin {
            return Err(Error::setting(format!("{} is compiled already", source.path.display()))
                .help("only compile_fatbin(…) takes .cubin and .ptx files"));
        }
        if matches!(source.language, Language::Cxx | Language::C) && context.product != Product::Library {
            return Err(Error::setting(format!(
                "{} is host code, and has no {}",
                source.path.display(),
                context.product
            ))
            .help("build it with compile(…), in a build of its own"));
        }
        // nvlink makes one image per architecture from all its inputs, so a file with a list of its own cannot join in.
        let in_link = source.options.archs.is_none() || archs.targets() == context.archs.targets();
        let relocatable = context.settings.relocatable() && source.language == Language::Cuda && in_link;
        let place = source.path.strip_prefix(context.out_dir).or(source.path.strip_prefix(context.package_dir));
        let hash = Key::new("unit")
            .path(place.unwrap_or(&source.path))
            .text(&format!("{} {}", source.path.starts_with(context.out_dir), source.variant))
            .finish();
        let id = format!("{}-{}", names::safe_stem(&source.path), hash.short());
        let output = folder.join("objects").join(format!("{id}.{}", context.extension()));
        let compiled = match source.instances.is_empty() {
            true => source.path.clone(),
            false => folder.join("instances").join(&id).join(source.path.file_name().unwrap_or_default()),
        };
        units.push(arguments::unit(context, source, archs, relocatable, id, [compiled, output])?);
    }

    let links = context.product != Product::Ptx && units.iter().any(|unit| unit.relocatable);
    let mut link_output = folder.join("objects").join(format!("device-link.{}", context.extension()));
    let apart = |unit: &Unit| !(links && unit.relocatable);
    let own_files = units.iter().filter(|unit| apart(unit)).map(|unit| unit.source.as_path());
    let modules = modules(context.out_dir, context.name, context.product, links, own_files);
    let outputs = units.iter_mut().filter(|unit| apart(unit)).map(|unit| &mut unit.output);
    for (output, module) in links.then_some(&mut link_output).into_iter().chain(outputs).zip(&modules) {
        output.clone_from(&module.path);
    }
    let device_link = links.then(|| arguments::device_link(context, &units, link_output)).transpose()?;
    let has_cufft =
        context.product == Product::Library && context.settings.libraries.iter().any(|name| name == "cufft_static");
    let cufft_output = folder.join("objects").join("cufft-link.o");
    let cufft_link = has_cufft.then(|| arguments::library_link(context, cufft_output)).transpose()?;
    Ok(Plan { folder, units, device_link, cufft_link, modules })
}

/// The files of a PTX or fatbin build: the linked one if there is one, then one for each of `sources`.
pub(crate) fn modules<'a>(
    out_dir: &Path,
    name: &str,
    product: Product,
    is_linked: bool,
    sources: impl Iterator<Item = &'a Path>,
) -> Vec<Module> {
    if product == Product::Library {
        return Vec::new();
    }
    let linked = PathBuf::from(format!("{name}.cu"));
    let mut owners: Vec<&Path> = sources.collect();
    owners.splice(..0, is_linked.then_some(linked.as_path()));
    let module = |(stem, item)| Module { item, path: out_dir.join(name).join(format!("{stem}.{product}")) };
    names::module_names(&owners).into_iter().map(module).collect()
}
