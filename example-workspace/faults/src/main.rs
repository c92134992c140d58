//! Runs one case: `faults CASE [--fixed] [--fatbin]`.

use std::process::ExitCode;

use faults::cases::{ALL, Twin};
use faults::{Embedded, Gpu, Linked, Result};

fn open(fatbin: bool) -> Result<Box<dyn Gpu>> {
    Ok(if fatbin { Box::new(Embedded::new()?) } else { Box::new(Linked::new()?) })
}

fn main() -> ExitCode {
    let (mut case, mut twin, mut fatbin) = (None, Twin::Planted, false);
    for arg in std::env::args().skip(1) {
        match (arg.as_str(), ALL.iter().find(|(name, _)| *name == arg)) {
            ("--fixed", _) => twin = Twin::Fixed,
            ("--fatbin", _) => fatbin = true,
            (_, Some(known)) => case = Some(known),
            (_, None) => return usage(),
        }
    }
    let Some((name, case)) = case else { return usage() };
    match open(fatbin).and_then(|gpu| case(&*gpu, twin)) {
        Ok(()) => {
            println!("{name}: ran to the end");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn usage() -> ExitCode {
    eprintln!("usage: faults CASE [--fixed] [--fatbin]");
    eprintln!("cases: {}", ALL.map(|(name, _)| name).join(", "));
    ExitCode::from(2)
}
