//! What PTX says of its kernels' parameters and of its types.

use super::{Kind, Ptx, Statement};

/// Where the driver puts one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    /// In bytes.
    pub size: u64,
    /// In bytes too.
    pub align: u64,
}

impl Ptx<'_> {
    /// Those of a kernel. The error is the text that is not understood.
    pub fn parameters(&self, kernel: &Statement) -> Result<Vec<Slot>, String> {
        let head = String::from_utf8_lossy(&self.text[kernel.span.start..kernel.body.unwrap_or(kernel.span.end)]);
        let list = head.split(['(', ')']).nth(1).unwrap_or_default().split(',').map(str::trim);
        list.filter(|text| !text.is_empty()).map(|text| slot(text).ok_or_else(|| text.to_owned())).collect()
    }

    /// The most threads that a block of this kernel may have, if it has `__launch_bounds__`.
    pub fn max_threads(&self, kernel: &Statement) -> Option<u32> {
        let head = String::from_utf8_lossy(&self.text[kernel.span.start..kernel.body?]);
        let list = head.lines().find_map(|line| line.trim().strip_prefix(".maxntid"))?;
        list.split(',').try_fold(1u32, |product, size| product.checked_mul(size.trim().parse().ok()?))
    }

    /// The bytes that a variable starts with, which zeros may follow. `None` if an address is among them.
    pub fn initial_bytes(&self, variable: &Statement) -> Option<Vec<u8>> {
        let text = String::from_utf8_lossy(&self.text[variable.span.clone()]);
        let Some((head, values)) = text.split_once('=') else { return Some(Vec::new()) };
        let bits = |word: &str| word.strip_prefix(".b").or(word.strip_prefix(".u"))?.parse::<usize>().ok();
        let width = head.split_whitespace().find_map(bits).filter(|bits| *bits <= 128)? / 8;
        let values =
            values.trim_matches(['{', '}', ';', ' ']).split(',').map(|value| value.trim().parse::<i128>().ok());
        Some(
            values
                .collect::<Option<Vec<_>>>()?
                .iter()
                .flat_map(|value| value.to_le_bytes().into_iter().take(width))
                .collect(),
        )
    }

    /// The text between the braces of the section of this name. It is empty if there is none.
    pub fn section(&self, name: &str) -> &[u8] {
        let section = self.statements.iter().find(|it| it.kind == Kind::Section && it.symbol == name);
        section.and_then(|it| self.text.get(it.body? + 1..it.span.end - 1)).unwrap_or_default()
    }

    /// The bytes that ptxas would make of a section, with 0 for each label. The error is a line that is not understood.
    pub fn assembled(&self, name: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        for line in String::from_utf8_lossy(self.section(name)).lines() {
            let Some((bits, values)) = line.strip_prefix(".b").and_then(|rest| rest.split_once(' ')) else { continue };
            let Ok(bits @ (8 | 16 | 32 | 64)) = bits.parse::<usize>() else { return Err(line.to_owned()) };
            for value in values.split(',') {
                bytes.extend_from_slice(&value.parse::<i128>().unwrap_or(0).to_le_bytes()[..bits / 8]);
            }
        }
        Ok(bytes)
    }
}

/// Reads `.param .u64 .ptr .align 1 name` or `.param .align 8 .b8 name[16]`.
fn slot(parameter: &str) -> Option<Slot> {
    let (mut words, mut align) = (parameter.strip_prefix(".param")?.split_whitespace(), None);
    let mut word = words.next()?;
    if word == ".align" {
        (align, word) = (Some(words.next()?.parse().ok()?), words.next()?);
    }
    let element = word.get(2..)?.parse::<u64>().ok()? / 8;
    let count = match parameter.strip_suffix(']') {
        Some(rest) => rest.rsplit_once('[')?.1.parse().ok()?,
        None => 1,
    };
    Some(Slot { size: element * count, align: align.unwrap_or(element).max(1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointers_own_alignment_is_not_that_of_its_target() {
        let text = ".version 8.0\n.target sm_80\n// .entry no(\n.entry none() {}\n.entry old(.param .texref t) {}\n\
                    .visible .entry k(\n\t.param .u64 .ptr .align 1 a,\n\t.param .align 16 .b8 b[48]\n)\n{}\n";
        let ptx = Ptx::parse(text.as_bytes()).unwrap();
        let slots = vec![Slot { size: 8, align: 8 }, Slot { size: 48, align: 16 }];
        let found = Vec::from_iter(ptx.kernels().map(|kernel| ptx.parameters(kernel)));
        assert_eq!(found, [Ok(Vec::new()), Err(".param .texref t".to_owned()), Ok(slots)]);
    }
}
