//! `objdump --sass`, `--ptx`, `--elf` and `--cfg`

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::bytes::printable;
use cuda_build_formats::cubin::Cubin;
use cuda_build_formats::names::{demangle, signature};
use cuda_build_formats::programs::Kind;
use cuda_build_formats::ptx::Ptx;
use rayon::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use super::args::Args;
use super::instruction_mix::InstructionMix;
use super::listing::items;
use super::nvdisasm::{self, Function, Line};
use super::render::disassembly;
use crate::device_code::coverage::describe;
use crate::device_code::inventory::{Inventory, Item};
use crate::failure::{At, Failure, Result};
use crate::files;
use crate::nvidia::tools::{Tool, other_release};
use crate::process;
use crate::source::Sources;
use crate::ui::{self, BOLD, Format};

/// How many choices an ambiguous `--cfg` lists.
const MAX_CHOICES: usize = 20;
/// The machine code that one call of nvdisasm gets. Its listing takes about forty times the memory.
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Each function counts for this much at least, which keeps their numbers within the length of one argument.
const MIN_FUNCTION_BYTES: usize = 512;

pub fn show(args: &Args, mut listed: Vec<Inventory<'_>>, root: PathBuf) -> Result<()> {
    listed.iter_mut().for_each(Inventory::prefer_linked);
    let mut sources = Sources::of_workspace(Some(root));
    let cubins = if args.sass || args.elf { of_kind(&listed, Kind::Sass)? } else { Vec::new() };
    let texts = if args.ptx { of_kind(&listed, Kind::Ptx)? } else { Vec::new() };
    // A few cubins at a time, so that every core has work and the listings in memory stay few.
    for cubins in cubins.chunks(process::cores()) {
        let on_disk = cubins.iter().map(|item| OnDisk::write(item)).collect::<Result<Vec<_>>>()?;
        let mut jobs = Vec::new();
        for (item, cubin) in cubins.iter().zip(&on_disk) {
            jobs.extend(args.elf.then_some((item, cubin, None)));
            jobs.extend(batches(&cubin.functions).filter(|_| args.sass).map(|batch| (item, cubin, Some(batch))));
        }
        for jobs in jobs.chunks(process::cores()) {
            let dumps = jobs.par_iter().map(|&(_, cubin, batch)| match batch {
                Some(functions) => nvdisasm::listings(&cubin.path, functions).map(Dump::Sass),
                None => elf_sections(&cubin.path).map(Dump::Elf),
            });
            for (&(item, _, batch), dump) in jobs.iter().zip(dumps.collect::<Vec<_>>()) {
                match dump? {
                    Dump::Elf(text) => print(args, "elf", item, None, &ui::plain(&text), None),
                    Dump::Sass(listings) => {
                        for (function, lines) in batch.into_iter().flatten().zip(listings) {
                            let (text, mix) = (disassembly::sass(&lines, &mut sources), instruction_mix(&lines));
                            print(args, "sass", item, Some(&function.symbol), &text, Some(&mix));
                        }
                    }
                }
            }
        }
    }
    for item in texts {
        let data = item.image.data().map_err(|cause| item.file.malformed(cause))?;
        let ptx = Ptx::parse(&data).map_err(|cause| item.file.malformed(cause))?;
        if args.filter.kernels.is_empty() {
            print(args, "ptx", item, None, &disassembly::ptx(&ptx, 0..data.len(), &mut sources), None);
            continue;
        }
        let selected = selected(item);
        for function in ptx.functions().filter(|function| selected.contains(&function.symbol)) {
            let text = disassembly::ptx(&ptx, function.span.clone(), &mut sources);
            print(args, "ptx", item, Some(&function.symbol), &text, None);
        }
    }
    Ok(())
}

/// What a tool said of a cubin.
enum Dump {
    Elf(String),
    /// For each function of a batch.
    Sass(Vec<Vec<Line>>),
}

fn elf_sections(cubin: &Path) -> Result<String> {
    process::stdout_of(Command::new(Tool::Cuobjdump.require()?).arg("--dump-elf").arg(cubin)).map_err(other_release)
}

/// The functions for each call of nvdisasm.
fn batches(mut functions: &[Function]) -> impl Iterator<Item = &[Function]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |function: &&Function| {
            let before = bytes;
            bytes += function.bytes.max(MIN_FUNCTION_BYTES);
            before < MAX_BATCH_BYTES
        };
        let batch;
        (batch, functions) = functions.split_at(functions.iter().take_while(fits).count());
        (!batch.is_empty()).then_some(batch)
    })
}

fn instruction_mix(lines: &[Line]) -> InstructionMix {
    InstructionMix::of(lines.iter().filter_map(|line| match line {
        Line::Instruction(instruction) => Some(instruction.mnemonic.as_str()),
        _ => None,
    }))
}

