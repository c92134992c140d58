//! `objdump --runs-on`

use cuda_build_formats::programs::Module;

use super::args::Args;
use super::listing::no_device_code;
use super::render;
use crate::device_code::coverage::Program;
use crate::device_code::gpus::NamedGpu;
use crate::device_code::inventory::{Filter, Inventory};
use crate::failure::{Exit, Result};
use crate::files::binary::Binary;
use crate::ui::{self, BOLD, Format};

pub fn check(args: &Args, read: &[(&Binary, Vec<Module<'_>>)], gpus: &[NamedGpu], except: &[String]) -> Result<Exit> {
    let mut programs = Vec::new();
    for (file, modules) in read {
        // Every image is opened, so that a corrupt one does not count as code for a GPU.
        let inventory = Inventory::open(file, modules, &Filter::default(), true)?;
        programs.push((file, Program::new(file, modules)?, inventory));
    }
    if programs.iter().all(|(_, program, _)| program.is_empty()) {
        return Err(no_device_code(read).note("nothing was checked"));
    }
    let mut exit = Exit::Clean;
    for (file, program, inventory) in programs {
        if program.is_empty() {
            ui::warning(format_args!("{} has no device code", file.path.display()));
            continue;
        }
        if args.message_format == Format::Human {
            outln!("{BOLD}{}{BOLD:#}", ui::plain(&file.path.display().to_string()));
        }
        for gpu in gpus {
            let driver = args.driver.or(gpu.driver);
            let mut coverage = program.coverage(gpu.arch, driver, except);
            program.find_missing_kernels(&mut coverage, &inventory, except);
            match args.message_format {
                Format::Human => render::coverage::human(&coverage, driver),
                Format::Json => render::coverage::json(&file.path, &coverage),
            }
            if !coverage.runs {
                exit = Exit::Findings;
            }
        }
    }
    Ok(exit)
}
