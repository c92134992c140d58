//! `objdump --sizes`

mod owners;
mod render;
mod totals;

use std::collections::HashSet;

use cuda_build_formats::programs::Linkage;
use rayon::prelude::*;

use self::owners::Owners;
use self::totals::Totals;
use super::args::Args;
use super::listing::items;
use crate::cargo::Built;
use crate::device_code::coverage::source_name;
use crate::device_code::inventory::{Inventory, Item};
use crate::failure::Result;
use crate::process;
use crate::ui::{self, Format};

pub fn show(args: &Args, listed: &[Inventory<'_>], built: &Built) -> Result<()> {
    let items: Vec<_> = items(listed).collect();
    let bar = ui::progress("Measuring", Some(items.len() as u64));
    let sizes = items.par_iter().map(|item| {
        bar.inc(1);
        process::stop_if_interrupted()?;
        item.image.size().map_err(|cause| item.file.malformed(cause))
    });
    let sizes: Vec<_> = sizes.collect();
    drop(bar);

    let (owners, mut totals) = (Owners::find(built, items.iter().map(|item| item.image)), Totals::default());
    for (Item { module, image, contents, .. }, size) in items.into_iter().zip(sizes) {
        let mut size = size?;
        if !args.filter.kernels.is_empty() {
            let wanted: HashSet<_> = contents.iter().flat_map(|contents| &contents.kernels).collect();
            size.kernels.retain(|(symbol, _)| wanted.contains(symbol));
            size.whole = Default::default();
            size.kernels.iter().for_each(|&(_, own)| size.whole += own);
        }
        let owner = owners.of(image);
        let source = match module.linkage {
            Linkage::Linked => Some("(device link)"),
            _ => source_name(module, contents.as_ref()).or(module.member.as_deref()),
        };
        totals.add(owner.map(|it| &*it.package), source.or(owner.map(|it| &*it.file)), image.target, size);
    }
    match args.message_format {
        Format::Human => render::human(&Vec::from_iter(listed.iter().map(|listed| listed.file)), &totals),
        Format::Json => render::json(&totals),
    }
    Ok(())
}
