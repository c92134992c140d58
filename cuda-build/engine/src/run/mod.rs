//! Running one program for a request, and seeing that it wrote all that it should.

mod complete;
mod history;
pub(crate) mod job;
pub(crate) mod site;
