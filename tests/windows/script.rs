//! The prebuilt build script for Windows. Its calls are in `calls.json`, since a command line there is short.

#![allow(dead_code)]

#[path = "../src/script/call.rs"]
mod call;
#[path = "../src/run.rs"]
mod run;
#[path = "../src/script/spec.rs"]
mod spec;

use run::Ran;
use spec::Spec;

fn main() {
    let calls = std::fs::read("calls.json").expect("a list of calls");
    serde_json::from_slice::<Vec<call::Call>>(&calls).unwrap().iter().for_each(call::Call::make);
}
