//! End-to-end tests, with the real Cargo and real toolkits. They are one program, which links once.

mod library;
mod profile;
mod debug;
mod library;
mod sanitize;
mod setup;
