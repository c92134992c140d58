//! The counters of the tensor cores' operations. Each GPU has its own set, which their names describe:
//! `sm__ops_path_tensor_[op_INSTRUCTION_]src_TYPE[_dst_TYPE][_sparsity_on|off]`.

const PREFIX: &str = "sm__ops_path_tensor_";
const RATE: &str = ".sum.per_cycle_elapsed";
const PEAK: &str = ".sum.peak_sustained";

/// One counter of a launch. Several can count the same operation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TensorCounter {
    /// The type of the factors, such as `bf16` or `fp4_fp6_fp8`.
    pub input: String,
    /// The type of the sums, if it counts only one.
    pub output: Option<String>,
    /// `None` if it counts both dense and sparse operations. Its peak is then that of the sparse ones.
    pub sparse: Option<bool>,
    /// Operations for each cycle, on all SMs.
    pub rate: Option<f64>,
    pub peak: f64,
}

impl TensorCounter {
    fn named(name: &str) -> Option<Self> {
        let (_, types) = name.strip_prefix(PREFIX).filter(|rest| !rest.ends_with("_realtime"))?.split_once("src_")?;
        let (types, sparse) = types.split_once("_sparsity_").map_or((types, None), |(a, b)| (a, Some(b == "on")));
        let (input, output) = types.split_once("_dst_").map_or((types, None), |(a, b)| (a, Some(b.to_owned())));
        Some(Self { input: input.to_owned(), output, sparse, ..Self::default() })
    }

    /// The counter whose peak is in this column, with `value` giving the number in any column.
    pub(super) fn read<E>(column: &str, value: impl Fn(&str) -> Result<Option<f64>, E>) -> Result<Option<Self>, E> {
        let Some((name, counter)) = column.strip_suffix(PEAK).and_then(|name| Some((name, Self::named(name)?))) else {
            return Ok(None);
        };
        let rate = value(&format!("{name}{RATE}"))?;
        Ok(value(column)?.filter(|&peak| peak > 0.0).map(|peak| Self { rate, peak, ..counter }))
    }
}

/// What to collect of a metric that ncu lists: the operations of each type, the sparse ones, and the dense peaks.
pub(super) fn to_collect(name: &str) -> Vec<String> {
    let suffixes: &[&str] = match TensorCounter::named(name).map(|counter| counter.sparse) {
        Some(None) if name[PREFIX.len()..].starts_with("src_") => &[RATE, PEAK],
        Some(Some(true)) => &[RATE, PEAK],
        Some(Some(false)) => &[PEAK],
        Some(None) | None => &[],
    };
    suffixes.iter().map(|suffix| format!("{name}{suffix}")).collect()
}
