//! What each kernel of a cubin uses, read from the attributes that the driver reads.

use std::collections::HashMap;
use std::path::Path;

use object::LittleEndian as LE;

use super::{Cubin, Function, attributes};
use crate::arch::Arch;
use crate::bytes::{u16_at, u32_at, u64_at};
use crate::usage::Kernel;

const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const REGISTERS: u8 = 0x2f;
const BARRIERS: u8 = 0x4c;
const ANNOTATIONS: u8 = 0x55;

/// From sm_90 on, a linked kernel's shared section starts with the driver's own kibibyte.
const RESERVED_SHARED: u64 = 1024;
/// The oldest toolkit seen to mark every spill. An older cubin without marks may still spill.
const MARKS_SPILLS_SINCE: (u32, u32) = (12, 9);

/// One kernel's use of a GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resources {
    /// As a loader looks it up.
    pub symbol: String,
    /// Per thread.
    pub registers: u32,
    /// Static shared memory, as the kernel declared it.
    pub shared_bytes: u64,
    /// Its own constant banks: the parameters and the compiler's literals.
    pub constant_bytes: u64,
    /// The `__constant__` variables, which a module's kernels have in common.
    pub module_constant_bytes: u64,
    /// With the functions that it calls.
    pub stack_bytes: u64,
    /// With the functions that it calls. `None` where the cubin does not tell.
    pub spills: Option<Spills>,
    /// Named barriers.
    pub barriers: u32,
    /// From `__launch_bounds__`.
    pub max_threads: Option<u32>,
    /// The one block size that the kernel accepts, from PTX's `.reqntid`.
    pub required_threads: Option<u32>,
}

/// Bytes moved because registers ran out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Spills {
    /// To local memory.
    pub store_bytes: u64,
    /// Back from it.
    pub load_bytes: u64,
}

impl std::iter::Sum for Spills {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            store_bytes: sum.store_bytes + part.store_bytes,
            load_bytes: sum.load_bytes + part.load_bytes,
        })
    }
}

impl Resources {
    /// As ptxas would report it.
    pub fn kernel(&self, arch: Arch, source: Option<&Path>) -> Kernel {
        let small = |bytes: u64| u32::try_from(bytes).unwrap_or(u32::MAX);
        Kernel {
            source: source.map(Path::to_owned),
            registers: self.registers,
            shared_bytes: small(self.shared_bytes),
            constant_bytes: Some(small(self.constant_bytes)),
            stack_bytes: small(self.stack_bytes),
            spill_store_bytes: self.spills.map(|spills| small(spills.store_bytes)),
            spill_load_bytes: self.spills.map(|spills| small(spills.load_bytes)),
            ..Kernel::new(&self.symbol, arch)
        }
    }
}

