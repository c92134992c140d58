//! End-to-end tests, with the real Cargo and real toolkits. They are one program, which links once.

mod debug;
mod library;
mod manual;
mod packaging;
mod profile;
mod sanitize;
mod setup;
