//! Several builds of one script, each on a thread of its own.

use cuda_tests::{Answer, Call, Headers, Run, Script, Spec};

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
