//! `--html`, as a real browser sees it.

use super::timeline::edit;
use super::*;

#[test]
fn the_page_is_whole_in_itself_and_names_stay_text() {
    let bench = Bench::new();
    // Were it taken for markup, the browser would add an element with this id.
    const MARKUP: &str = "\"></title></script></svg><p id=escaped>&amp;";
    let trace = bench.recording("ailments.sqlite");
    let sql = format!(
        "UPDATE NVTX_EVENTS SET text = '{MARKUP}' WHERE text = 'host work'; UPDATE TARGET_INFO_GPU SET name = '{MARKUP}';
         UPDATE StringIds SET value = '{MARKUP}' WHERE value IN ('_Z9tiny_gridPKfPfi', 'cudaFree_v3020')"
    );
    edit(&bench, &trace, &sql);
    bench.report_with_line(b"</code></pre><p id=escaped>\"x\";", b"\n");
    bench.profile("--from ailments.sqlite --from ailments.ncu-rep --top 2 --html page.html").ok();

    let page = cuda_tests::in_browser(&bench.path("page.html"));
    assert!(!page.contains("<p id=\"escaped\""));
    for shown in [
        ">\"&gt;&lt;/title&gt;&lt;/script&gt;&lt;/svg&gt;&lt;p id=escaped&gt;&amp;amp;</td>",
        "<code>&lt;/code&gt;&lt;/pre&gt;&lt;p id=escaped&gt;\"x\";</code>",
        "row_sums&lt;32&gt;",
        ">tiny launches</i>",
        "<polyline",
        // The script draws the axis.
        ">100 ms</span>",
    ] {
        assert!(page.contains(shown), "{shown}");
    }
    // Three of the ten kernels do no arithmetic, and so have no place on the roofline.
    assert_eq!(page.matches("<circle").count(), 7);
}

#[test]
fn no_table_is_cut_off_and_the_last_kernel_is_drawn() {
    const MEASURE: &str = "<script>
        const all = (selector) => [...document.querySelectorAll(selector)], edge = (it) => it.getBoundingClientRect();
        const cut = all('section').filter((it) => it.scrollWidth > it.clientWidth);
        const hidden = all('.lanes i').filter((it) => edge(it).left + 0.9 > edge(it.closest('.lanes')).right);
        document.title = `${cut.length} cut, ${hidden.length} hidden`;</script>";
    let bench = Bench::new();
    bench.read(&["two-processes.sqlite"], "--html page.html").ok();
    // One of its ranges has a name that reads like a reference to a file.
    let page = fs::read_to_string(bench.path("page.html")).unwrap().replace("src=", "");
    fs::write(bench.path("page.html"), page + MEASURE).unwrap();
    let page = cuda_tests::in_browser(&bench.path("page.html"));
    assert_eq!(page.split("<title>").nth(1).and_then(|rest| rest.split('<').next()), Some("0 cut, 0 hidden"));
}
