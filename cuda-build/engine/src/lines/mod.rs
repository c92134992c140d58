//! Code that has only moved: telling it from new code, and bringing its line information up to date.
//!
//! A step's input is parted into its code, which goes into the key, and its positions, which are stored with the
//! result. Whatever is not fully understood gives `None`, and the step then runs.

mod cubin;
mod ptx;
mod rewrite;
mod table;
mod text;

pub(crate) use cubin::rename_folders;
pub(crate) use rewrite::rewrite;

use std::collections::HashMap;

use cuda_build_toolkit::digest::Digest;

/// `#line` can name any line. Code beyond this one is compiled again when it moves.
const LAST_LINE: usize = 1 << 24;

/// The input of a step, in two parts.
struct CodeAndLines {
    code: Digest,
    /// The files and lines that the code is at.
    positions: Vec<u8>,
}

/// How the positions in one PTX module changed.
struct Moved {
    /// The new line, by the old one and that of the call that it is inlined at. `None` if files disagree on it. No file is
    /// in the key, since ptxas gives the rows of a function that starts with inlined code the file of the function before.
    lines: HashMap<(usize, Option<usize>), Option<usize>>,
    /// Whether the module has functions other than kernels.
    has_calls: bool,
}

/// Where each line of one file went.
#[derive(Clone, Default)]
struct Moves {
    /// By the old line. 0 if it has no code.
    new_lines: Vec<usize>,
}

impl Moves {
    /// Line 0 stands for no line, and stays.
    fn add(&mut self, old: usize, new: usize) -> Option<()> {
        if old == 0 || new == 0 || old > LAST_LINE {
            return (old == new && old == 0).then_some(());
        }
        if self.new_lines.len() <= old {
            self.new_lines.resize(old + 1, 0);
        }
        let before = std::mem::replace(&mut self.new_lines[old], new);
        (before == 0 || before == new).then_some(())
    }

    /// Lines that were joined or swapped could be told apart by a compiler that compares them.
    fn keeps_order(&self) -> bool {
        let mut last = 0;
        self.new_lines.iter().all(|&new| new == 0 || std::mem::replace(&mut last, new) < new)
    }

    fn get(&self, old: usize) -> Option<usize> {
        if old == 0 { Some(0) } else { self.new_lines.get(old).copied().filter(|&new| new != 0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_move_but_not_part_join_or_swap() {
        let holds = |pairs: &[(usize, usize)]| {
            let mut moves = Moves::default();
            pairs.iter().all(|&(old, new)| moves.add(old, new).is_some()) && moves.keeps_order()
        };
        assert!(holds(&[(5, 9), (2, 3), (0, 0), (5, 9)]));
        for pairs in [[(2, 3), (2, 4)], [(2, 3), (4, 3)], [(2, 5), (4, 3)], [(2, 3), (0, 1)]] {
            assert!(!holds(&pairs), "{pairs:?}");
        }
    }
}
