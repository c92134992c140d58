//! Compiling the recording's one source as it is now.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuda_build_engine::{Call, Engine, Inputs, Limits, Mode, Naming, Request, Stop, Store, variables};
use cuda_build_formats::cubin::Cubin;
use cuda_build_formats::names::{demangle, signature};
use cuda_build_formats::options::{self, Role};
use cuda_build_toolkit::{Env, Toolkit};
use tempfile::TempDir;

use super::analysis::compare::elements;
use super::analysis::sweep::Variant;
use super::recording::{Element, Source};
use crate::failure::{Failure, Result};
use crate::files::binary::Binary;
use crate::{files, process, project};

pub struct Compiler<'a> {
    source: &'a Source,
    engine: Engine,
    toolkit: Arc<Toolkit>,
    env: Arc<Env>,
    folder: TempDir,
}

pub struct Compiled {
    pub image: PathBuf,
    pub kernels: Vec<String>,
    pub inputs: Inputs,
}

/// The kernels in any file of device code.
pub fn kernels_in(file: &Binary) -> Result<Vec<String>> {
    let modules = file.modules()?;
    let contents = modules.iter().flat_map(|module| &module.images).filter_map(|image| image.contents().ok().flatten());
    Ok(contents.flat_map(|contents| contents.kernels).collect())
}

impl<'a> Compiler<'a> {
    pub fn new(source: &'a Source, jobs: usize) -> Result<Self> {
        let (own, read) = (project::variables(), variables::all());
        let others = own.all().clone().into_iter().filter(|(name, _)| !read.contains(&&**name));
        let env: Env =
            others.chain(source.call.variables.iter().map(|(name, value)| (name.clone(), value.into()))).collect();
        // An edit in progress is not for the team.
        let store = Store::from_env(
            &own.all().clone().into_iter().filter(|(name, _)| !name.starts_with("CUDA_BUILD_REMOTE")).collect(),
        )?;
        let toolkit = Toolkit::find_in(&[("NVCC", &source.nvcc)].into_iter().collect(), &store)
            .map_err(|it| it.help("give `--record`"))?;
        Ok(Self {
            source,
            engine: Engine::new(store, Limits::jobs(jobs)),
            toolkit: toolkit.into(),
            env: env.into(),
            folder: files::temp_dir()?,
        })
    }

    /// `name` is for its files. The inner error has the compilers' messages.
    pub fn compile(&self, name: usize, variant: &Variant) -> Result<std::result::Result<Compiled, String>> {
        self.run(&name.to_string(), variant, None)
    }

    /// With `then`, that file is compiled after the source, to PTX.
    fn run(&self, name: &str, variant: &Variant, then: Option<&Path>) -> Result<std::result::Result<Compiled, String>> {
        let (virtual_arch, machine) =
            (self.source.virtual_arch.short_name(), self.source.machine_arch.filter(|_| then.is_none()));
        let (kind, code) =
            machine.map_or(("ptx", format!("compute_{virtual_arch}")), |arch| ("cubin", arch.to_string()));
        let (mut arguments, mut source) =
            (vec![format!("-{kind}"), format!("-gencode=arch=compute_{virtual_arch},code={code}")], PathBuf::new());
        for argument in options::parse(&self.source.call.arguments) {
            let is_swept = argument.name == "--define-macro"
                && variant.0.iter().any(|(name, _)| argument.value.split('=').next() == Some(name));
            match (argument.role, then) {
                (Role::Phase | Role::Arch, _) => {}
                (Role::Input, Some(then)) => {
                    arguments.extend([format!("--pre-include={}", argument.value), then.display().to_string()])
                }
                _ => arguments.extend(argument.words.into_iter().filter(|_| !is_swept)),
            }
            source =
                if argument.role == Role::Input { then.map_or(argument.value.into(), Path::to_owned) } else { source };
        }
        arguments.extend(variant.0.iter().map(|(name, value)| format!("-D{name}={value}")));
        let image = self.folder.path().join(format!("{name}.{kind}"));
        let request = Request {
            toolkit: Arc::clone(&self.toolkit),
            call: Call::Compile { source },
            arguments,
            folder: self.source.call.folder.clone(),
            env: Arc::clone(&self.env),
            mode: Mode::Steps,
            naming: Naming::default(),
            output: image.clone(),
            scratch: self.folder.path().join(name),
            record: None,
            after: Vec::new(),
        };
        let result = self.engine.run(vec![request], Arc::new(|_, _| {})).remove(0);
        process::stop_if_interrupted()?;
        match result {
            Ok(done) => Ok(Ok(Compiled { kernels: kernels_in(&Binary::open(&image)?)?, image, inputs: done.inputs })),
            Err(Stop::Failed(failures)) => Ok(Err(failures[0].message.text())),
            Err(Stop::Error(error)) => Err(error.into()),
            Err(Stop::Cancelled) => Err(Failure::interrupted()),
        }
    }

    /// The symbol of an `extern "C"` kernel has no types, so the compiler is asked for one that has them.
    pub fn elements_of(&self, kernel: &str) -> Result<Vec<Option<Element>>> {
        let (path, name) = (self.folder.path().join("types.cu"), "cargo_cuda_types");
        let text = format!(
            "template <class... T> __global__ void {name}(T...) {{}}\n\
             template <class... T> void (*{name}_of(void (*)(T...)))(T...) {{ return {name}<T...>; }}\n\
             const void* {name}_use() {{ return (const void*){name}_of({kernel}); }}\n"
        );
        files::write(&path, text.as_bytes())?;
        let kernels = self.run("types", &Variant::default(), Some(&path))?.map(|it| it.kernels).unwrap_or_default();
        Ok(kernels.iter().find(|symbol| symbol.contains(name)).map(|symbol| elements(symbol)).unwrap_or_default())
    }
}

impl Compiled {
    /// The kernel that takes the place of the `recorded` one. A template's arguments may follow the edit or the sweep.
    pub fn successor(&self, recorded: &str) -> Option<&String> {
        let parts = |symbol: &str| {
            let (name, whole) = (demangle(symbol), signature(symbol));
            (name.split('<').next().map(str::to_owned), whole.strip_prefix(&name).map(str::to_owned))
        };
        let only = |is_it: &dyn Fn(&str) -> bool| {
            let mut found = self.kernels.iter().filter(|symbol| is_it(symbol));
            found.next().filter(|_| found.next().is_none())
        };
        only(&|it| it == recorded)
            .or_else(|| only(&|it| signature(it) == signature(recorded)))
            .or_else(|| only(&|it| parts(it) == parts(recorded)))
    }
}

/// The bytes that a kernel's spills store. Only machine code tells.
pub fn spill_bytes(image: &Path, symbol: &str) -> Option<u64> {
    let data = std::fs::read(image).ok()?;
    Some(Cubin::parse(&data).ok()?.resources().into_iter().find(|it| it.symbol == symbol)?.spills?.store_bytes)
}
