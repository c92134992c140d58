//! The PTX of one group, as a list of kernels, functions and variables.

use cuda_build_formats::bytes::{find, replaced};
use cuda_build_formats::ptx::{self, Ptx, Statement, lines, mentions};

use super::contents::Contents;
use super::{ELSEWHERE, OrWhole, has, line_end};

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

#[derive(Clone)]
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) text: Vec<u8>,
    /// The indices of the items that it names.
    pub(super) uses: Vec<usize>,
    /// For a kernel or variable, the part that has it; `None` if another group gives it.
    pub(super) part: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Module {
    pub(super) group: usize,
    pub(super) header: Vec<u8>,
    pub(super) items: Vec<Item>,
    /// The name of each `.file`. They are numbered from 1.
    pub(super) files: Vec<String>,
    /// The content of `.debug_str`.
    pub(super) strings: Vec<u8>,
}

impl Item {
    fn new(statement: &Statement, text: &[u8], contents: &Contents) -> Option<Self> {
        let name = &statement.symbol;
        let kind = match (statement.kind, statement.is_extern) {
            (ptx::Kind::Function, true) => Kind::External,
            (ptx::Kind::Shared, true) => Kind::DynamicShared,
            (_, true) => return None,
            (ptx::Kind::Kernel, _) if has(text, ELSEWHERE) => Kind::Elsewhere,
            (ptx::Kind::Kernel, _) => Kind::Kernel,
            (ptx::Kind::Function, _) => Kind::Function,
            (ptx::Kind::Shared, _) => Kind::Private,
            _ if statement.is_variable() && contents.variables.contains(name) => Kind::Variable,
            (ptx::Kind::Global, _) if name.contains('$') || name.starts_with("__") => Kind::Private,
            _ => return None,
        };
        Some(Self { kind, name: name.clone(), text: [text, b"\n"].concat(), uses: Vec::new(), part: None })
    }

    pub(super) fn is_private(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Private)
    }
}

impl Module {
    pub(crate) fn parse(group: usize, ptx: &[u8], contents: &Contents) -> OrWhole<Self> {
        let text = replaced(ptx, b"$L__info_string", format!("$L__info_string{group}_").as_bytes());
        let ptx = Ptx::parse(&text).map_err(|_| STRANGE)?;
        let files = std::str::from_utf8(&text).ok().and_then(lines::files).ok_or(STRANGE)?;
        let header = text[..=line_end(&text, find(&text, b".address_size").ok_or(STRANGE)?)].to_vec();
        let strings = ptx.section(".debug_str").strip_prefix(b"\n").unwrap_or_default().to_vec();
        let statements = ptx.statements.iter().filter(|statement| statement.symbol != ".debug_str");
        let items = statements.map(|it| Item::new(it, &text[it.span.clone()], contents)).collect::<Option<_>>();
        let files = files.into_iter().map(str::to_owned).collect();
        let mut module = Self { group, header, items: items.ok_or(STRANGE)?, files, strings };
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
                let ends = mentions(text, &used.name);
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
