//! The PTX of one group, as a list of kernels, functions and variables.

use cuda_build_formats::bytes::{find, replaced};

use super::contents::Contents;
use super::{ELSEWHERE, OrWhole, has, line_end, mentions};

const STRANGE: &str = "its PTX is not understood";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Kernel,
    /// An empty kernel, which stands for one of another group.
    Elsewhere,
    /// cicc fits a function to its callers, so each group keeps its own.
    Function,
    /// A constant of the compiler's, such as a string, or static shared memory. Each group keeps its own too.
    Private,
    /// A `__device__`, `__constant__` or `__managed__` variable, or a function's `static` constant.
    Variable,
    /// It sets the alignment of every kernel's shared memory.
    DynamicShared,
    /// A function of the driver, such as `vprintf`.
    External,
}

pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) text: Vec<u8>,
    /// The indices of the items that it names.
    pub(super) uses: Vec<usize>,
    /// For a kernel or variable, the part that has it; `None` if another group gives it.
    pub(super) part: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Module {
    pub(super) group: usize,
    pub(super) header: Vec<u8>,
    pub(super) items: Vec<Item>,
    /// What follows the number of each `.file`. They are numbered from 1.
    pub(super) files: Vec<Vec<u8>>,
    /// The content of `.debug_str`.
    pub(super) strings: Vec<u8>,
}

/// The decimal number at `at`, and where it ends.
pub(super) fn number(text: &[u8], mut at: usize) -> (usize, usize) {
    let mut value = 0usize;
    while at < text.len() && text[at].is_ascii_digit() {
        value = value.wrapping_mul(10).wrapping_add((text[at] - b'0') as usize);
        at += 1;
    }
    (value, at)
}

/// Where the item that starts at `at` ends. Inline assembly may hold any brace.
fn item_end(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += find(&text[at..], b"\n")? + 1;
        match text[at - 2] {
            b';' => return Some(at),
            b'{' => break,
            _ => {}
        }
    }
    let mut end = 0;
    loop {
        if end < at {
            end = at + find(&text[at - 1..], b"\n}\n")? + 2;
        }
        match find(&text[at..end], b"// begin inline asm") {
            Some(start) => at += start + find(&text[at + start..], b"// end inline asm")?,
            None => return Some(end),
        }
    }
}

impl Item {
    fn parse(text: &[u8], contents: &Contents) -> Option<Self> {
        let line = &text[..line_end(text, 0)];
        let head = String::from_utf8_lossy(&line[..find(line, b" = ").unwrap_or(line.len())]);
        let head = head.trim_end_matches([' ', '(', ')', ';']);
        let name = head.rsplit([' ', '\t']).next()?.split('[').next()?;
        let kind = match head.starts_with(".extern") {
            true if head.contains(".func ") => Kind::External,
            true if head.contains(".shared ") => Kind::DynamicShared,
            true => return None,
            _ if head.contains(".entry ") && has(text, ELSEWHERE) => Kind::Elsewhere,
            _ if head.contains(".entry ") => Kind::Kernel,
            _ if head.contains(".func ") => Kind::Function,
            _ if head.contains(".shared ") => Kind::Private,
            _ if !head.contains(".global ") && !head.contains(".const ") => return None,
            _ if contents.variables.iter().any(|variable| variable == name) => Kind::Variable,
            _ if head.contains(".global ") && (name.contains('$') || name.starts_with("__")) => Kind::Private,
            _ => return None,
        };
        Some(Self { kind, name: name.into(), text: text.to_vec(), uses: Vec::new(), part: None })
    }

    pub(super) fn is_private(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Private)
    }
}

impl Module {
    pub(crate) fn parse(group: usize, ptx: &[u8], contents: &Contents) -> OrWhole<Self> {
        let mut ptx = replaced(ptx, b"$L__info_string", format!("$L__info_string{group}_").as_bytes());
        ptx.push(b'\n');
        let mut at = line_end(&ptx, find(&ptx, b".address_size").ok_or(STRANGE)?) + 1;
        let mut module = Self { group, header: ptx[..at].to_vec(), ..Self::default() };
        while at < ptx.len() {
            let mut end = line_end(&ptx, at) + 1;
            match ptx[at..end].trim_ascii() {
                [] | [b'/', b'/', ..] => {}
                line if line.starts_with(b".file\t") && number(line, 6).0 == module.files.len() + 1 => {
                    module.files.push(line[number(line, 6).1..].to_vec());
                }
                b".section\t.debug_str" => {
                    let start = at + find(&ptx[at..], b"{\n").ok_or(STRANGE)? + 2;
                    end = start + find(&ptx[start..], b"}").ok_or(STRANGE)? + 1;
                    module.strings = ptx[start..end - 1].to_vec();
                }
                _ => {
                    end = item_end(&ptx, at).ok_or(STRANGE)?;
                    module.items.push(Item::parse(&ptx[at..end], contents).ok_or(STRANGE)?);
                }
            }
            at = end;
        }
        module.find_uses()?;
        Ok(module)
    }

    fn find_uses(&mut self) -> OrWhole<()> {
        for user in 0..self.items.len() {
            let (Item { kind, name, text, .. }, mut uses) = (&self.items[user], Vec::new());
            if *kind == Kind::Elsewhere {
                continue;
            }
            for (index, used) in self.items.iter().enumerate().filter(|(_, used)| used.name != *name) {
                let ends = mentions(text, used.name.as_bytes());
                // A call names its function before a comma. An address means nothing outside its own run of ptxas.
                let is_code = matches!(kind, Kind::Kernel | Kind::Function);
                let is_called = |&end: &usize| is_code && text[end] == b',';
                if matches!(used.kind, Kind::Function | Kind::Kernel | Kind::Elsewhere) && !ends.iter().all(is_called) {
                    return Err("it takes the address of a function, or has virtual ones");
                }
                uses.extend((!ends.is_empty()).then_some(index));
            }
            self.items[user].uses = uses;
        }
        let reached = self.with_used((0..self.items.len()).filter(|&at| !self.items[at].is_private()).collect());
        if (0..self.items.len()).any(|at| self.items[at].kind == Kind::Function && !reached.contains(&at)) {
            return Err("it keeps a function that no kernel calls");
        }
        Ok(())
    }

    /// The indices of these items and of all that they use, in order.
    pub(super) fn with_used(&self, mut pending: Vec<usize>) -> Vec<usize> {
        let mut is_used = vec![false; self.items.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_used[index], true) {
                pending.extend_from_slice(&self.items[index].uses);
            }
        }
        (0..is_used.len()).filter(|&index| is_used[index]).collect()
    }
}
