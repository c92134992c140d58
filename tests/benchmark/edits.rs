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
