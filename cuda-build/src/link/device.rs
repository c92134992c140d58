//! The device link: relocatable objects in, one image per architecture out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::exports::DeviceCode;
use super::private;
use crate::plan::DeviceLink;
use crate::run::{Done, Job, Runner};
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files;
use cuda_build_toolkit::usage::{Assembled, Kernel, linked_kernels, parse_ptxas};
use cuda_build_toolkit::{Error, ErrorKind, Result};
use cuda_build_toolkit::{Family, Layout, Toolkit};

/// The module of `cudadevrt`. Its name is part of each of its symbols.
const DEVICE_RUNTIME: &str = "cuda_device_runtime";

pub(crate) struct Link<'a> {
    pub(crate) plan: &'a DeviceLink,
    /// This build's relocatable outputs, with their hashes.
    pub(crate) own: Vec<(&'a Path, Digest)>,
    pub(crate) imported: &'a [DeviceCode],
    pub(crate) prebuilt: &'a [PathBuf],
    pub(crate) lto: bool,
}

impl Link<'_> {
    fn imported_objects(&self) -> impl Iterator<Item = &PathBuf> {
        self.imported.iter().flat_map(|code| &code.objects)
    }

    pub(crate) fn run(&self, runner: &Runner<'_>) -> Result<Done> {
        let mut inputs = self.own.clone();
        for path in self.imported_objects().chain(self.prebuilt) {
            inputs.push((path, Digest::of_file(path).map_err(|cause| Error::io("read", path, &cause))?));
        }
        // The inputs get short names of their own: nvcc records them in the image, and cannot quote every path.
        let name = |(at, (path, _)): (usize, &(&Path, Digest))| {
            format!("./{at}.{}", path.extension().unwrap_or_default().to_string_lossy())
        };
        let names: Vec<String> = inputs.iter().enumerate().map(name).collect();
        let mut given = Key::new("link");
        inputs.iter().for_each(|(_, digest)| _ = given.digest(*digest));
        for path in self.plan.extra_inputs.iter().chain(&device_runtime(runner)) {
            Digest::of_file(path).iter().for_each(|digest| _ = given.digest(*digest));
        }

        let (arguments, output) = ([&self.plan.arguments[..], &names].concat(), self.plan.output.as_path());
        let job = Job {
            id: "device-link",
            subject: output,
            archs: None,
            arguments: &arguments,
            given: given.finish(),
            search_dirs: &[],
            output,
        };
        runner.call(&job, self.plan.targets.iter().filter(|target| target.machine_code).count(), |folder| {
            inputs.iter().zip(&names).try_for_each(|((path, _), name)| files::link(path, &folder.join(name)))?;
            let toolkit = &runner.tools.toolkit;
            if self.lto && toolkit.layout() == Layout::Wheels {
                mended_wheels(toolkit, folder)
            } else {
                Ok(toolkit.nvcc().to_owned())
            }
        })
    }

    /// The linked figures of this build's own kernels. `assembled` is what ptxas said of its objects.
    pub(crate) fn kernels(&self, log: &str, mut assembled: Assembled) -> Result<Vec<Kernel>> {
        let Some(first) = self.plan.targets.iter().find(|target| target.machine_code) else { return Ok(Vec::new()) };
        let expected = assembled.kernels.clone();
        assembled.functions.extend(self.imported.iter().flat_map(|code| code.functions.clone()));
        if self.lto {
            assembled.kernels = parse_ptxas(log);
        }
        let mut kernels = linked_kernels(log, first.arch, &assembled);
        if self.lto {
            // Where nothing is left to link after optimising, nvlink is silent and ptxas's figures are final.
            let linked: BTreeSet<_> = kernels.iter().map(|kernel| (kernel.symbol.clone(), kernel.arch)).collect();
            kernels.extend(
                assembled.kernels.into_iter().filter(|kernel| !linked.contains(&(kernel.symbol.clone(), kernel.arch))),
            );
        }

        let linked: BTreeSet<_> = kernels.iter().map(|kernel| (&kernel.symbol, kernel.arch)).collect();
        if let Some(lost) = expected.iter().find(|kernel| !linked.contains(&(&kernel.symbol, kernel.arch))) {
            let what = if kernels.iter().any(|kernel| kernel.arch == lost.arch) {
                format!("lost `{}`", lost.name)
            } else {
                "yielded no kernels".into()
            };
            return Err(lost_kernels(&format!("{what} for {}", lost.arch), log));
        }
        let own: BTreeSet<_> = expected.iter().map(|kernel| &kernel.symbol).collect();
        let foreign: BTreeSet<_> = self.imported.iter().flat_map(|code| &code.kernels).collect();
        kernels.retain(|kernel| match self.lto {
            true => !foreign.contains(&kernel.symbol) && !kernel.symbol.contains(DEVICE_RUNTIME),
            false => own.contains(&kernel.symbol),
        });
        // Nothing says whether prebuilt functions spill, unless the kernel has no stack to spill to.
        let may_hide_spills =
            |kernel: &&mut Kernel| !self.prebuilt.is_empty() && kernel.stack_bytes > 0 && kernel.spill_bytes() == 0;
        for kernel in kernels.iter_mut().filter(may_hide_spills) {
            (kernel.spill_store_bytes, kernel.spill_load_bytes) = (None, None);
        }
        // No ptxas has listed the kernels of LTO objects, but their host code registers any that there are.
        let registers_kernels = |(path, _): &(&Path, Digest)| {
            files::read(path).is_ok_and(|object| files::find(&object, b"__cudaRegisterFunction").is_some())
        };
        if self.lto && kernels.is_empty() && self.own.iter().any(registers_kernels) {
            return Err(lost_kernels("yielded no kernels", log));
        }
        Ok(kernels)
    }

    /// What the library needs besides its own objects, and whether it must still be linked to `cudadevrt`.
    /// `tag` is unique to the library; copies go in `folder`.
    pub(crate) fn members(&self, runner: &Runner<'_>, tag: &str, folder: &Path) -> Result<(Vec<PathBuf>, bool)> {
        let needs_runtime = files::find(&files::read(&self.plan.output)?, DEVICE_RUNTIME.as_bytes()).is_some();
        let mut foreign: Vec<PathBuf> = self.imported_objects().cloned().collect();
        if runner.tools.host.family == Family::Msvc {
            return match self.imported.first() {
                Some(code) => {
                    Err(Error::setting(format!("the device code of {} cannot be imported with MSVC", code.owner))
                        .help("compile its sources in this build, or keep the functions in headers"))
                }
                None => Ok((vec![self.plan.output.clone()], needs_runtime)),
            };
        }
        let runtime = device_runtime(runner).filter(|_| needs_runtime);
        let is_missing = needs_runtime && runtime.is_none();
        foreign.extend(runtime);
        if foreign.is_empty() {
            return Ok((vec![self.plan.output.clone()], is_missing));
        }
        Ok((private::copies(&runner.tools.host, &foreign, &self.plan.output, tag, folder)?, is_missing))
    }
}