impl Cubin<'_> {
    /// The resources of every kernel.
    pub fn resources(&self) -> Vec<Resources> {
        let per_function: HashMap<(u8, u32), u32> = attributes(self.section_data(b".nv.info"))
            .filter_map(|(attribute, value)| Some(((attribute, u32_at(value, 0)?), u32_at(value, 4)?)))
            .collect();
        let calls = self.calls();
        let total = |function| Some(self.own_spills(function)?.into_iter().map(|(_, spills)| spills).sum());
        let own_spills: HashMap<u32, Option<Spills>> =
            self.functions.iter().map(|function| (function.index, total(function))).collect();
        let marks_spills = self.toolkit().is_some_and(|version| version >= MARKS_SPILLS_SINCE);
        let reserves_shared = self.arch().number() >= 90 && !self.elf.is_relocatable();
        let size = |name: &[u8]| self.section(name).map_or(0, |section| section.size());

        let of_kernel = |kernel: &Function<'_>| {
            let code = &self.elf.sections[kernel.section];
            let function_attribute = |attribute| per_function.get(&(attribute, kernel.index)).copied();
            let own = |wanted| self.info(kernel).find(|&(attribute, _)| attribute == wanted).map(|(_, value)| value);
            let own_size = |prefix: &[u8]| size(&[prefix, kernel.name].concat());
            let threads = |attribute| {
                let sides = own(attribute)?;
                u32_at(sides, 0)?.checked_mul(u32_at(sides, 4)?)?.checked_mul(u32_at(sides, 8)?)
            };

            // Recursion leaves the whole stack unknown, which is written as all ones.
            let stack =
                function_attribute(STACK_SIZE).filter(|&size| size != u32::MAX).or(function_attribute(FRAME_SIZE));
            let stack_bytes = u64::from(stack.unwrap_or(0));
            let spills = reachable(&calls, kernel.index)
                .iter()
                .filter_map(|function| own_spills.get(function).copied())
                .sum::<Option<Spills>>()
                .filter(|&spills| marks_spills || stack_bytes == 0 || spills != Spills::default());
            let shared = own_size(b".nv.shared.");
            Resources {
                symbol: kernel.symbol(),
                registers: function_attribute(REGISTERS).unwrap_or(code.info() as u32 >> 24),
                shared_bytes: if reserves_shared {
                    shared.checked_sub(RESERVED_SHARED).unwrap_or(shared)
                } else {
                    shared
                },
                constant_bytes: own_size(b".nv.constant0.").saturating_add(own_size(b".nv.constant2.")),
                module_constant_bytes: size(b".nv.constant3"),
                stack_bytes,
                spills,
                barriers: own(BARRIERS).map_or((code.header.sh_flags.get(LE).0 >> 20 & 0x1f) as u32, |value| {
                    value.first().map_or(0, |&count| count.into())
                }),
                max_threads: threads(MAX_THREADS),
                required_threads: threads(REQUIRED_THREADS),
            }
        };
        self.functions.iter().filter(|function| function.is_kernel).map(of_kernel).collect()
    }

    /// For each of these kernels, the instructions that spill in it and in the functions that it calls: each with its
    /// section and its offset there.
    pub(super) fn spill_instructions(&self, symbols: &[&str]) -> Vec<Vec<(usize, u32, Spills)>> {
        let (calls, mut all) = (self.calls(), Vec::new());
        for symbol in symbols {
            let kernel = self.functions.iter().find(|function| function.name == symbol.as_bytes());
            let (reached, mut own) = (kernel.map_or(Vec::new(), |kernel| reachable(&calls, kernel.index)), Vec::new());
            for function in self.functions.iter().filter(|function| reached.contains(&function.index)) {
                for (offset, spills) in self.own_spills(function).unwrap_or_default() {
                    own.push((function.section, offset, spills));
                }
            }
            all.push(own);
        }
        all
    }

    /// The callees of each function, by symbol index.
    fn calls(&self) -> HashMap<u32, Vec<u32>> {
        let pairs = self.section_data(b".nv.callgraph").chunks_exact(8);
        let mut calls = HashMap::<_, Vec<_>>::new();
        // Markers divide the section into lists. The direct calls come between -1 and -2.
        for (caller, callee) in pairs
            .filter_map(|pair| Some((u32_at(pair, 0)?, u32_at(pair, 4)?)))
            .take_while(|&pair| pair != (0, u32::MAX - 1))
        {
            calls.entry(caller).or_default().push(callee);
        }
        calls
    }

    /// The instructions that ptxas marked as spills, each with its offset. They add up to the totals that it prints.
    fn own_spills(&self, function: &Function<'_>) -> Option<Vec<(u32, Spills)>> {
        const SPILL: u32 = 1;
        const STORE_LOCAL: u16 = 0x387;
        const LOAD_LOCAL: u16 = 0x983;
        const WIDTHS: [u64; 7] = [1, 1, 2, 2, 4, 8, 16];

        let code = self.elf.sections[function.section].data;
        let builtins = &self.builtins[function.section];
        let mut spills = Vec::new();
        for (_, marks) in self.info(function).filter(|&(attribute, _)| attribute == ANNOTATIONS) {
            // Before sm_70, instructions have another encoding.
            if self.arch().number() < 70 {
                return None;
            }
            for mark in marks.chunks_exact(8) {
                u32_at(mark, 0).filter(|&kind| kind == SPILL)?;
                let offset = u32_at(mark, 4)?;
                // ptxas leaves the spills of its own routines out of a kernel's totals.
                if builtins.iter().any(|routine| routine.contains(&offset.into())) {
                    continue;
                }
                let instruction = code.get(offset as usize..)?;
                let width = WIDTHS.get((u64_at(instruction, 8)? >> 9 & 7) as usize);
                match u16_at(instruction, 0)? & 0xfff {
                    STORE_LOCAL => spills.push((offset, Spills { store_bytes: *width?, load_bytes: 0 })),
                    LOAD_LOCAL => spills.push((offset, Spills { store_bytes: 0, load_bytes: *width? })),
                    // Spills to shared memory or to other registers are not in ptxas's totals either.
                    _ => {}
                }
            }
        }
        Some(spills)
    }
}

/// `start` and everything that it calls.
fn reachable(calls: &HashMap<u32, Vec<u32>>, start: u32) -> Vec<u32> {
    let (mut seen, mut next) = (vec![start], 0);
    while let Some(caller) = seen.get(next) {
        for callee in calls.get(caller).into_iter().flatten() {
            if !seen.contains(callee) {
                seen.push(*callee);
            }
        }
        next += 1;
    }
    seen
}
