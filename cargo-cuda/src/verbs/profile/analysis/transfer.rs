//! The kinds of memory transfer that a timeline tells apart.

use crate::verbs::profile::tools::nsys::Direction;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transfer {
    Copy { direction: Direction, pageable: bool },
    Memset,
}
