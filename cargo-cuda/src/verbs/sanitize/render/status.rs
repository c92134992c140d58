//! The line of progress for a finished run.

use crate::ui;
use crate::verbs::sanitize::analysis::{Outcome, Run};

pub fn show_status(run: &Run, number: usize, of: usize) {
    let (style, word) = match run.report.outcome {
        Outcome::Clean => (ui::GOOD, "Clean"),
        Outcome::NoCudaCall => (ui::DIM, "No CUDA"),
        Outcome::Findings => (ui::BAD, "Findings"),
        Outcome::Failed(_) => (ui::BAD, "Failed"),
        Outcome::Unchecked(_) => (ui::BAD, "Unchecked"),
        Outcome::Interrupted => (ui::WARN, "Interrupted"),
    };
    if !ui::common().quiet {
        let (name, seconds) = (ui::one_line(&run.name()), run.time.as_secs_f64());
        ui::err(format_args!("{style}{word:>12}{style:#} [{number}/{of}] {} {name} ({seconds:.1} s)", run.tool));
    }
}
