//! A line for each kernel, merged across architectures.

use cuda_build_formats::names::{ShortNames, signature};
use cuda_build_formats::usage::Kernel;

use crate::settings::Report;

/// With the first line and the one that counts the rest, a summary has 20.
const SUMMARY_KERNELS: usize = 18;
/// One longer name does not push the figures of all the others aside.
const WIDEST_COLUMN: usize = 72;

/// One kernel, on each of its architectures.
struct Merged<'a>(Vec<&'a Kernel>);

impl Merged<'_> {
    fn worst(&self, amount: fn(&Kernel) -> u32) -> u32 {
        self.0.iter().copied().map(amount).max().unwrap_or(0)
    }

    fn range(&self, amount: fn(&Kernel) -> u32) -> String {
        match (self.0.iter().copied().map(amount).min().unwrap_or(0), self.worst(amount)) {
            (least, most) if least == most => most.to_string(),
            (least, most) => format!("{least}-{most}"),
        }
    }

    fn spills(&self) -> String {
        let spilling: Vec<String> =
            self.0.iter().filter(|kernel| kernel.spill_bytes() > 0).map(|kernel| kernel.arch.to_string()).collect();
        match self.worst(Kernel::spill_bytes) {
            0 if self.0.iter().any(|kernel| kernel.spill_store_bytes.is_none()) => "spills unknown".to_owned(),
            0 => "no spills".to_owned(),
            bytes => format!("SPILLS {bytes} B on {}", spilling.join(" ")),
        }
    }
}

/// The number of distinct kernels, and their lines, worst first.
pub fn kernel_lines<'a>(kernels: &'a [Kernel], report: Report) -> (usize, Vec<String>) {
    let mut merged: Vec<Merged<'_>> = Vec::new();
    let mut sorted: Vec<&Kernel> = kernels.iter().collect();
    let identity = |kernel: &'a Kernel| (&kernel.name, &kernel.symbol, &kernel.source);
    sorted.sort_by(|one, other| identity(one).cmp(&identity(other)));
    // The names that several kernels have, which only a signature or a file tells apart.
    let mut ambiguous: Vec<&String> = Vec::new();
    for group in sorted.chunk_by(|one, other| identity(one) == identity(other)) {
        if merged.last().is_some_and(|last| last.0[0].name == group[0].name) {
            ambiguous.push(&group[0].name);
        }
        merged.push(Merged(group.to_vec()));
    }
    let cost = |kernel: &Merged<'_>| {
        [Kernel::spill_bytes, |k: &Kernel| k.stack_bytes, |k: &Kernel| k.registers, |k: &Kernel| k.shared_bytes]
            .map(|amount| kernel.worst(amount))
    };
    merged.sort_by_key(|it| std::cmp::Reverse(cost(it)));

    let (shown, rest) =
        merged.split_at(if report == Report::Kernels { merged.len() } else { merged.len().min(SUMMARY_KERNELS) });
    let name = |kernel: &Kernel| {
        let file = kernel
            .source
            .as_deref()
            .and_then(|path| path.file_name())
            .map(|file| format!(" in {}", file.to_string_lossy()));
        if ambiguous.binary_search(&&kernel.name).is_err() {
            kernel.name.clone()
        } else {
            signature(&kernel.symbol) + &file.unwrap_or_default()
        }
    };
    let names = ShortNames::new(shown.iter().map(|kernel| name(kernel.0[0])));
    let cells = |kernel: &Merged<'_>| {
        [
            names.get(&name(kernel.0[0])).to_owned(),
            kernel.range(|k| k.registers),
            kernel.range(|k| k.shared_bytes),
            kernel.range(|k| k.stack_bytes),
        ]
    };
    let rows: Vec<[String; 4]> = shown.iter().map(cells).collect();
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN));
    let line = |([name, registers, shared, stack], kernel): (&[String; 4], &Merged<'_>)| {
        format!(
            "  {name:a$}  {registers:>b$} registers, {shared:>c$} B shared, {stack:>d$} B stack, {}",
            kernel.spills()
        )
    };
    let mut lines: Vec<String> = rows.iter().zip(shown).map(line).collect();
    if !rest.is_empty() {
        let spilling = match rest.iter().filter(|kernel| kernel.worst(Kernel::spill_bytes) > 0).count() {
            0 => "none of which spills".to_owned(),
            count => format!("{count} with SPILLS"),
        };
        lines.push(format!("  and {} more, {spilling}; CUDA_BUILD_REPORT=kernels lists all", rest.len()));
    }
    (merged.len(), lines)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::kernel;

    #[test]
    fn architectures_merge_and_the_worst_comes_first() {
        let kernels = [kernel("big", 80, 200, 0), kernel("tight", 80, 32, 0), kernel("tight", 90, 40, 84)];
        let expected = [
            "  tight  32-40 registers, 0 B shared, 0-84 B stack, SPILLS 84 B on sm_90",
            "  big      200 registers, 0 B shared,    0 B stack, no spills",
        ];
        assert_eq!(kernel_lines(&kernels, Report::Summary), (2, expected.map(String::from).to_vec()));
    }

    #[test]
    fn long_names_that_differ_at_their_ends_stay_apart() {
        let name = |tile| format!("gemm<{}, Tile<{tile}>>", ["layouts::RowMajor"; 12].join(", "));
        let (_, lines) = kernel_lines(&[kernel(&name(64), 80, 40, 0), kernel(&name(32), 80, 32, 0)], Report::Summary);
        assert!(
            lines[0].contains("Tile<64>>  40 registers") && lines[1].contains("Tile<32>>  32 registers"),
            "{lines:?}"
        );
        assert!(lines[0].len() < 140, "{lines:?}");
    }

    #[test]
    fn a_summary_counts_the_spills_it_has_no_room_for() {
        let kernels: Vec<_> = (0..100).map(|at| kernel(&format!("k{at}"), 80, 32, u32::from(at < 30) * 8)).collect();
        let (_, lines) = kernel_lines(&kernels, Report::Summary);
        assert_eq!(lines.len(), 19);
        assert!(lines[18].starts_with("  and 82 more, 12 with SPILLS"), "{}", lines[18]);
        assert_eq!(kernel_lines(&kernels, Report::Kernels).1.len(), 100);
    }
}
