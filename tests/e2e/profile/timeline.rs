//! The timeline, from traces of a real GPU.

use super::*;

/// Runs SQL on a trace, with the `sqlite3` that comes with nsys.
pub fn edit(bench: &Bench, trace: &Path, sql: &str) {
    clean_command(bench.nsys_path().with_file_name("sqlite3")).arg("-bail").arg(trace).arg(sql).ok();
}

#[test]
fn the_totals_are_those_of_nsys_stats() {
    let bench = Bench::new();
    let ran = bench.read(&["ailments.sqlite"], JSON).ok();
    let stats = |report: &str, first: &str| {
        let mut command = clean_command(bench.nsys_path());
        command.args(["stats", "--quiet", "--format=csv", "--report", report, "ailments.sqlite"]);
        rows(&command.current_dir(bench.scratch.path()).ok().stdout, first)
    };
    let number = |text: &String| text.parse::<f64>().ok();
    for (reason, [name, count], report, [their_name, their_count]) in [
        ("kernel-profile", ["symbol", "launches"], "cuda_gpu_kern_sum:mangled", ["Name", "Instances"]),
        ("api-calls", ["name", "count"], "cuda_api_sum", ["Name", "Num Calls"]),
        ("nvtx-range", ["name", "count"], "nvtx_sum", ["Range", "Instances"]),
    ] {
        let (ours, theirs) = (ran.messages(reason), stats(report, "Time (%)"));
        assert!(ours.len() >= 5 && ours.len() == theirs.len(), "{ours:?} {theirs:?}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours[name], theirs[their_name].trim_start_matches(':'));
            let figures = [count, "time_ns", "median_ns"].map(|field| ours[field].as_f64());
            assert_eq!(figures, [their_count, "Total Time (ns)", "Med (ns)"].map(|column| number(&theirs[column])));
        }
    }
    let times: Vec<_> = ran.messages("copies").iter().map(|copies| copies["time_ns"].as_f64()).collect();
    assert_eq!(
        times,
        Vec::from_iter(stats("cuda_gpu_mem_time_sum", "Time (%)").iter().map(|row| number(&row["Total Time (ns)"])))
    );
    assert_eq!(ran.messages("copies")[0]["bytes"], 4 * (16 << 20));
    assert!(kernels(&ran).values().all(|kernel| kernel["bound"].is_null() && kernel["problems"] == json!([])));

    // One stream does one thing at a time, so its busy time is the sum of its work.
    let work = [ran.messages("kernel-profile"), ran.messages("copies")].concat();
    assert_eq!(
        ran.messages("gpu-time")[0]["busy_ns"],
        work.iter().map(|work| work["time_ns"].as_u64().unwrap()).sum::<u64>()
    );
}

#[test]
fn lost_time_is_found_where_it_is_and_only_there() {
    let bench = Bench::new();
    let lost = |recording, range: &[&str]| lost_time(&bench.read(&[recording], JSON).args(range).ok());
    assert_eq!(lost("pipelined.sqlite", &[]), [""; 0]);
    assert_eq!(lost("ailments.sqlite", &["--nvtx", "healthy"]), [""; 0]);
    assert_eq!(lost("ailments.sqlite", &["--nvtx", "tiny launches"]), ["sync-after-launch", "tiny-launches"]);
    assert_eq!(
        lost("ailments.sqlite", &["--nvtx", "serial copies"]),
        ["mostly-copies", "no-overlap", "pageable-copies"]
    );
    bench
        .read(&["ailments.sqlite"], "")
        .ok()
        .says("40.7 ms at 73.6 ms: the host was in its own code, inside the range `host work`");
}

