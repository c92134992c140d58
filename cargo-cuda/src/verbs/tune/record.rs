//! Making a recording: the program runs once to find the launch, and once more to save it.

use std::path::Path;

use cuda_build::{Arch, Variant};
use cuda_build_formats::cubin::Cubin;
use cuda_build_formats::names::demangle;
use cuda_build_formats::options;
use cuda_build_formats::programs::{Kind, Target};

use super::analysis::compare::elements;
use super::args::Args;
use super::compile::kernels_in;
use super::protocol::{Check, Reply, Request};
use super::recording::{self, MODULE, Recording, Source};
use super::replayer::Replayer;
use crate::cargo::Built;
use crate::cargo::runner::{self, Benches, Launch};
use crate::device_code::coverage::pick;
use crate::device_code::kernel_names;
use crate::failure::{At, Failure, Result};
use crate::files::binary::Binary;
use crate::hooks::launches::{Hook, Seen, Watch, saved_modules};
use crate::{files, ui};

const MOST_NAMED: usize = 12;

/// Fills `folder`, which is empty.
pub fn record(args: &Args, hook: &Hook, folder: &Path) -> Result<Recording> {
    let (launches, built) = match &args.file {
        Some(path) => (vec![Launch::file(path)?], Built::default()),
        None => runner::launches(&args.selection(), Benches::Measured, &[])?,
    };
    let [launch] = &launches[..] else {
        return Err(Failure::bad_input("one program must be selected")
            .help("choose it with `--bin`, `--example`, `--test` or `--bench`"));
    };
    ui::status("Running", format_args!("{}, to find the launch", launch.label));
    let seen = choose(args, hook.run(launch.with(&args.args), folder, Watch::Launches)?)?;
    ui::status("Recording", format_args!("launch {} of {}", seen.earlier + 1, ui::plain(&demangle(&seen.symbol))));
    hook.run(launch.with(&args.args), folder, Watch::Launch(&seen))?;
    let saved = std::fs::read(folder.join("launch.json")).ok().and_then(|text| serde_json::from_slice(&text).ok());
    let launch: recording::Launch = saved.ok_or_else(|| {
        Failure::unavailable("the program did not make that launch again").help("choose an earlier one with `--launch`")
    })?;
    let arch = keep_module(folder, &seen.symbol, launch.registers)?;
    let source = source(&built, &seen.symbol, arch);
    let mut recording = Recording {
        made_for: args.made_for(),
        elements: elements(&seen.symbol),
        symbol: seen.symbol,
        launch,
        source,
        outputs: Vec::new(),
    };
    recording.write(folder)?;

    let mut replayer = Replayer::start(folder, None)?;
    let is_repeatable = matches!(replayer.baseline()?.check, Check::Reproduced | Check::NoEffect);
    for (at, _) in recording.pieces().iter().enumerate().filter(|(_, piece)| is_repeatable && piece.parameter.is_some())
    {
        recording.outputs.extend(matches!(replayer.ask(&Request::Probe(at))?, Reply::Probed(true)).then_some(at));
    }
    recording.write(folder).map(|()| recording)
}

fn choose(args: &Args, all: Vec<Seen>) -> Result<Seen> {
    let mut symbols = Vec::from_iter(all.iter().map(|it| it.symbol.clone()));
    symbols.sort();
    symbols.dedup();
    let wanted = Vec::from_iter(symbols.iter().filter(|symbol| kernel_names::matches(&args.kernel, symbol)));
    let matching = Vec::from_iter(all.into_iter().filter(|it| wanted.contains(&&it.symbol)));
    let chosen = match args.launch {
        Some(number) => matching.get(number as usize - 1),
        None => matching.iter().max_by_key(|it| it.ns),
    };
    chosen.cloned().ok_or_else(|| {
        let names = Vec::from_iter(symbols.iter().take(MOST_NAMED).map(|symbol| ui::plain(&demangle(symbol))));
        Failure::bad_input(format!("the program made {} launches of `{}`", matching.len(), ui::one_line(&args.kernel)))
            .note(format!("among the kernels that it launched are: {}", names.join(", ")))
            .help("change `--kernel` or `--launch`; launches from a CUDA graph are not seen")
    })
}

/// Of the modules that have the kernel, keeps the last loaded that fits the launch. Gives its architecture.
fn keep_module(folder: &Path, symbol: &str, registers: u32) -> Result<Arch> {
    let fits = |number: usize| {
        let data = std::fs::read(folder.join(format!("module-{number}"))).ok()?;
        let cubin = Cubin::parse(&data)
            .ok()
            .filter(|it| it.resources().iter().any(|it| it.symbol == symbol && it.registers == registers));
        Some(cubin.map(|cubin| cubin.arch()).map(|arch| (arch, data)))
    };
    let (arch, data) = (0..).map_while(fits).flatten().next().ok_or_else(|| {
        Failure::unavailable("the kernel's module was not seen")
            .help("use a CUPTI of the driver's release: `cargo cuda setup --with cupti`")
    })?;
    saved_modules(folder).try_for_each(|path| std::fs::remove_file(&path).at("remove", &path))?;
    files::write(&folder.join(MODULE), &data).map(|()| arch)
}

/// The one call that compiled the kernel. `arch` is that of the machine code which ran.
fn source(built: &Built, symbol: &str, arch: Arch) -> std::result::Result<Source, String> {
    let mut found = Vec::<Source>::new();
    for (script, build) in built.builds() {
        for (record, call) in
            build.sources.iter().filter_map(|it| Some((it, it.call.as_ref().filter(|call| call.inputs.is_empty())?)))
        {
            let Some(file) = Binary::open(&call.output)
                .ok()
                .filter(|file| kernels_in(file).is_ok_and(|all| all.iter().any(|it| it == symbol)))
            else {
                continue;
            };
            let modules = file.modules().map_err(|failure| failure.message)?;
            let Some((Target { kind, arch: own }, toolkit)) = modules
                .first()
                .and_then(|it| Some(it.images[pick(&it.images, arch.with_variant(Variant::Plain))?].target))
                .zip(build.toolkit.as_ref())
            else {
                continue;
            };
            let arguments = options::parse(&call.arguments);
            if arguments
                .iter()
                .any(|it| it.name == "--device-c" || (it.name == "--relocatable-device-code" && it.value == "true"))
            {
                return Err("its code is relocatable".to_owned());
            }
            let from = |gencode: &options::Argument| {
                gencode
                    .value
                    .strip_prefix("arch=")?
                    .split_once(',')
                    .filter(|(_, code)| code.contains(&own.to_string()))?
                    .0
                    .parse()
                    .ok()
            };
            let virtual_arch = arguments.iter().filter(|_| kind == Kind::Sass).find_map(from).unwrap_or(own);
            let (path, nvcc, machine_arch) =
                (record.path.clone(), toolkit.nvcc.clone(), (kind == Kind::Sass).then_some(own));
            found.push(Source {
                path,
                nvcc,
                call: call.clone(),
                is_foreign: script.is_foreign,
                virtual_arch,
                machine_arch,
            });
        }
    }
    found.dedup_by(|one, other| one.path == other.path && one.call.arguments == other.call.arguments);
    match &found[..] {
        [] => Err("no build script compiled it, or only in a call that also links".to_owned()),
        [only] => Ok(only.clone()),
        [one, other, ..] => Err(format!("both {} and {} have it", one.path.display(), other.path.display())),
    }
}
