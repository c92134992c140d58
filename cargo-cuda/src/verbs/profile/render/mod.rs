//! A profile for the terminal, for programs, as a web page and as a Chrome trace.

mod advice;
mod against;
pub mod chrome_trace;
pub mod html;
pub mod json;
mod names;
mod roofline_chart;
mod tables;
pub mod terminal;
mod timeline_chart;
mod units;
mod warnings;

pub use warnings::warnings;
