//! Finds the fatbins, cubins and PTX that `include_bytes!` and `include_str!` put among other data.

use memchr::memmem::Finder;

use super::container::{self, Container};
use super::module::{Form, Module};
use crate::bytes::Malformed;
use crate::cubin::Cubin;
use crate::ptx::{self, Ptx};
use crate::{elf, fatbin};

/// The longest comment that is taken as the head of the PTX after it.
const MAX_BANNER_BYTES: usize = 1024;
/// The most that may lie between `.version` and the end of the `.target` line.
const MAX_PTX_HEADER_BYTES: usize = 4096;

/// The modules in `data`, with their offsets in it.
pub(super) fn search(data: &[u8]) -> Result<Vec<Module<'_>>, Malformed> {
    let mut modules = Vec::new();
    let mut searched = 0;
    // Outermost first: a fatbin holds cubins and PTX, and a cubin with line info holds PTX.
    for at in Finder::new(&fatbin::SIGNATURE).find_iter(data) {
        if at < searched || !container::plausibly_starts(&data[at..]) {
            continue;
        }
        let container = Container::parse(&data[at..])
            .map_err(|error| error.within(format_args!("the embedded fatbin at offset {at:#x}")))?;
        search_cubins(&data[..at], searched, &mut modules);
        modules.push(Module::of_container(at, &container));
        searched = at + container.bytes.len();
    }
    search_cubins(data, searched, &mut modules);
    for module in &mut modules {
        module.embedded = true;
    }
    Ok(modules)
}

fn search_cubins<'a>(data: &'a [u8], from: usize, modules: &mut Vec<Module<'a>>) {
    let mut searched = from;
    for at in Finder::new(crate::elf::SIGNATURE).find_iter(&data[from..]).map(|at| from + at) {
        if at < searched || !elf::is_cubin(&data[at..]) {
            continue;
        }
        // Programs that write cubins contain bare ELF headers, so a header that does not parse is skipped.
        let Some(len) = elf::length(&data[at..]) else { continue };
        let Ok(cubin) = Cubin::parse(&data[at..at + len]) else { continue };
        if !cubin.functions.is_empty() {
            search_ptx(&data[..at], searched, modules);
            modules.push(Module::of_image(at, Form::Cubin, cubin.image()));
            searched = at + len;
        }
    }
    search_ptx(data, searched, modules);
}

fn search_ptx<'a>(data: &'a [u8], from: usize, modules: &mut Vec<Module<'a>>) {
    let starts: Vec<usize> = Finder::new(".version")
        .find_iter(&data[from..])
        .map(|at| from + at)
        .filter(|&at| ptx::header(&data[at..data.len().min(at + MAX_PTX_HEADER_BYTES)]).is_some())
        .collect();
    let mut searched = from;
    for (index, &version) in starts.iter().enumerate() {
        let start = banner_start(&data[..version], searched);
        let limit = starts.get(index + 1).copied().unwrap_or(data.len());
        // A header with no function is a template that the program completes at run time.
        if let Some(ptx) = Ptx::parse_prefix(&data[start..limit]).filter(|ptx| ptx.functions().next().is_some()) {
            searched = start + ptx.text.len();
            modules.push(Module::of_image(start, Form::Ptx, ptx.image()));
        }
    }
}

/// Where the compiler's `//` banner at the end of `before` starts, or that end if there is none.
fn banner_start(before: &[u8], floor: usize) -> usize {
    let floor = floor.max(before.len().saturating_sub(MAX_BANNER_BYTES));
    let window = &before[floor..];
    let is_comment = |text: &[u8]| {
        let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        text.ends_with(b"\n") && !text.contains(&0) && lines.all(|line| line.is_empty() || line.starts_with(b"//"))
    };
    let opens_banner = |&at: &usize| matches!(window.get(at + 2), Some(b'\n' | b'\r')) && is_comment(&window[at..]);
    let found = (0..window.len()).filter(|&at| window[at..].starts_with(b"//")).find(opens_banner);
    found.map_or(before.len(), |at| floor + at)
}
