//! The kernels' parameters and the debug sections of a PTX file. Taking DWARF from here spares a run of ptxas.

use std::collections::BTreeMap;

/// Where the driver puts one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slot {
    pub(super) size: u64,
    pub(super) align: u64,
}

#[derive(Default)]
pub(super) struct Ptx {
    /// By symbol.
    pub(super) kernels: BTreeMap<String, Vec<Slot>>,
    /// Each one's name and content. A label stands as 0, which is right for the one that is read: the abbreviations'.
    pub(super) sections: Vec<(String, Vec<u8>)>,
}

impl Ptx {
    /// The error is a line that is not understood.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut ptx = Self::default();
        for (at, _) in text.match_indices(".entry ") {
            let line = &text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at];
            if !line.split_whitespace().all(|word| [".visible", ".weak"].contains(&word)) {
                continue;
            }
            let (head, _) = text[at + ".entry ".len()..].split_once(')').ok_or(".entry")?;
            let (symbol, parameters) = head.split_once('(').ok_or(head)?;
            let parameters = parameters.split(',').map(str::trim).filter(|parameter| !parameter.is_empty());
            let slots = parameters.map(|parameter| slot(parameter).ok_or(parameter)).collect::<Result<_, _>>()?;
            ptx.kernels.insert(symbol.trim().to_owned(), slots);
        }
        for section in text.split("\n\t.section\t").skip(1) {
            let (name, body) = section.split_once('{').unwrap_or_default();
            if [".debug_abbrev", ".debug_info", ".debug_str"].contains(&name.trim()) {
                ptx.sections.push((name.trim().to_owned(), assembled(body)?));
            }
        }
        Ok(ptx)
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

fn assembled(body: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    for line in body.lines() {
        let Some((width, values)) = line.strip_prefix(".b").and_then(|rest| rest.split_once(' ')) else { continue };
        let width = match width {
            "8" => 1,
            "16" => 2,
            "32" => 4,
            "64" => 8,
            _ => return Err(line.to_owned()),
        };
        for value in values.split(',') {
            bytes.extend_from_slice(&value.parse::<i128>().unwrap_or(0).to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointers_own_alignment_is_not_that_of_its_target() {
        let text = "// .entry no(\n.visible .entry k(\n\t.param .u64 .ptr .align 1 a,\n\t.param .align 16 .b8 b[48]\n)\n\
                    .entry none()\n";
        let kernels = Ptx::parse(text).unwrap().kernels;
        assert_eq!(kernels["k"], [Slot { size: 8, align: 8 }, Slot { size: 48, align: 16 }]);
        assert_eq!((kernels.len(), kernels["none"].len()), (2, 0));
        assert_eq!(Ptx::parse(".entry k(.param .texref t)").err().unwrap(), ".param .texref t");
    }
}
