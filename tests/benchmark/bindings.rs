//! What `bindings(true)` adds to the six-architecture build of the fatbins. It needs no Cargo.

use cuda_tests::{Run, Script, Spec, third_party};

use crate::workload::{ARCHS, FATBINS, seconds};

const WARM_RUNS: usize = 10;

/// Of the programs that this one has waited for, and theirs.
fn processor_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// The time on the clock and the processor time, with `OUT_DIR` emptied first.
fn time(script: &Script) -> [f64; 2] {
    let (script, before) = (script.clean(), processor_seconds());
    [seconds(|| drop(script.invoke().ok())), processor_seconds() - before]
}

fn row(case: &str, without: f64, with: f64) {
    println!(
        "{case:24} without {without:7.3} s   with bindings {with:7.3} s   {:+.1}%",
        (with / without - 1.0) * 100.0
    );
}

pub fn run() {
    let source = third_party::candle().join("src");
    let spec = Spec::new().files(FATBINS.map(|name| source.join(name))).std("c++17").flag("--expt-relaxed-constexpr");
    let spec = spec.archs(ARCHS.map(|arch| arch.to_string()).join(","));
    let scripts = [false, true].map(|on| Script::new([spec.bindings(on).compile_fatbin("k")]));

    // With cores to spare the two run at once, and so meet the same machine.
    if std::thread::available_parallelism().unwrap().get() >= 4 {
        let [without, with] = std::thread::scope(|scope| {
            scripts.each_ref().map(|script| scope.spawn(|| time(script)[0])).map(|thread| thread.join().unwrap())
        });
        row("cold, side by side", without, with);
    } else {
        let [without, with] = scripts.each_ref().map(time);
        row("cold", without[0], with[0]);
        row("cold, processor time", without[1], with[1]);
    }
    let mut best = [f64::MAX; 2];
    for _ in 0..WARM_RUNS {
        best = [0, 1].map(|side| best[side].min(time(&scripts[side])[0]));
    }
    row("warm, best of ten", best[0], best[1]);
}
