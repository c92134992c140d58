//! Reading `ptxas -v`.

use serde::{Deserialize, Serialize};

use super::{Kernel, amounts, info, split_target};
use crate::arch::Arch;

/// A device function that was compiled apart from its callers, as under rdc.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// Its symbol.
    pub symbol: String,
    /// ptxas names the architecture only beside a kernel.
    pub arch: Option<Arch>,
    /// Bytes stored because registers ran out.
    pub spill_store_bytes: u32,
    /// Bytes loaded back.
    pub spill_load_bytes: u32,
}

/// How long ptxas took over one kernel. It differs from run to run, and so is no part of [`Kernel`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelTime {
    /// The kernel's symbol.
    pub symbol: String,
    /// The architecture of the machine code.
    pub arch: Arch,
    /// In microseconds. With `--split-compile` it leaves out what ran on ptxas's other threads.
    pub micros: u64,
}

/// What ptxas said of the code that it assembled.
#[derive(Debug, Default)]
pub struct Assembled {
    /// The entry functions.
    pub kernels: Vec<Kernel>,
    /// The device functions whose spills are not counted in a kernel.
    pub functions: Vec<Function>,
}

/// The kernels in the output of `ptxas -v` for a whole program.
pub fn parse_ptxas(log: &str) -> Vec<Kernel> {
    Assembled::parse(log, false).kernels
}

impl Assembled {
    /// In a whole program a function is listed after each kernel that calls it, and its spills count as that
    /// kernel's. In `relocatable` code the order means nothing, and functions are kept apart.
    pub fn parse(log: &str, relocatable: bool) -> Self {
        let mut found = Self::default();
        // Where the current run of ptxas began in each list. Its first line is the one about gmem.
        let (mut first_kernel, mut first_function) = (0, 0);
        let mut function = "";
        for (line, target) in log.lines().map(split_target) {
            let kernel = found.kernels[first_kernel..].last_mut();
            match info(line, "ptxas") {
                Some(text) if text.contains(" bytes gmem") => {
                    (first_kernel, first_function) = (found.kernels.len(), found.functions.len());
                }
                Some(text) if text.starts_with("Used ") => {
                    kernel.into_iter().for_each(|kernel| kernel.read_usage(text))
                }
                Some(text) => {
                    function = text.strip_prefix("Function properties for ").unwrap_or(function);
                    if let Some(kernel) = entry(text).map(|(symbol, arch)| Kernel::new(symbol, arch)) {
                        found.functions[first_function..]
                            .iter_mut()
                            .for_each(|function| function.arch = Some(kernel.arch));
                        first_function = found.functions.len();
                        found.kernels.push(kernel);
                    }
                }
                None if line.contains(" bytes stack frame") => {
                    let amount_of =
                        |name| amounts(line).find(|(_, unit)| *unit == name).map_or(0, |(amount, _)| amount);
                    let (stores, loads) = (amount_of("bytes spill stores"), amount_of("bytes spill loads"));
                    match kernel {
                        Some(kernel) if kernel.symbol == function => {
                            kernel.stack_bytes = amount_of("bytes stack frame");
                            kernel.add_spills(stores, loads);
                        }
                        Some(kernel) if !relocatable => kernel.add_spills(stores, loads),
                        kernel => found.functions.push(Function {
                            symbol: function.to_owned(),
                            arch: target.or(kernel.map(|kernel| kernel.arch)),
                            spill_store_bytes: stores,
                            spill_load_bytes: loads,
                        }),
                    }
                }
                None => {}
            }
        }
        found
    }
}

/// Adds the times in the output of `ptxas -v` to `times`. Older releases print none.
pub fn read_kernel_times(log: &str, times: &mut Vec<KernelTime>) {
    let mut kernel = None;
    for line in log.lines() {
        let text = info(split_target(line).0, "ptxas").unwrap_or_default();
        kernel = entry(text).or(kernel);
        // A further time, before the next kernel, is that of a device function.
        let Some(time) = text.strip_prefix("Compile time = ") else { continue };
        if let (Some((symbol, arch)), Ok(ms)) = (kernel.take(), time.trim_end_matches(" ms").parse::<f64>()) {
            times.push(KernelTime { symbol: symbol.to_owned(), arch, micros: (ms * 1e3).round() as u64 });
        }
    }
}

fn entry(text: &str) -> Option<(&str, Arch)> {
    let (symbol, arch) = text.strip_prefix("Compiling entry function '")?.strip_suffix('\'')?.split_once("' for '")?;
    Some((symbol, arch.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// From CUDA 13.2, with `-maxrregcount 32`.
    const CALLER: &str = "\
ptxas info    : 0 bytes gmem, 40 bytes cmem[3]
ptxas info    : Compiling entry function 'k1' for 'sm_80'
ptxas info    : Function properties for k1
    56 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 32 registers, used 1 barriers, 56 bytes cumulative stack size, 2048 bytes smem, 360 bytes cmem[0]
ptxas info    : Compile time = 21.598 ms
ptxas info    : Function properties for _Z5heavyPf
    0 bytes stack frame, 68 bytes spill stores, 68 bytes spill loads
";

    #[test]
    fn a_callees_spills_count_as_its_kernels() {
        let [kernel] = &parse_ptxas(&CALLER.replace('\n', "\r\n"))[..] else { panic!("one kernel") };
        assert_eq!((kernel.registers, kernel.shared_bytes, kernel.stack_bytes), (32, 2048, 56));
        assert_eq!((kernel.constant_bytes, kernel.spill_bytes()), (Some(360), 68));
        let apart = Assembled::parse(CALLER, true);
        assert_eq!((apart.kernels[0].spill_bytes(), apart.functions[0].spill_load_bytes), (0, 68));
    }

    #[test]
    fn a_kernel_has_its_own_time_and_not_a_functions() {
        let mut times = Vec::new();
        read_kernel_times(&format!("{CALLER}ptxas info    : Compile time = 5.000 ms\n"), &mut times);
        assert_eq!(times, [KernelTime { symbol: "k1".into(), arch: "80".parse().unwrap(), micros: 21_598 }]);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn other_lines_change_nothing(noise in prop::collection::vec((0..9usize, r"(ptxas warning : )?\PC{0,30}"), 0..6)) {
            let mut lines: Vec<&str> = CALLER.lines().collect();
            noise.iter().for_each(|(at, line)| lines.insert(*at, line));
            prop_assert_eq!(parse_ptxas(&lines.join("\n")), parse_ptxas(CALLER));
        }

        #[test]
        fn a_cut_log_invents_nothing(from in 0..CALLER.len(), length in 0..CALLER.len()) {
            let kernels = parse_ptxas(&CALLER[from..CALLER.len().min(from + length)]);
            prop_assert!(kernels.len() <= 1 && kernels.iter().all(|kernel| kernel.symbol == "k1" && [0, 32].contains(&kernel.registers)));
        }
    }
}
