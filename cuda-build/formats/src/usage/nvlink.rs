//! Reading `nvlink -v --dump-callgraph`: the final resource usage of relocatable code.

use std::collections::BTreeSet;

use super::{Assembled, Kernel, KernelIndex, info, split_target};
use crate::arch::Arch;
use crate::names::{demangle, identifier};

/// nvlink counts the driver's reserved shared memory on sm_90, and nowhere else.
const RESERVED_ON_SM_90: u32 = 1024;

/// The kernels of a device link. `first` is its first architecture: nvlink does not name an only one.
///
/// nvlink gives no spills. They come from what ptxas `assembled`: each kernel's own, and those of the
/// functions that the call graph says it can reach.
pub fn linked_kernels(log: &str, first: Arch, assembled: &Assembled) -> Vec<Kernel> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for (line, target) in log.lines().map(split_target) {
        let Some(text) = info(line, "nvlink") else { continue };
        if let Some(symbol) = text.strip_prefix("Function properties for '").and_then(|rest| rest.strip_suffix("':")) {
            kernels.push(Kernel::new(symbol, target.unwrap_or(first)));
        } else if let (true, Some(kernel)) = (text.starts_with("used "), kernels.last_mut()) {
            kernel.read_usage(text);
            if kernel.arch.number() == 90 {
                kernel.shared_bytes = kernel.shared_bytes.saturating_sub(RESERVED_ON_SM_90);
            }
        }
    }

    let own = KernelIndex::new(&assembled.kernels);
    let spilling =
        assembled.functions.iter().filter(|function| function.spill_store_bytes.max(function.spill_load_bytes) > 0);
    let spilling: Vec<_> = spilling.map(|function| (identifier(&demangle(&function.symbol)), function)).collect();
    let graph = if spilling.is_empty() { Vec::new() } else { call_graph(log) };
    for kernel in &mut kernels {
        if let Some(own) = own.find(&kernel.symbol, Some(kernel.arch)) {
            kernel.add_spills(own.spill_store_bytes.unwrap_or(0), own.spill_load_bytes.unwrap_or(0));
            kernel.source.clone_from(&own.source);
        }
        // The graph is in nvlink's own spelling, so functions are told apart by identifier alone. Among
        // overloads and instances of a template the worst counts, which may overstate but never hides.
        for callee in callees(&graph, kernel) {
            let arch = kernel.arch;
            let same = spilling
                .iter()
                .filter(|(name, function)| *name == callee && function.arch.is_none_or(|own| own == arch));
            if let Some((_, worst)) = same.max_by_key(|(_, function)| function.spill_store_bytes) {
                kernel.add_spills(worst.spill_store_bytes, worst.spill_load_bytes);
            }
        }
    }
    kernels
}

struct Node {
    /// The architecture's number, and the node's own.
    id: (u32, u32),
    identifier: String,
    is_kernel: bool,
    calls: Vec<u32>,
}

/// The nodes of every architecture in order, from lines such as "3: ^k2(float *) [24] -> 4 2".
fn call_graph(log: &str) -> Vec<Node> {
    let (mut graph, mut arch) = (Vec::new(), 0);
    for line in log.lines().map(|line| split_target(line).0) {
        if let Some(name) = line.strip_prefix("callgraph for ") {
            arch = name.trim_end_matches(':').parse().map_or(0, Arch::number);
        }
        let node = || {
            let (number, rest) = line.split_once(": ")?;
            let (name, calls) = rest.rsplit_once(" ->")?;
            let name = name.rsplit_once(" [").map_or(name, |(name, _)| name);
            let calls = calls.split_whitespace().filter_map(|callee| callee.parse().ok()).collect();
            let identifier = identifier(name.trim_start_matches(['^', '&']));
            Some(Node { id: (arch, number.parse().ok()?), identifier, is_kernel: name.contains('^'), calls })
        };
        if let Some(node) = node() {
            graph.push(node);
        }
    }
    graph.sort_by_key(|node| node.id);
    graph
}

fn callees(graph: &[Node], kernel: &Kernel) -> Vec<String> {
    let (arch, name) = (kernel.arch.number(), identifier(&kernel.name));
    let (mut pending, mut reached, mut names) = (Vec::new(), vec![false; graph.len()], Vec::new());
    for root in graph.iter().filter(|node| node.is_kernel && node.id.0 == arch && node.identifier == name) {
        pending.extend_from_slice(&root.calls);
    }
    while let Some(number) = pending.pop() {
        match graph.binary_search_by_key(&(arch, number), |node| node.id) {
            Ok(at) if !reached[at] => {
                reached[at] = true;
                names.push(graph[at].identifier.clone());
                pending.extend_from_slice(&graph[at].calls);
            }
            _ => {}
        }
    }
    Vec::from_iter(BTreeSet::from_iter(names))
}

pub(super) fn is_call_graph_line(line: &str) -> bool {
    let numbered = line.split_once(':').is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    let legend = line.starts_with("# ") && line.contains(" // s ");
    numbered || legend || line.starts_with("callgraph for ") || line.contains(" propagated to entry ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::usage::Function;

    /// From CUDA 13.2, shortened.
    const LINK: &str = "\
callgraph for sm_90:
# ^s        // s is entry point
1: ^void <unnamed>::k3<int>(T1 *) [8] ->
2: heavy(float *) [32] ->
5: ^k1 [24] -> 2
regcount 32 for heavy(float *) propagated to entry k1
nvlink info    : Function properties for 'k1': (target: sm_90)
nvlink info    : used 32 registers, used 1 barriers, 464 stack, 3072 bytes smem, 536 bytes cmem[0], 0 bytes lmem (target: sm_90)
";

    fn heavy() -> Assembled {
        let function =
            Function { symbol: "_Z5heavyPf".into(), arch: None, spill_store_bytes: 528, spill_load_bytes: 608 };
        Assembled { kernels: Vec::new(), functions: vec![function] }
    }

    #[test]
    fn linked_usage_takes_in_the_callees() {
        let [kernel] = &linked_kernels(LINK, Arch::new(80), &heavy())[..] else { panic!("one kernel") };
        assert_eq!((kernel.arch, kernel.registers, kernel.shared_bytes), (Arch::new(90), 32, 2048));
        assert_eq!((kernel.stack_bytes, kernel.spill_store_bytes), (464, Some(528)));
        assert_eq!(identifier("operator *(const Fr &, const Fr &)"), identifier(&demangle("_ZmlRK2FrS1_")));
        assert!(LINK.lines().all(crate::usage::is_usage_line));
        assert_eq!(identifier("void <unnamed>::k3<int>(T1 *)"), identifier("(anonymous namespace)::k3<int>"));
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn damaged_text_gives_at_most_its_one_kernel(at in 0..LINK.len(), cut in 0..40usize, noise in r"[0-9:<>()^ \n-]{0,12}") {
            let log = format!("{}{noise}{}", &LINK[..at], &LINK[LINK.len().min(at + cut)..]);
            prop_assert!(linked_kernels(&log, Arch::new(90), &heavy()).len() <= 1);
        }
    }
}
