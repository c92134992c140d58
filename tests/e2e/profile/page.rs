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
