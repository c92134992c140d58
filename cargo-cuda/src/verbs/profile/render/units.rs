//! Numbers with three significant digits, the same in every locale.

pub use crate::ui::words::grouped as count;

pub fn time(ns: f64) -> String {
    if ns < 999.5 { format!("{ns:.0} ns") } else { scaled(ns / 1e3, &["µs", "ms", "s"]) }
}

pub fn whole_time(ns: u64) -> String {
    time(ns as f64)
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

/// `unit` is `FLOP` or `OP`.
pub fn operations(per_second: f64, unit: &str) -> String {
    format!("{}{unit}/s", scaled(per_second / 1e6, &["M", "G", "T", "P"]))
}

pub fn percent(value: f64) -> String {
    format!("{value:.1}%")
}

pub fn significant(value: f64) -> String {
    if value >= 1e4 {
        return count(value as u64);
    }
    let decimals = [99.95, 9.995, 0.9995].iter().take_while(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

fn scaled(value: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= 999.5 && !larger.is_empty() => scaled(value / 1e3, larger),
        _ => format!("{} {}", significant(value), units[0]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [800.0, 999.6, 99_960.0, 999_600.0, 1_179_583.0, 7.2e12].map(time);
        assert_eq!(shown, ["800 ns", "1.00 µs", "100 µs", "1.00 ms", "1.18 ms", "7200 s"]);
        assert_eq!([0, 999, 1_002_003].map(count), ["0", "999", "1,002,003"]);
    }
}
