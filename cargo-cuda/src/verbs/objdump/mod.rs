//! `cargo cuda objdump`

mod code;
mod extract;
mod runs_on;

use std::path::PathBuf;

use cuda_build::ArchList;

use crate::analysis::driver_need::DriverLevel;
use crate::analysis::inventory::{Filter, Inventory};
use crate::binary::{Binary, Module};
use crate::failure::{Exit, Failure, Result};
use crate::render;
use crate::subject::Subject;
use crate::ui::Format;

/// List the device code in a program, disassemble it, or check which GPUs it runs on
#[derive(Debug, clap::Args)]
#[command(
    group(clap::ArgGroup::new("code").multiple(true).conflicts_with_all(["cfg", "extract", "runs_on"])),
    after_help = "Examples:\n  cargo cuda objdump --release --bin app\n  \
                  cargo cuda objdump --sass --kernel 'matmul*' --arch 90\n  \
                  cargo cuda objdump --file ./app --runs-on 7.5,8.6,12.0"
)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show machine code with its source, and sum up the instructions
    #[arg(long, group = "code")]
    sass: bool,
    /// Show PTX with its source
    #[arg(long, group = "code")]
    ptx: bool,
    /// Show the ELF sections of each cubin
    #[arg(long, group = "code")]
    elf: bool,
    /// Print one kernel's control-flow graph as DOT
    #[arg(long, conflicts_with_all = ["extract", "runs_on"])]
    cfg: bool,
    /// Write the graph to this file; as SVG if it ends in .svg, which needs Graphviz
    #[arg(short, long, value_name = "FILE", requires = "cfg", conflicts_with_all = ["code", "extract", "runs_on"])]
    output: Option<PathBuf>,
    /// Write each image to a file in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "runs_on")]
    extract: Option<PathBuf>,
    /// Check these GPUs, such as 7.5,8.6,12.0 or native; exits 1 if one is not covered
    #[arg(long, value_name = "LIST", conflicts_with_all = ["kernels", "archs"])]
    runs_on: Option<ArchList>,
    /// The driver that those GPUs have, such as 580 or 13.0
    #[arg(long, value_name = "VERSION", requires = "runs_on", conflicts_with_all = ["code", "cfg", "extract", "Filter"])]
    driver: Option<DriverLevel>,
    /// A module that may lack code, named by its source file or its kernels
    #[arg(long, value_name = "GLOB", requires = "runs_on", conflicts_with_all = ["code", "cfg", "extract", "Filter"])]
    except: Vec<String>,
    /// How to print the results
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: Format,
    #[command(flatten)]
    subject: Subject,
}

/// A file, and the part of it that was asked about.
struct Listed<'a> {
    file: &'a Binary,
    modules: &'a [Module<'a>],
    inventory: Inventory<'a>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let gpus = args.runs_on.as_ref().map(crate::gpus::resolve).transpose()?;
    let found = args.subject.find()?;
    let files =
        found.files.iter().chain(&found.dependencies).map(|path| Binary::open(path)).collect::<Result<Vec<_>>>()?;
    let mut read = files.iter().map(|file| Ok((file, file.modules()?))).collect::<Result<Vec<_>>>()?;
    read.retain(|(file, modules)| !modules.is_empty() || found.files.contains(&file.path));
    if let Some(gpus) = gpus {
        return runs_on::check(args, &read, &gpus);
    }

    let shows_code = args.sass || args.ptx || args.elf;
    let only_lists = !shows_code && !args.cfg && args.extract.is_none();
    if read.iter().all(|(_, modules)| modules.is_empty()) && (!only_lists || read.is_empty()) {
        return Err(no_device_code(&read));
    }
    let thorough = shows_code || args.cfg || !args.filter.kernels.is_empty();
    let listed = select(&read, &args.filter, thorough)?;
    match &args.extract {
        Some(folder) => extract::write(&listed, folder, args.message_format)?,
        None if args.cfg => code::graph(args, listed)?,
        None if shows_code => code::show(args, listed, found.root)?,
        None => listed.iter().for_each(|Listed { file, modules, inventory }| match args.message_format {
            Format::Human => render::images::human(file, modules, inventory),
            Format::Json => render::images::json(file, modules, inventory),
        }),
    }
    Ok(Exit::Clean)
}

/// Applies `--arch` and `--kernel`. It is an error if they leave nothing.
fn select<'a>(read: &'a [(&'a Binary, Vec<Module<'a>>)], filter: &Filter, thorough: bool) -> Result<Vec<Listed<'a>>> {
    let mut listed = Vec::new();
    for (file, modules) in read {
        let inventory = Inventory::take(modules, filter, thorough).map_err(|cause| file.malformed(cause))?;
        listed.push(Listed { file, modules, inventory });
    }
    let images = read.iter().flat_map(|(_, modules)| modules).flat_map(|module| &module.images);
    let present: std::collections::BTreeSet<_> = images.map(|image| image.target.arch).collect();
    if present.is_empty() {
        return Ok(listed);
    }
    filter.check_archs(present)?;
    let contents = listed.iter().flat_map(|listed| &listed.inventory.items).filter_map(|item| item.contents.as_ref());
    filter.check_kernels(contents.flat_map(|contents| contents.kernels.iter().chain(&contents.functions)))?;
    listed.iter_mut().for_each(|listed| listed.inventory.narrow(filter));
    Ok(listed)
}

fn no_device_code(read: &[(&Binary, Vec<Module<'_>>)]) -> Failure {
    let subject = match read {
        [(file, _)] => file.path.display().to_string(),
        _ => "the selection".to_owned(),
    };
    Failure::unavailable(format!("{subject} has no device code"))
        .help("select a program that uses its kernels: the linker drops those that nothing refers to")
}