#[test]
fn processes_that_each_call_their_own_gpu_0_are_kept_apart() {
    let bench = Bench::new();
    let devices = |ran: &Ran| Value::from_iter(ran.messages("gpu-time").iter().map(|time| time["device"].clone()));
    assert_eq!(devices(&bench.read(&["two-processes.sqlite"], &format!("--html page.html {JSON}")).ok()), json!([0]));
    let page = fs::read_to_string(bench.path("page.html")).unwrap();
    assert!(page.contains("GPU 0, process 1017, stream 7") && page.contains("GPU 0, process 1018, stream 7"));

    // As if CUDA_VISIBLE_DEVICES had given the second process another GPU.
    let sql = "INSERT INTO TARGET_INFO_GPU (vmId, id, name) VALUES (0, 3, 'NVIDIA L4');
               UPDATE TARGET_INFO_CUDA_DEVICE SET gpuId = 3 WHERE pid = 1018";
    edit(&bench, &bench.path("two-processes.sqlite"), sql);
    let ran = bench.profile(&format!("--from two-processes.sqlite {JSON}")).ok();
    assert_eq!(devices(&ran), json!([0, 3]));
    ran.says("NVIDIA L4").says("NVIDIA H200");
}

#[test]
fn odd_values_and_missing_columns_give_a_report() {
    let bench = Bench::new();
    for sql in [
        "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN mangledName; DROP TABLE TARGET_INFO_GPU",
        "DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME; DELETE FROM StringIds",
        "UPDATE NVTX_EVENTS SET end = NULL, text = X'FF1B5B324A0A'",
        "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = -5, end = 9223372036854775807, gridX = 1 << 62, gridY = 1 << 62",
        "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 'soon', deviceId = rowid, streamId = rowid",
    ] {
        edit(&bench, &bench.recording("shapes.sqlite"), sql);
        bench
            .profile("--from shapes.sqlite --html page.html --trace trace.json")
            .ok()
            .says("launches")
            .never_says("\x1b");
    }
}

#[test]
fn a_million_launches_fit_in_500_mb_and_a_small_page() {
    let bench = Bench::new();
    // The recorded 2,000 tiny launches and their API calls, 500 times over.
    let repeat = |table: &str, rows: &str| {
        format!(
            "CREATE TEMP TABLE more AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 499)
               SELECT * FROM n CROSS JOIN (SELECT * FROM {table} WHERE {rows});
             UPDATE more SET start = start + i * 200000000, end = end + i * 200000000, correlationId = correlationId + i * 10000;
             ALTER TABLE more DROP COLUMN i; INSERT INTO {table} SELECT * FROM more; DROP TABLE more;"
        )
    };
    let calls = "nameId IN (SELECT id FROM StringIds WHERE value LIKE 'cudaLaunch%' OR value LIKE '%Synchronize%')";
    let sql = repeat("CUPTI_ACTIVITY_KIND_KERNEL", "gridX = 1") + &repeat("CUPTI_ACTIVITY_KIND_RUNTIME", calls);
    edit(&bench, &bench.recording("ailments.sqlite"), &sql);

    let mut limited = clean_command("sh");
    limited.args(["-c", r#"ulimit -d 488000 && exec "$@""#, "sh"]).arg(cuda_tests::cargo_cuda_path());
    limited.args(["profile", "--from", "ailments.sqlite", "--html", "page.html", "--message-format=json"]);
    let ran = limited.current_dir(bench.scratch.path()).ok();
    assert_eq!(
        json!([kernels(&ran)["one_warp"]["launches"], kernels(&ran)["one_warp"]["median_ns"]]),
        json!([1_000_000, 800.0])
    );
    assert!(fs::metadata(bench.path("page.html")).unwrap().len() < 500_000);
}

#[test]
fn a_trace_of_copies_gets_advice_and_its_counted_ranges_are_one() {
    let ran = Bench::new().read(&["copies.sqlite"], JSON).ok();
    assert_eq!(lost_time(ran.says("leave data on the GPU")), ["mostly-copies"]);
    let ranges = Vec::from_iter(ran.messages("nvtx-range").iter().map(|it| json!([it["name"], it["count"]])));
    assert_eq!(ranges, [json!(["upload, op_id = *", 8])]);
}
