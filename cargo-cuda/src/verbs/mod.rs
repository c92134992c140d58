//! The verbs. In each, data goes one way: arguments → a tool's typed records → analysis → rendering.

pub mod build;
pub mod bundle;
pub mod cache;
pub mod check;
pub mod debug;
pub mod doctor;
pub mod env;
pub mod exec;
pub mod matrix;
pub mod new;
pub mod objdump;
pub mod profile;
pub mod prune;
pub mod report;
pub mod run;
pub mod sanitize;
pub mod setup;
pub mod tune;
