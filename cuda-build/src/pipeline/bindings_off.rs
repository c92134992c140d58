//! Stands in for `bindings` without that Cargo feature. A build that asks for them has been refused by then.

use cuda_build_engine::Done;
use cuda_build_toolkit::Result;

use super::{Pipeline, Reply};
use crate::manifest::BuildRecord;
use crate::plan::Plan;
use crate::tools::Tools;

impl Pipeline<'_> {
    pub(super) fn bindings(
        &self,
        _: &mut Reply,
        _: &Tools,
        _: &Plan,
        _: &[Done],
        _: &mut BuildRecord,
    ) -> Result<String> {
        Ok(String::new())
    }

    pub(super) fn bindings_from_copy(&self, _: &mut Reply) -> Result<String> {
        Ok(String::new())
    }
}
