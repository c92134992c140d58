//! The images of a file that the user asked about, opened so as to see their kernels.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cuda_build::{Arch, Variant};
use cuda_build_formats::names::demangle;
use cuda_build_formats::programs::{Contents, Image, Linkage, Module, Target};
use rayon::prelude::*;

use crate::device_code::kernel_names;
use crate::failure::Failure;
use crate::files::binary::Binary;
use crate::ui::suggestions::near_names;

/// A plain listing decompresses at most this much, which takes about a second.
const MAX_BYTES_TO_OPEN: u64 = 256 << 20;

/// `--kernel` and `--arch`. An empty list lets everything through.
#[derive(Debug, Default, Clone, clap::Args)]
pub struct Filter {
    /// Only these kernels: a name, a mangled symbol, or a glob
    #[arg(short, long = "kernel", value_name = "GLOB")]
    pub kernels: Vec<String>,
    /// Only these architectures; 90 includes 90a
    #[arg(short, long = "arch", value_name = "ARCH", value_delimiter = ',')]
    pub archs: Vec<Arch>,
}

impl Filter {
    pub fn wants_arch(&self, arch: Arch) -> bool {
        self.archs.is_empty() || self.archs.iter().any(|&wanted| includes(wanted, arch))
    }

    pub fn wants_symbol(&self, symbol: &str) -> bool {
        self.kernels.is_empty() || names_kernel(&self.kernels, symbol)
    }

    /// Refuses an `--arch` that matches nothing.
    pub fn check_archs(&self, present: BTreeSet<Arch>) -> Result<(), Failure> {
        let Some(absent) = self.archs.iter().find(|&&wanted| !present.iter().any(|&arch| includes(wanted, arch)))
        else {
            return Ok(());
        };
        let names: Vec<_> = present.iter().map(|arch| arch.short_name()).collect();
        Err(Failure::bad_input(format!("there is no code for {absent}"))
            .help(format!("give `--arch` one of: {}", names.join(" "))))
    }

    /// Refuses a `--kernel` that matches nothing, with the names that come nearest.
    pub fn check_kernels<'s>(&self, symbols: impl IntoIterator<Item = &'s String>) -> Result<(), Failure> {
        if self.kernels.is_empty() {
            return Ok(());
        }
        let symbols: BTreeSet<_> = symbols.into_iter().collect();
        let is_miss = |pattern: &&String| !symbols.iter().any(|symbol| kernel_names::matches(pattern, symbol));
        let Some(miss) = self.kernels.iter().find(is_miss) else { return Ok(()) };
        let near = near_names(&demangle(miss), symbols.iter().map(|symbol| demangle(symbol)));
        let heading = if near.is_empty() { "there are no kernels" } else { "the nearest names are:" };
        let failure = Failure::bad_input(format!("no kernel matches `{miss}`")).note(heading);
        Err(near
            .iter()
            .fold(failure, |failure, name| failure.note(format!("  {name}")))
            .help("give a name, a mangled symbol, or a glob such as 'gemm*'"))
    }
}

pub(super) fn names_kernel(patterns: &[String], symbol: &str) -> bool {
    patterns.iter().any(|pattern| kernel_names::matches(pattern, symbol))
}

fn includes(wanted: Arch, arch: Arch) -> bool {
    wanted == arch || wanted == arch.with_variant(Variant::Plain)
}

/// An image, with the file and the module that hold it.
pub struct Item<'a> {
    pub file: &'a Binary,
    /// The module's number in the file, from 1.
    pub number: usize,
    pub module: &'a Module<'a>,
    pub image: &'a Image<'a>,
    /// `None` if it was not opened, or cannot be.
    pub contents: Option<Contents>,
}

/// A file, and the part of it that was asked about.
pub struct Inventory<'a> {
    pub file: &'a Binary,
    pub modules: &'a [Module<'a>],
    pub items: Vec<Item<'a>>,
    /// What the images would have unpacked to, if that was too much to open them.
    pub unopened_bytes: Option<u64>,
}

impl<'a> Inventory<'a> {
    /// The images of the wanted architectures. Unless `thorough`, they are not decompressed if they are very large.
    pub fn open(file: &'a Binary, modules: &'a [Module<'a>], filter: &Filter, thorough: bool) -> Result<Self, Failure> {
        let mut items = Vec::new();
        for (index, module) in modules.iter().enumerate() {
            let wanted = module.images.iter().filter(|image| filter.wants_arch(image.target.arch));
            items.extend(wanted.map(|image| Item { file, number: index + 1, module, image, contents: None }));
        }
        let cost: u64 = items.iter().map(|item| item.image.cost_to_open()).sum();
        if cost > MAX_BYTES_TO_OPEN && !thorough {
            return Ok(Self { file, modules, items, unopened_bytes: Some(cost) });
        }
        let opened: Vec<_> = items.par_iter().map(|item| item.image.contents()).collect();
        for (item, contents) in items.iter_mut().zip(opened) {
            item.contents = contents.map_err(|cause| file.malformed(cause))?;
        }
        Ok(Self { file, modules, items, unopened_bytes: None })
    }

    /// Drops the functions that `--kernel` does not name, and the images that are left with none.
    pub fn narrow(&mut self, filter: &Filter) {
        if filter.kernels.is_empty() {
            return;
        }
        let mut verdicts = HashMap::new();
        let mut wanted =
            |symbol: &String| *verdicts.entry(symbol.clone()).or_insert_with(|| filter.wants_symbol(symbol));
        self.items.retain_mut(|item| {
            item.contents.as_mut().is_some_and(|contents| {
                contents.kernels.retain(&mut wanted);
                contents.functions.retain(&mut wanted);
                !contents.kernels.is_empty() || !contents.functions.is_empty()
            })
        });
    }

    /// Drops the machine code of rdc parts where a device link has the final code.
    pub fn prefer_linked(&mut self) {
        let linked = self.items.iter().filter(|item| item.module.linkage == Linkage::Linked);
        let linked: BTreeSet<Target> = linked.map(|item| item.image.target).collect();
        self.items.retain(|item| item.module.linkage != Linkage::Relocatable || !linked.contains(&item.image.target));
    }

    /// Each kernel's symbol, with the images that have it.
    pub fn kernels(&self) -> BTreeMap<&str, BTreeSet<Target>> {
        let mut kernels = BTreeMap::<_, BTreeSet<_>>::new();
        for item in &self.items {
            for symbol in item.contents.iter().flat_map(|contents| &contents.kernels) {
                kernels.entry(symbol.as_str()).or_default().insert(item.image.target);
            }
        }
        kernels
    }
}
