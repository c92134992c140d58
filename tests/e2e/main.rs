//! End-to-end tests, with the real Cargo and real toolkits. They are one program, which links once.

mod check;
mod debug;
mod device_code;
mod launcher;
mod library;
mod manifests;
mod manual;
mod matrix;
mod objdump;
mod occupancy;
mod packaging;
mod profile;
mod prune;
mod released;
mod report;
mod runs_on;
mod sanitize;
mod setup;
mod timings;
mod verify;
