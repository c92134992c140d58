//! End-to-end tests, with the real Cargo and real toolkits. They are one program, which links once.

mod cargo_config;
mod check;
mod cross;
mod debug;
mod device_code;
mod freshness;
mod launcher;
mod library;
mod manifests;
mod matrix;
mod new;
mod objdump;
mod occupancy;
mod packaging;
mod pins;
mod profile;
mod prune;
mod released;
mod report;
mod runs_on;
mod sanitize;
mod setup;
mod shipping;
mod timings;
mod verify;
mod walkthrough;