fn lost_kernels(what: &str, log: &str) -> Error {
    Error::new(ErrorKind::Compile, format!("the device link {what}"))
        .note(crate::run::messages([log]).join("\n"))
        .help("remove any flag that narrows the link, such as `--kernels-used` or `--use-host-info`")
}

fn device_runtime(runner: &Runner<'_>) -> Option<PathBuf> {
    runner.tools.folders.find("libcudadevrt.a")
}

/// nvlink loads `nvvm/lib64/libnvvm.so`, which the wheels lack. A tree of links in `folder` supplies it;
/// returns that tree's nvcc.
fn mended_wheels(toolkit: &Toolkit, folder: &Path) -> Result<PathBuf> {
    let (root, tree) = (toolkit.root(), folder.join("toolkit"));
    let library =
        files::children(&root.join("lib")).into_iter().find(|path| path.to_string_lossy().contains("libnvvm.so"));
    let Some(library) = library.filter(|_| !root.join("nvvm/lib64/libnvvm.so").exists()) else {
        return Ok(toolkit.nvcc().to_owned());
    };
    files::link(&library, &tree.join("nvvm/lib64/libnvvm.so"))?;
    for path in ["bin", "nvvm", ""].iter().flat_map(|name| files::children(&root.join(name))) {
        let twin = tree.join(path.strip_prefix(root).unwrap_or(&path));
        if !twin.exists() {
            files::link(&path, &twin)?;
        }
    }
    Ok(PathBuf::from("./toolkit/bin/nvcc"))
}
