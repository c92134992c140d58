//! Turns nvcc calls into outputs. Build scripts use the `cuda-build` crate, which is built on this one.
//!
//! A [`Request`] is one nvcc call, with its folder and its environment. The [`Engine`] makes a graph of the steps of
//! all its requests, runs it under a job limit, reuses what the [`Store`] has, and tells what happens as [`Event`]s.
//! It knows nothing of Cargo.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use cuda_build_engine::{Call, Engine, Limits, Mode, Request, Store};
//! use cuda_build_toolkit::{Env, Toolkit};
//!
//! let env = Arc::new(Env::current());
//! let store = Store::from_env(&env)?;
//! let request = Request {
//!     toolkit: Arc::new(Toolkit::find_in(&env, &store)?),
//!     call: Call::Compile { source: "k.cu".into() },
//!     arguments: ["-fatbin", "-arch=sm_90", "k.cu"].map(String::from).to_vec(),
//!     folder: "/project".into(),
//!     env,
//!     mode: Mode::Steps,
//!     naming: Default::default(),
//!     output: "/project/k.fatbin".into(),
//!     scratch: "/tmp/k".into(),
//!     record: None,
//!     after: Vec::new(),
//! };
//! let results = Engine::new(store, Limits::jobs(8)).run(vec![request], Arc::new(|_, event| println!("{event:?}")));
//! assert!(results[0].is_ok());
//! # Ok::<(), cuda_build_toolkit::Error>(())
//! ```

#[macro_use]
extern crate cuda_build_formats;

mod engine;
mod event;
mod folders;
mod graph;
mod inputs;
mod job;
mod lines;
mod nvcc;
mod paths;
mod plan;
mod process;
mod record;
mod relocate;
mod request;
mod respell;
mod run;
mod scheduler;
#[cfg(test)]
mod seeded;
mod split;
mod store;

pub use engine::Engine;
pub use event::{Done, Event, Failure, Message, Observer, Outcome, Run, Stop};
pub use inputs::depfile::prerequisites;
pub use inputs::included::Included;
pub use inputs::pass_text::PassText;
pub use inputs::saved::SavedInputs;
pub use inputs::{Answer, FileState, Inputs, Query};
pub use nvcc::tools::Tool;
pub use nvcc::variables;
pub use paths::{Naming, Paths, module_argument};
pub use process::interrupt;
pub use record::{CallRecord, Freshness, Machine};
pub use request::{Call, Mode, Request, Script};
pub use scheduler::Limits;
pub use store::{Kind, Stats, Store, Usage, remote};
