//! Several builds of one script, each on a thread of its own.

use cuda_tests::{Answer, Call, Headers, Run, Script, Spec, processes_of, shell_script, wait_until};

use super::{ONE, kernel, read};

#[test]
fn builds_on_threads_are_all_recorded_and_one_may_fail() {
    let with_value = |name, value| Spec::new().file("k.cu").define("VALUE", value).try_compile_ptx(name);
    let calls = vec![with_value("first", "1001"), with_value("broken", "missing"), with_value("second", "1002")];
    let script = Script::new([Call::Threads(calls)]).with_jobs(3).with_headers(Headers::None);
    let answers = script.write("k.cu", kernel("k", "VALUE")).invoke().envs(ONE).ok().answers();
    let failures = answers.iter().filter(|answer| matches!(answer, Answer::Failed { kind, .. } if kind == "Compile"));
    assert_eq!((answers.len(), failures.count()), (3, 1), "{answers:?}");

    let mut records = script.records();
    records.sort_by_key(|record| record.name.clone());
    let [first, second] = &records[..] else { panic!("{records:?}") };
    assert!(read(&first.files[0]).contains(", 1001;") && read(&second.files[0]).contains(", 1002;"));
    assert_eq!(script.jobserver.available().unwrap(), 2, "every job token is given back");
}

/// A host compiler that, on the source `own`, says so in a file and waits for `other` to do the same.
fn meeting_compiler(script: &Script) -> String {
    let meet = |own: &str, other: &str| {
        let (own_file, other_file) = (script.outside(own), script.outside(other));
        format!(
            "*{own}.cu*) touch {own_file:?}; for _ in $(seq 600); do [ -e {other_file:?} ] && break; sleep 0.1; done; [ -e {other_file:?} ] || exit 1;;"
        )
    };
    let body = format!(
        "case \"$*\" in {} {} *stall.cu*) touch {:?}; sleep 600;; esac\nexec g++ \"$@\"",
        meet("a", "b"),
        meet("b", "a"),
        script.outside("b")
    );
    shell_script(&script.outside("bin/g++"), &body).to_str().unwrap().to_owned()
}

#[test]
fn builds_on_threads_overlap() {
    let calls = vec![Spec::new().file("a.cu").compile_ptx("a"), Spec::new().file("b.cu").compile_fatbin("b")];
    let script = Script::new([Call::Threads(calls)]).with_headers(Headers::None);
    script.write("a.cu", kernel("a", "1")).write("b.cu", kernel("b", "2"));
    assert_eq!(script.builds(&[ONE[0], ("CXX", &meeting_compiler(&script))]).len(), 2);
}

#[test]
fn an_error_that_ends_the_script_leaves_no_compiler_of_another_thread() {
    let calls = vec![Spec::new().file("a.cu").compile_ptx("a"), Spec::new().file("stall.cu").compile_ptx("stall")];
    let script = Script::new([Call::Threads(calls)]).with_headers(Headers::None);
    script.write("a.cu", kernel("a", "missing")).write("stall.cu", kernel("b", "2"));
    script
        .invoke()
        .envs(ONE)
        .env("CXX", meeting_compiler(&script))
        .exits(1)
        .says("\"missing\" is undefined")
        .never_says("interrupted");
    wait_until("the stalled compiler and its child have ended", || processes_of(&script).is_empty());
}
