//! Kernels that `compile_ptx` leaves out, because they exist only for a later architecture of the list.

use cuda_build_engine::{Answer, Call, Done, Query};
use cuda_build_formats::bytes::find;
use cuda_build_formats::elf;
use cuda_build_formats::names::{ShortNames, demangle};
use cuda_build_formats::ptx::Ptx;
use cuda_build_toolkit::arch::{Arch, Archs};
use cuda_build_toolkit::{ErrorKind, Result, files};

use super::batch::{Batch, Item};
use super::{Pipeline, Reply};
use crate::plan::{Plan, Unit};
use crate::tools::Tools;

/// How many kernels a warning names.
const NAMED: usize = 6;

/// The names of a PTX file's kernels. Symbols will not do, since private ones hold a hash.
fn kernels(ptx: &[u8]) -> Vec<String> {
    Ptx::parse(ptx).iter().flat_map(Ptx::kernels).map(|kernel| demangle(&kernel.symbol)).collect()
}

impl Pipeline<'_> {
    /// Whether anything but the toolkit's own headers asks which architecture it is compiled for.
    fn asks_for_the_architecture(&self, tools: &Tools, unit: &Unit, done: &Done) -> bool {
        let asks = |text: &[u8]| find(text, b"__CUDA_ARCH").is_some();
        let toolkit: Vec<_> =
            tools.folders.include_dirs.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        let in_file = |path: &String| {
            let path = self.package_dir.join(path);
            let is_toolkit = toolkit.iter().any(|folder| path.starts_with(folder) && !folder.ends_with("usr/include"));
            let is_program =
                tools.toolkit.parts().chain(&tools.host.parts).any(|part| part.file_name() == path.file_name());
            !is_toolkit
                && !is_program
                && files::read(&path).is_ok_and(|text| !text.starts_with(elf::SIGNATURE) && asks(&text))
        };
        unit.arguments.iter().any(|argument| asks(argument.as_bytes()))
            || done.inputs.states.iter().any(|state| match (&state.query, &state.answer) {
                (Query::Path(path), Answer::File(_)) => in_file(path),
                _ => false,
            })
    }

    /// `lists` has each unit's whole list, of which only the lowest architecture was built.
    pub(super) fn warn_of_lost_kernels(
        &self,
        reply: &mut Reply,
        tools: &Tools,
        plan: &Plan,
        lists: &[&Archs],
        done: &[Done],
    ) -> Result<()> {
        let (mut batch, mut probes) = (Batch::new(self, tools, plan)?, Vec::new());
        for ((unit, list), done) in plan.units.iter().zip(lists).zip(done) {
            if list.targets().len() < 2 || !self.asks_for_the_architecture(tools, unit, done) {
                continue;
            }
            for arch in list.iter().skip(1) {
                let id = format!("{}.{arch}", unit.id);
                let output = plan.folder.join("objects").join(format!("{id}.ptx"));
                let mut arguments = unit.arguments.clone();
                arguments.retain(|argument| !argument.starts_with("-gencode=") && argument != "-lineinfo");
                arguments.insert(1, format!("-arch={}", arch.virtual_name()));
                // Only the names are wanted, and optimising is nine tenths of the time.
                if tools.toolkit.has_option("Ofast-compile") && !arguments.iter().any(|flag| flag == "-G") {
                    arguments.insert(1, "--Ofast-compile=max".to_owned());
                }
                let (path, call) = (&unit.source, Call::Compile { source: unit.compiled.clone() });
                batch.add(Item {
                    id: &id,
                    path,
                    archs: None,
                    call,
                    arguments: &arguments,
                    output: &output,
                    after: Vec::new(),
                });
                probes.push((unit, list, arch, output));
            }
        }
        match batch.run(self, reply) {
            Err(error) if error.kind() == ErrorKind::Compile => {
                let cause = error.to_string();
                let cause = cause.lines().take(2).map(str::trim).collect::<Vec<_>>().join(": ");
                reply
                    .warnings
                    .push(format!("{}: kernels for later architectures were not looked for: {cause}", self.name));
                return Ok(());
            }
            result => result?,
        };

        let mut lost: Vec<String> = Vec::new();
        for (index, (unit, list, arch, output)) in probes.iter().enumerate() {
            // A kernel is named once, with the first architecture that has it.
            let mut known = kernels(&files::read(&unit.output)?);
            for (.., earlier) in probes[..index].iter().filter(|(other, ..)| other.id == unit.id) {
                known.extend(kernels(&files::read(earlier)?));
            }
            let mut names = kernels(&files::read(output)?);
            names.retain(|name| !known.contains(name));
            lost.extend((!names.is_empty()).then(|| line(unit, list, *arch, &names)));
        }
        if !lost.is_empty() {
            let name = self.name;
            reply.warnings.append(&mut lost);
            reply.warnings.push(format!(
                "  help: compile_ptx keeps one architecture; for PTX of each, use compile_fatbin(\"{name}\") with virtual \
                 architectures, as in archs(\"75-virtual,80-virtual\")"
            ));
        }
        Ok(())
    }
}

fn line(unit: &Unit, list: &Archs, arch: Arch, names: &[String]) -> String {
    let file = unit.source.file_name().unwrap_or_default().to_string_lossy();
    let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    let short = ShortNames::new(names);
    let named: Vec<&str> = names.iter().take(NAMED).map(|name| short.get(name)).collect();
    let (lowest, names) = (list.targets()[0].arch, named.join(", "));
    format!("{file}: the PTX is for {lowest} and lacks {names}{more}, which the source has for {arch}")
}
