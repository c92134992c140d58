//! Reading `nvlink -v --dump-callgraph`: the final resource usage of relocatable code.

use std::collections::{BTreeMap, BTreeSet};

use super::{Assembled, Kernel, info, split_target};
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

    let own: BTreeMap<_, _> = assembled.kernels.iter().map(|kernel| ((&kernel.symbol, kernel.arch), kernel)).collect();
    let spilling =
        assembled.functions.iter().filter(|function| function.spill_store_bytes.max(function.spill_load_bytes) > 0);
    let spilling: Vec<_> = spilling.map(|function| (identifier(&demangle(&function.symbol)), function)).collect();
    let graphs = if spilling.is_empty() { BTreeMap::new() } else { call_graphs(log) };
    for kernel in &mut kernels {
        if let Some(own) = own.get(&(&kernel.symbol, kernel.arch)).copied() {
            kernel.add_spills(own.spill_store_bytes.unwrap_or(0), own.spill_load_bytes.unwrap_or(0));
            kernel.source.clone_from(&own.source);
        }
        // The graph is in nvlink's own spelling, so functions are told apart by identifier alone. Among
        // overloads and instances of a template the worst counts, which may overstate but never hides.
        let callees = graphs.get(&kernel.arch.number()).map(|graph| callees(graph, &identifier(&kernel.name)));
        for callee in callees.unwrap_or_default() {
            let arch = kernel.arch;
            let same = spilling
                .iter()
                .filter(|(name, function)| name == callee && function.arch.is_none_or(|own| own == arch));
            if let Some((_, worst)) = same.max_by_key(|(_, function)| function.spill_store_bytes) {
                kernel.add_spills(worst.spill_store_bytes, worst.spill_load_bytes);
            }
        }
    }
    kernels
}

struct Node {
    identifier: String,
    is_kernel: bool,
    calls: Vec<u32>,
}

type Graph = BTreeMap<u32, Node>;

/// The graph of each architecture's number, from lines such as "3: ^k2(float *) [24] -> 4 2".
fn call_graphs(log: &str) -> BTreeMap<u32, Graph> {
    let (mut graphs, mut arch) = (BTreeMap::<u32, Graph>::new(), 0);
    for line in log.lines().map(|line| split_target(line).0) {
        if let Some(name) = line.strip_prefix("callgraph for ") {
            arch = name.trim_end_matches(':').parse().map_or(0, Arch::number);
        }
        let node = || {
            let (number, rest) = line.split_once(": ")?;
            let (name, calls) = rest.rsplit_once(" ->")?;
            let name = name.rsplit_once(" [").map_or(name, |(name, _)| name);
            let calls = calls.split_whitespace().filter_map(|callee| callee.parse().ok()).collect();
            let node = Node {
                identifier: identifier(name.trim_start_matches(['^', '&'])),
                is_kernel: name.contains('^'),
                calls,
            };
            Some((number.parse().ok()?, node))
        };
        graphs.entry(arch).or_default().extend(node());
    }
    graphs
}

fn callees<'a>(graph: &'a Graph, kernel: &str) -> BTreeSet<&'a String> {
    let roots = graph.values().filter(|node| node.is_kernel && node.identifier == kernel);
    let mut pending: Vec<u32> = roots.flat_map(|node| node.calls.clone()).collect();
    let mut reached = BTreeMap::new();
    while let Some(number) = pending.pop() {
        if let Some(node) = graph.get(&number).filter(|node| reached.insert(number, &node.identifier).is_none()) {
            pending.extend(&node.calls);
        }
    }
    reached.into_values().collect()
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
        #![proptest_config(crate::base::seeded::config())]

        #[test]
        fn damaged_text_gives_at_most_its_one_kernel(at in 0..LINK.len(), cut in 0..40usize, noise in r"[0-9:<>()^ \n-]{0,12}") {
            let log = format!("{}{noise}{}", &LINK[..at], &LINK[LINK.len().min(at + cut)..]);
            prop_assert!(linked_kernels(&log, Arch::new(90), &heavy()).len() <= 1);
        }
    }
}