fn print(args: &Args, kind: &str, item: &Item<'_>, symbol: Option<&str>, text: &str, mix: Option<&InstructionMix>) {
    let target = item.image.target;
    if args.message_format == Format::Json {
        let text = anstream::adapter::strip_str(text).to_string();
        let fields = json!({
            "kind": kind, "arch": target, "module": item.number,
            "name": symbol.map(demangle), "symbol": symbol, "text": text, "mix": mix,
        });
        return ui::json("code", &fields);
    }
    let place = format!("module {} {}", item.number, describe(item.module, item.contents.as_ref()));
    let title = symbol.map_or(String::new(), |symbol| format!("{} for ", signature(symbol)));
    outln!("{BOLD}{title}{target}{BOLD:#}, {}\n{text}", place.trim_end());
    if let Some(mix) = mix {
        outln!("{}", disassembly::mix(mix));
    }
    if kind != "elf" && item.contents.as_ref().is_some_and(|contents| !contents.line_info) {
        static HINT: std::sync::Once = std::sync::Once::new();
        HINT.call_once(|| ui::warning("there is no line info; compile with `-lineinfo` to see the source"));
    }
}

pub fn graph(args: &Args, mut listed: Vec<Inventory<'_>>) -> Result<()> {
    listed.iter_mut().for_each(Inventory::prefer_linked);
    let cubins = of_kind(&listed, Kind::Sass)?;
    let contents = || cubins.iter().filter_map(|item| item.contents.as_ref());
    let mut symbols: BTreeSet<_> = contents().flat_map(|contents| &contents.kernels).collect();
    if symbols.is_empty() {
        symbols = contents().flat_map(|contents| &contents.functions).collect();
    }
    let (1, Some(&symbol)) = (symbols.len(), symbols.first()) else {
        let choices =
            symbols.iter().take(MAX_CHOICES).map(|symbol| format!("--kernel {symbol}  # {}", signature(symbol)));
        return Err(Failure::bad_input(format!("a graph shows one kernel, and {} are selected", symbols.len()))
            .note(choices.collect::<Vec<_>>().join("\n"))
            .help("choose one with `--kernel`"));
    };
    let having = cubins.iter().filter(|item| selected(item).contains(symbol));
    let Some(&item) = having.max_by_key(|item| item.image.target) else { return Ok(()) };
    ui::status("Drawing", format_args!("{} for {}", demangle(symbol), item.image.target));
    let cubin = OnDisk::write(item)?;
    let Some(function) = cubin.functions.iter().find(|function| function.symbol == *symbol) else { return Ok(()) };
    let dot = nvdisasm::control_flow(&cubin.path, function)?;
    match &args.output {
        Some(path) => {
            let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            let drawing = if is_svg { svg(&dot, cubin.folder.path())? } else { dot };
            files::replace(path, drawing.as_bytes(), None)?;
        }
        None if args.message_format == Format::Json => print(args, "cfg", item, Some(symbol), &dot, None),
        None => outln!("{}", ui::plain(dot.trim_end())),
    }
    Ok(())
}

fn svg(dot: &str, folder: &Path) -> Result<String> {
    let graphviz = which::which("dot").map_err(|_| {
        Failure::unavailable("SVG needs Graphviz, and its `dot` was not found")
            .help("install the `graphviz` package, or write to a .dot file")
    })?;
    let input = folder.join("graph.dot");
    std::fs::write(&input, dot).at("write", &input)?;
    process::stdout_of(Command::new(graphviz).arg("-Tsvg").arg(input))
}

fn selected<'i>(item: &'i Item<'_>) -> HashSet<&'i String> {
    item.contents.iter().flat_map(|contents| contents.kernels.iter().chain(&contents.functions)).collect()
}

/// The selected images of one kind. It is an error if there are none.
fn of_kind<'l, 'a>(listed: &'l [Inventory<'a>], kind: Kind) -> Result<Vec<&'l Item<'a>>> {
    let wanted: Vec<_> = items(listed).filter(|item| item.image.target.kind == kind).collect();
    if !wanted.is_empty() {
        return Ok(wanted);
    }
    let present: BTreeSet<_> = items(listed).map(|item| item.image.target).collect();
    let (missing, help) = match kind {
        Kind::Ptx => ("PTX", "use `--sass`, or build with an entry such as 90+PTX"),
        _ => ("machine code", "use `--ptx`, or build machine code for this architecture"),
    };
    Err(Failure::bad_input(format!("the selection has no {missing}"))
        .note(format!("it has: {}", crate::ui::columns::joined(present, " ")))
        .help(help))
}

/// A cubin where NVIDIA's tools can read it.
struct OnDisk {
    folder: TempDir,
    path: PathBuf,
    /// Only the selected ones.
    functions: Vec<Function>,
}

impl OnDisk {
    fn write(item: &Item<'_>) -> Result<Self> {
        let data = item.image.data().map_err(|cause| item.file.malformed(cause))?;
        let cubin = Cubin::parse(&data).map_err(|cause| item.file.malformed(cause))?;
        let functions = cubin.functions.iter().map(|function| {
            let code = &cubin.elf.sections[function.section];
            let (section, bytes) = (printable(code.name), code.data.len());
            Function { symbol: function.symbol(), index: function.index, section, bytes }
        });
        let selected = selected(item);
        let functions = functions.filter(|function| selected.contains(&function.symbol)).collect();
        let folder = files::scratch()?;
        let path = folder.path().join("image.cubin");
        std::fs::write(&path, &data).at("write", &path)?;
        Ok(Self { folder, path, functions })
    }
}
