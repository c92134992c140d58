//! What goes wrong if two packages meet in one program.

use cargo_metadata::PackageId;

use crate::failure::Failure;

pub(super) struct Conflict {
    pub packages: [PackageId; 2],
    pub failure: Failure,
    /// False only if the program's bytes prove that it is not affected.
    pub may_affect: Box<ProgramTest>,
}

type ProgramTest = dyn Fn(&[u8]) -> bool;
