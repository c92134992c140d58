//! The process that replays a recording. It is apart from the verb, since a kernel that faults ends its context.

mod driver;
mod gpu;
mod session;
mod watchdog;

use std::path::PathBuf;

use self::session::Session;
use super::protocol::{Reply, Request};
use crate::failure::Exit;

pub const VERB: &str = "__replay";

#[derive(Debug, clap::Args)]
pub struct Args {
    folder: PathBuf,
    cupti: PathBuf,
    tolerance: Option<f64>,
}

/// Starts each reply, since a kernel may print too.
pub(super) const MARK: &str = "cargo-cuda-reply ";

fn say(reply: &Reply) {
    outln!("{MARK}{}", serde_json::to_string(reply).unwrap_or_default());
}

pub fn run(args: &Args) -> Exit {
    watchdog::start(|| {
        say(&Reply::Hung);
        // The driver's exit handlers would wait for the kernel.
        signal_hook::low_level::exit(Exit::Unavailable as i32);
    });
    let opened = Session::open(&args.folder, &args.cupti, args.tolerance);
    let Ok((mut session, baseline)) = opened.inspect_err(|reply| say(reply)) else { return Exit::Unavailable };
    watchdog::expect_kernels_of(baseline.ns);
    say(&Reply::Ready(baseline));
    for request in std::io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        let reply = match request {
            Request::Probe(piece) => session.probe(piece).map(Reply::Probed),
            Request::Trial { image, symbol, shape } => session.trial(&image, &symbol, shape).map(Reply::Measured),
        };
        say(&reply.unwrap_or_else(|reply| *reply));
    }
    Exit::Clean
}
