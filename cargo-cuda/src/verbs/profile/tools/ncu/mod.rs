//! Nsight Compute: replaying launches to collect their counters, and reading its reports.

mod catalog;
mod collect;
mod lines;
mod log;
mod metrics;
mod raw;
mod report;
mod request;
mod tensor;

pub use collect::Ncu;
pub use lines::Line;
pub use metrics::Metric;
pub use raw::Launch;
pub use report::Report;
pub use request::{Kernels, Launches, RESERVED, Request};
pub use tensor::TensorCounter;
