//! Every case as a test. The faulty ones are ignored:
//!
//! ```text
//! cargo cuda sanitize -p faults --tests --tool all                    # clean
//! cargo cuda sanitize -p faults --tests --tool all -- --ignored       # finds them
//! ```

use faults::cases::{self, Case, Twin};
use faults::{Gpu, Result};

fn run(gpu: Result<impl Gpu>, case: Case, twin: Twin) {
    match gpu {
        Ok(gpu) => case(&gpu, twin).unwrap(),
        Err(why) => eprintln!("skipped, since there is no GPU: {why}"),
    }
}

macro_rules! tests {
    ($gpu:ident: $($case:ident)*) => {$(
        mod $case {
            use crate::{Twin, cases, run};

            #[test]
            fn fixed() {
                run(faults::$gpu::new(), cases::$case, Twin::Fixed);
            }

            #[test]
            #[ignore = "faulty on purpose"]
            fn planted() {
                run(faults::$gpu::new(), cases::$case, Twin::Planted);
            }
        }
    )*};
}

mod linked {
    tests!(Linked: global_out_of_bounds shared_out_of_bounds misaligned leak race uninitialised barrier);
}

mod embedded {
    tests!(Embedded: global_out_of_bounds shared_out_of_bounds misaligned leak race uninitialised barrier);
}

/// Needs no GPU, so the sanitizer counts it as "made no CUDA call".
#[test]
fn every_case_marks_its_line() {
    let sources = [include_str!("../cuda/kernels.cu"), include_str!("../src/cases.rs")].concat();
    for (name, _) in cases::ALL {
        assert!(sources.contains(&format!("// planted: {name}\n")), "{name}");
    }
}

#[test]
#[ignore = "fails on purpose, with nothing for the sanitizer to find"]
fn panics() {
    run(faults::Linked::new(), cases::race, Twin::Fixed);
    panic!("the kernels are right, and the test is wrong");
}
