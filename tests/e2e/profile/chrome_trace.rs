//! `--trace`.

use super::timeline::edit;
use super::*;

/// Nanoseconds, from the format's microseconds.
fn ns(value: &Value) -> u64 {
    (value.as_f64().unwrap() * 1e3).round() as u64
}

fn events(bench: &Bench) -> Vec<Value> {
    let mut document: Value = serde_json::from_slice(&fs::read(bench.path("trace.json")).unwrap()).unwrap();
    serde_json::from_value(document["traceEvents"].take()).unwrap()
}

#[test]
fn the_trace_has_every_event_and_an_arrow_from_each_launch() {
    let bench = Bench::new();
    let ran = bench.read(&["shapes.sqlite"], &format!("--trace trace.json {JSON}")).ok();
    let events = events(&bench);
    for (reason, count) in [("kernel-profile", "launches"), ("api-calls", "count"), ("nvtx-range", "count")] {
        for total in ran.messages(reason) {
            let own = events.iter().filter(|event| event["ph"] == "X" && event["name"] == total["name"]);
            let found = (own.clone().count(), own.map(|event| ns(&event["dur"])).sum::<u64>());
            assert_eq!(json!(found), json!([total[count], total["time_ns"]]), "{total}");
        }
    }

    let place = |event: &Value| json!([event["pid"], event["tid"], event["ts"]]);
    let at = |end: &Value| events.iter().find(|event| event["ph"] == "X" && place(event) == place(end)).unwrap();
    let mut arrows = BTreeMap::new();
    for start in events.iter().filter(|event| event["ph"] == "s") {
        let end = events.iter().find(|event| event["ph"] == "f" && event["id"] == start["id"]).unwrap();
        *arrows.entry([start, end].map(|end| at(end)["name"].as_str().unwrap()).join(" to ")).or_insert(0) += 1;
    }
    assert_eq!(arrows["cudaGraphLaunch to in_graph"], 6);
    assert_eq!(arrows["cudaLaunchKernel to add_one"], 4);
    assert_eq!(arrows["cudaMemcpy to device to device"], 1);
    assert_eq!(
        events
            .iter()
            .filter(|event| event["args"]["name"].as_str().is_some_and(|it| it.starts_with("stream ")))
            .count(),
        2
    );
}

#[test]
fn work_that_overlaps_on_a_stream_gets_rows_of_its_own() {
    let bench = Bench::new();
    edit(&bench, &bench.recording("shapes.sqlite"), "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = end + 100000");
    bench.profile("--from shapes.sqlite --trace trace.json").ok();
    let mut ends = BTreeMap::new();
    for kernel in events(&bench).iter().filter(|event| event["cat"] == "kernel") {
        let last = ends.insert(kernel["tid"].to_string(), ns(&kernel["ts"]) + ns(&kernel["dur"]));
        assert!(last <= Some(ns(&kernel["ts"])), "{kernel}");
    }
    assert!(ends.len() > 2);
}

#[test]
fn a_trace_needs_a_timeline_and_a_file_of_its_own() {
    let bench = Bench::new();
    let input = fs::read(bench.recording("shapes.sqlite")).unwrap();
    bench.profile("--from shapes.sqlite --trace ./shapes.sqlite").exits(2).says("would overwrite");
    bench.profile("--from shapes.sqlite --trace out --html out").exits(2).says("--trace");
    assert_eq!(fs::read(bench.path("shapes.sqlite")).unwrap(), input);
    bench.read(&["shapes.ncu-rep"], "--trace trace.json").exits(2).says("only nsys records");
    bench.profile("--file /bin/true --tool ncu --trace trace.json").exits(2).says("only nsys records");
}
