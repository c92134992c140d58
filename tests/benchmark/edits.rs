//! The six files cold, in a second checkout, and with their lines moved. It times the script alone, and needs no Cargo.

use cuda_tests::{Run, Script, Spec, third_party};

use crate::floor::print_floor;
use crate::row;
use crate::workload::{self, ARCHS, FATBINS, seconds};

fn check_out() -> Script {
    let archs = ARCHS.map(|arch| arch.to_string()).join(",");
    let spec = Spec::new().std("c++17").flag("--expt-relaxed-constexpr").archs(&*archs);
    let spec = workload::paths(&FATBINS).iter().fold(spec, |spec, file| spec.file(file));
    let script = Script::new([spec.compile_fatbin("k")]);
    script.command("cp").arg("-r").arg(third_party::candle().join("src")).arg("cuda").ok();
    script
}

pub fn run() {
    let time = |script: &Script| seconds(|| drop(script.invoke().ok()));
    let (first, mut second) = (check_out(), check_out());
    let time_plain = || workload::plain_nvcc(&first, "-fatbin", &FATBINS, &ARCHS, &[]);
    let (before, cold, after) = (time_plain(), time(&first), time_plain());
    row("cold", ("nvcc", (before + after) / 2.0), cold);
    print_floor(&first.records()[0], 2);

    second.cache = first.cache.clone();
    row("a second checkout", ("cold", cold), time(&second));
    for file in workload::paths(&FATBINS) {
        first.write(&file, [b"// A comment.\n".to_vec(), std::fs::read(first.path(&file)).unwrap()].concat());
    }
    row("a line atop each file", ("cold", cold), time(&first));
}

/// A generated file of 55,000 lines, on which any work that grows with the square of the lines would show.
pub fn long_file() {
    let line = |at: usize| format!("x = x * {at}.5f + p[sizeof(\"ERROR\") + ({at} % 31)];\n");
    let kernel = |at| {
        format!(
            "__global__ void k{at}(float* p) {{\nfloat x = *p;\n{}*p = x; }}\n",
            String::from_iter((0..107).map(line))
        )
    };
    let (script, text) = (
        Script::new([Spec::new().file("k.cu").archs("80-real").compile_fatbin("k")]),
        String::from_iter((0..500).map(kernel)),
    );
    let time = |text: &str| seconds(|| drop(script.write("k.cu", text).invoke().ok()));
    let (cold, call) = (time(&text), script.records().remove(0).sources.remove(0).call.unwrap());
    let nvcc =
        seconds(|| drop(script.nvcc().current_dir(&call.folder).args(&call.arguments).args(["-o", "../plain"]).ok()));
    row("cold", ("nvcc", nvcc), cold);
    row("a line atop", ("nvcc", nvcc), time(&format!("// A comment.\n{text}")));
}
