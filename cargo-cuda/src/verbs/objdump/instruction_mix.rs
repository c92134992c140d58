//! Counts a kernel's machine instructions by what they do. These are counts in the code, not at run time.

use std::collections::BTreeMap;

use serde::Serialize;

/// How many instructions move each number of bits.
pub type Widths = BTreeMap<u32, u32>;

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct InstructionMix {
    /// Without the `NOP`s that pad the code.
    pub instructions: u32,
    pub global_loads: Widths,
    pub global_stores: Widths,
    pub shared_loads: Widths,
    pub shared_stores: Widths,
    pub local_loads: Widths,
    pub local_stores: Widths,
    /// Through a pointer whose memory space the compiler could not tell.
    pub generic_loads: Widths,
    pub generic_stores: Widths,
    /// By full name, which gives the shape and types.
    pub tensor: BTreeMap<String, u32>,
    /// Every instruction, by the name before its first dot.
    pub opcodes: BTreeMap<String, u32>,
}

impl InstructionMix {
    /// Counts mnemonics such as `LDG.E.128.CONSTANT`.
    pub fn of<'a>(mnemonics: impl IntoIterator<Item = &'a str>) -> Self {
        let mut mix = Self::default();
        for mnemonic in mnemonics {
            let opcode = mnemonic.split('.').next().unwrap_or(mnemonic);
            if opcode == "NOP" {
                continue;
            }
            mix.instructions += 1;
            *mix.opcodes.entry(opcode.to_owned()).or_default() += 1;
            if let Some(widths) = mix.widths_of(opcode) {
                *widths.entry(width(mnemonic)).or_default() += 1;
            } else if opcode.ends_with("MMA") {
                *mix.tensor.entry(mnemonic.to_owned()).or_default() += 1;
            }
        }
        mix
    }

    fn widths_of(&mut self, opcode: &str) -> Option<&mut Widths> {
        Some(match opcode {
            "LDG" | "LDGSTS" => &mut self.global_loads,
            "STG" => &mut self.global_stores,
            "LDS" => &mut self.shared_loads,
            "STS" => &mut self.shared_stores,
            "LDL" => &mut self.local_loads,
            "STL" => &mut self.local_stores,
            "LD" => &mut self.generic_loads,
            "ST" => &mut self.generic_stores,
            _ => return None,
        })
    }
}

fn width(mnemonic: &str) -> u32 {
    let of_modifier = |modifier| match modifier {
        "U8" | "S8" => Some(8),
        "U16" | "S16" => Some(16),
        "64" => Some(64),
        "128" => Some(128),
        "256" => Some(256),
        _ => None,
    };
    mnemonic.split('.').find_map(of_modifier).unwrap_or(32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_widths_and_tensor_instructions() {
        let mix = InstructionMix::of([
            "LDG.E.128.CONSTANT",
            "LDG.E.LTC128B",
            "LDG.E.U8",
            "LDGSTS.E.BYPASS.128",
            "STL.64",
            "LDL.LU",
            "NOP",
            "HMMA.16816.F32",
            "HGMMA.64x128x16.F32",
            "UTCHMMA",
            "HFMA2.MMA",
            "LDC.64",
        ]);
        assert_eq!(mix.instructions, 11);
        assert_eq!(mix.global_loads, Widths::from([(8, 1), (32, 1), (128, 2)]));
        assert_eq!((mix.local_stores, mix.local_loads), (Widths::from([(64, 1)]), Widths::from([(32, 1)])));
        assert_eq!(mix.tensor.keys().collect::<Vec<_>>(), ["HGMMA.64x128x16.F32", "HMMA.16816.F32", "UTCHMMA"]);
    }
}
