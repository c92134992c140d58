//! Compiling sources again with debug information, in rounds, until the compilers have answered every question.
//! Nothing made here is shipped.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuda_build_engine::{Call, CallRecord, Mode, Request, Stop};
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::{Error, Result};

use super::Compiled;
use crate::bindings::read::{HostSource, Questions, device_interface, exported_functions, host_interface};
use crate::bindings::{Interface, ItemKind, merge};
use crate::manifest::Product;
use crate::pipeline::{Pipeline, batch};
use crate::plan::{Plan, probes};
use crate::report::explain;
use crate::settings::Language;
use crate::tools::Tools;
use crate::{calls, engine};

/// Each round can complete the types that the last one found behind pointers.
const MOST_ROUNDS: usize = 16;

/// One source, for one architecture or for the host.
struct Probe<'a> {
    source: &'a Compiled<'a>,
    /// `None` for the host.
    arch: Option<Arch>,
    questions: Questions,
    /// The last output that compiled.
    output: Option<Vec<u8>>,
    /// The host's first output, which has the debug information.
    debug: Vec<u8>,
    /// The architectures that it stands for.
    archs: Vec<Arch>,
    /// By signature, the symbols that the source has when it is compiled on its own. The host has the device's.
    symbols: BTreeMap<String, String>,
    interface: Interface,
}

struct Prober<'a> {
    pipeline: &'a Pipeline<'a>,
    tools: &'a Tools,
    plan: &'a Plan,
}

