//! A profile for the terminal, for programs, and as a web page.

mod advice;
pub mod html;
pub mod json;
mod roofline_chart;
mod tables;
pub mod terminal;
mod timeline_chart;
mod units;

pub use tables::other_gpus;
