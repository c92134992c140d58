//! `cargo cuda sanitize --from`, on what the real sanitizer wrote on a real GPU.

mod recorded;

use std::process::Command;

use cuda_tests::Run;
use cuda_tests::faults::PLANTED;
use cuda_tests::recordings::sanitizer_run;

use crate::session::Session;

fn read(session: &mut Session, name: &str, flags: &str, code: i32) {
    sanitizer_run(name, session.folder());
    session.run(format!("sanitize --from {name}.xml {flags}").trim_end(), code);
}

#[test]
fn planted_faults_are_shown_with_their_source() {
    let mut session = Session::with(&["compute-sanitizer/faults.tar"]);
    Command::new("tar").args(["-xf", "faults.tar"]).current_dir(session.folder()).ok();
    PLANTED.iter().for_each(|fault| read(&mut session, &format!("linked-{}", fault.name), "", 1));
    read(&mut session, "embedded-misaligned", "--message-format json", 1);
    session.matches("sanitize-planted");
}

#[test]
fn other_runs_get_their_verdict() {
    let mut session = Session::with(&[]);
    read(&mut session, "clean-memcheck", "", 0);
    for name in
        ["api", "assert", "atomic", "copy", "free-twice", "launch", "null", "races", "stack", "template", "trap"]
    {
        read(&mut session, &format!("odd-{name}"), "", 1);
    }
    session.matches("sanitize-other");
}
