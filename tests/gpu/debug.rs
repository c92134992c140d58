//! `cargo cuda debug --batch` on a real GPU.

use cuda_tests::faults::{lines_with, place};
use cuda_tests::{Ran, Run};

use crate::bundle::{self, Bundle};

/// One at a time: two debuggers on one GPU get in each other's way.
#[track_caller]
fn debug(bundle: &Bundle, name: &str, arguments: &str, code: i32) -> Ran {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    let ran = bundle.command("debug", &format!("--batch --transcript {name}.txt {arguments}")).run();
    bundle.record(&format!("cuda-gdb/{name}.txt"), &bundle.root.join(format!("{name}.txt")));
    assert_eq!(ran.code, Some(code), "{name}\n{}", ran.all());
    ran
}

fn stops_in_the_kernel(bundle: &Bundle, name: &str, flag: &str) {
    let ran = debug(bundle, name, &format!("--file faults-debug -- misaligned {flag}"), 1);
    let stop = &ran.says("Misaligned Address").messages("stop")[0];
    assert_eq!(place(stop), lines_with(&bundle.root, "cuda/kernels.cu", "// planted: misaligned")[0]);
    let functions: Vec<_> = stop["frames"].as_array().unwrap().iter().map(|frame| &frame["function"]).collect();
    assert_eq!(functions, ["sum_of_pair", "pair_sums_misaligned"]);
    assert_eq!(stop["kernel"], "pair_sums_misaligned");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn stops_in_a_linked_kernel() {
    stops_in_the_kernel(bundle::get(), "linked", "");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn stops_in_an_embedded_fatbin() {
    stops_in_the_kernel(bundle::get(), "embedded", "--fatbin");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_fixed_twin_runs_to_its_end() {
    debug(bundle::get(), "clean", "--file faults-debug -- misaligned --fixed --fatbin", 0);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn stops_at_a_failed_assertion() {
    let ran = debug(bundle::get(), "assertion", "--file oddities -- assert", 1);
    assert_eq!(ran.says("Warp Assert").messages("stop")[0]["kernel"], "check");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_timeout_shows_the_hung_kernel() {
    let ran = debug(bundle::get(), "hung", "--timeout 20 --file oddities -- spin", 4);
    assert_eq!(ran.says("timed out after 20 s").messages("stop")[0]["kernel"], "spin");
}