/// One interface for each of `sources`.
pub(super) fn run(
    pipeline: &Pipeline<'_>,
    tools: &Tools,
    plan: &Plan,
    sources: &[&Compiled<'_>],
) -> Result<Vec<Interface>> {
    let prober = Prober { pipeline, tools, plan };
    let mut probes = Vec::new();
    for source in sources {
        probes.extend(alike_archs(source).into_iter().map(|archs| Probe::new(source, archs)));
    }
    for round in 0..MOST_ROUNDS {
        // A kernel's stub looks like any host function, so this waits until the kernels are known.
        for source in sources.iter().filter(|_| round == 1 && pipeline.product == Product::Library) {
            let exported = exported_functions(&files::read(&source.unit.output)?);
            let own = probes.iter().filter(|probe| probe.source.unit.id == source.unit.id);
            let host = Probe {
                symbols: own.flat_map(|probe| probe.symbols.clone()).collect(),
                ..Probe::new(source, Vec::new())
            };
            let has_any = exported.is_none_or(|all| all.iter().any(|symbol| host.is_c_function(symbol)));
            probes.extend((has_any && !pipeline.platform.is_msvc()).then_some(host));
        }
        prober.round(round, &mut probes)?;
    }

    let mut interfaces = Vec::new();
    for source in sources {
        let (mut device, mut host) = (Vec::new(), Interface::default());
        for probe in probes.iter().filter(|probe| probe.source.unit.id == source.unit.id) {
            match probe.arch {
                Some(arch) => device.push((arch, probe.interface.clone())),
                None => host.clone_from(&probe.interface),
            }
        }
        if pipeline.product == Product::Library && pipeline.platform.is_msvc() {
            host.warnings.push("host functions have no bindings with MSVC, which writes no DWARF".to_owned());
        }
        interfaces.push(merge::passes(&source.unit.source, device, host)?);
    }
    Ok(interfaces)
}

/// Each set of architectures that saw the same declarations.
fn alike_archs(source: &Compiled<'_>) -> Vec<Vec<Arch>> {
    let text = |arch: Arch| source.done.texts.iter().find(|text| text.arch == arch).map(|text| text.own);
    let mut sets = Vec::<Vec<Arch>>::new();
    for arch in source.unit.archs.iter().flat_map(|archs| archs.iter()) {
        match sets.iter_mut().find(|set| text(arch).is_some() && text(set[0]) == text(arch)) {
            Some(set) => set.push(arch),
            None => sets.push(vec![arch]),
        }
    }
    sets
}

fn unreadable(source: &Path, cause: &str) -> Error {
    Error::toolchain(format!("could not read the debug information of {}: {cause}", source.display()))
        .help("bindings are taken from it: leave out any flag that limits it, such as -dopt, or use bindings(false)")
}

impl<'a> Probe<'a> {
    /// The host's has no `archs`.
    fn new(source: &'a Compiled<'a>, archs: Vec<Arch>) -> Self {
        let (questions, output, debug, symbols, interface) = Default::default();
        Self { source, arch: archs.first().copied(), archs, questions, output, debug, symbols, interface }
    }

    fn is_c_function(&self, symbol: &str) -> bool {
        !["_Z", "__nv", "__cuda"].iter().any(|start| symbol.starts_with(start))
            && symbol != "main"
            && !self.symbols.contains_key(symbol)
    }

    /// Reads the last output, which may leave new questions.
    fn read(&mut self) -> Result<()> {
        let (Some(output), Compiled { unit, wanted, .. }) = (&self.output, self.source) else { return Ok(()) };
        let mut questions = std::mem::take(&mut self.questions);
        let read = if self.arch.is_some() {
            device_interface(&String::from_utf8_lossy(output), wanted, &mut questions)
        } else {
            if self.debug.is_empty() {
                self.debug.clone_from(output);
            }
            let (is_c, is_wanted) = (unit.language == Language::C, &|symbol: &str| self.is_c_function(symbol));
            host_interface(
                &HostSource { object: &self.debug, answers: output, is_c, is_wanted, texts: &wanted.texts },
                &mut questions,
            )
        };
        (self.interface, self.questions) = (read.map_err(|cause| unreadable(&unit.source, &cause))?, questions);
        for item in self.interface.items.iter_mut().filter(|_| self.arch.is_some()) {
            item.symbol = self.symbols.entry(item.signature.clone()).or_insert_with(|| item.symbol.clone()).clone();
            item.notes.archs.extend(self.archs.iter().filter(|_| item.kind == ItemKind::Kernel));
        }
        Ok(())
    }
}

impl Prober<'_> {
    fn round(&self, round: usize, probes: &mut [Probe<'_>]) -> Result<()> {
        let (mut running, mut requests) = (Vec::new(), Vec::new());
        for probe in probes {
            if let Some(request) = self.request(round, probe)? {
                running.push((probe, request.output.clone()));
                requests.push(request);
            }
        }
        if requests.is_empty() {
            return Ok(());
        }
        let _work = WorkDir::new(self.plan.folder.join("work").join("probes"))?;
        let results = engine::get(self.pipeline.env)?.run(requests, Arc::new(|_, _| {}));
        let has_failed = results.iter().any(|result| matches!(result, Err(Stop::Failed(_))));
        for ((probe, output), result) in running.into_iter().zip(results) {
            match result {
                Ok(_) => probe.output = Some(files::read(&output)?),
                // The failure of another stopped it.
                Err(Stop::Cancelled) if has_failed => {
                    probe.questions.ask_again();
                    continue;
                }
                Err(Stop::Failed(failures)) if probe.output.is_some() && !failures[0].is_for_memory() => {
                    let name = output.with_extension(probe.source.unit.source.extension().unwrap_or_default());
                    let errors: String = failures.iter().map(|failure| failure.message.text()).collect();
                    if !probe.questions.drop_refused(&name.file_name().unwrap_or_default().to_string_lossy(), &errors) {
                        return Err(self.failure(probe, Stop::Failed(failures)));
                    }
                }
                Err(stop) => return Err(self.failure(probe, stop)),
            }
            probe.read()?;
        }
        Ok(())
    }

    fn failure(&self, probe: &Probe<'_>, stop: Stop) -> Error {
        let error = explain(self.tools, self.plan, None, vec![(&probe.source.unit.source, stop)]);
        error.within(format!("with {}, for its bindings", if probe.arch.is_some() { "-G" } else { "-g" }))
    }

    /// `None` if the probe has all that it needs.
    fn request(&self, round: usize, probe: &mut Probe<'_>) -> Result<Option<Request>> {
        let (pipeline, Compiled { unit, call, .. }) = (self.pipeline, probe.source);
        let id =
            format!("{}.probe-{}-{round}", unit.id, probe.arch.map_or("host".to_owned(), |arch| arch.short_name()));
        let file = |extension: &str| self.plan.folder.join("objects").join(format!("{id}.{extension}"));
        let mut source: PathBuf = unit.compiled.clone();
        if probe.output.is_some() {
            let Some(text) = probe.questions.next_source(&unit.compiled.to_string_lossy(), probe.arch.is_some()) else {
                return Ok(None);
            };
            source = file(&unit.source.extension().unwrap_or_default().to_string_lossy());
            files::write(&source, text.as_bytes())?;
        }
        let (platform, toolkit) = (&pipeline.platform, &self.tools.toolkit);
        let arguments = match probe.arch {
            Some(arch) => probes::device(platform, unit, &call.arguments, arch, &source)?,
            None => probes::host(platform, self.tools, unit, &call.arguments, probe.output.as_ref().map(|_| &*source))?,
        };
        Ok(Some(Request {
            toolkit: Arc::clone(toolkit),
            call: Call::Compile { source },
            arguments,
            folder: call.folder.clone(),
            env: Arc::new(batch::environment(pipeline.env, self.tools)),
            // Another program's cache must never get the chance to take a probe for shipped code.
            mode: if engine::mode(pipeline.env)? == Mode::Whole { Mode::Whole } else { Mode::Steps },
            output: file(if probe.arch.is_some() { "ptx" } else { "o" }),
            scratch: self.plan.folder.join("work").join("probes").join(&id),
            record: Some((file(CallRecord::EXTENSION), calls::script(&pipeline.package_dir, &pipeline.out_dir))),
            after: Vec::new(),
            naming: Default::default(),
        }))
    }
}
