//! A kernel's place under two roofs: the arithmetic pipe that it uses, and the memory's bandwidth.

use serde::Serialize;

use crate::verbs::profile::tools::ncu::{Launch, Metric, TensorCounter};

/// Every kernel does integer work for its addresses, so a floating-point pipe counts this many times over.
const FLOAT_WEIGHT: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Fp64,
    Fp32,
    Tf32,
    Fp16,
    Bf16,
    Fp8,
    Fp4,
    Int32,
    Int8,
    Int4,
    Int1,
}

impl Precision {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int32 | Self::Int8 | Self::Int4 | Self::Int1)
    }

    /// A counter of several types, which run equally fast, gets the commonest.
    fn of(counter: &TensorCounter) -> Option<Self> {
        use Precision::*;
        let known = [("fp64", Fp64), ("fp16", Fp16), ("bf16", Bf16), ("tf32", Tf32), ("fp8", Fp8), ("fp4", Fp4)];
        let mut known = known.into_iter().chain([("int8", Int8), ("int4", Int4), ("int1", Int1)]);
        known.find(|(word, _)| counter.input.split('_').any(|own| own == *word)).map(|(_, precision)| precision)
    }
}

/// A kind of arithmetic with a peak of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pipe {
    pub precision: Precision,
    pub tensor: bool,
    pub sparse: bool,
}

/// A kernel's use of a pipe, in operations a second. A multiply-add of floats is two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arithmetic {
    pub pipe: Pipe,
    pub rate: f64,
    pub peak: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    Dram,
    /// Stands in where the GPU shares the host's memory, and has no counters for it.
    L2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Roofline {
    pub arithmetic: Arithmetic,
    pub memory: Memory,
    pub bytes_per_second: f64,
    pub peak_bytes_per_second: f64,
}

impl Arithmetic {
    /// Of the pipe whose peak the kernel comes closest to.
    pub fn of(launch: &Launch) -> Option<Self> {
        use Metric::*;
        let hertz = positive(launch, SmHertz)?;
        let place = |pipe, rate: f64, peak: f64| Self { pipe, rate: rate * hertz, peak: peak * hertz };
        let plain = |precision| Pipe { precision, tensor: false, sparse: false };
        let float = |precision, lanes: f64, [adds, muls, fmas, peak]: [Metric; 4]| {
            let rate = launch.get(adds)? + launch.get(muls)? + 2.0 * launch.get(fmas)?;
            Some(place(plain(precision), lanes * rate, lanes * 2.0 * positive(launch, peak)?))
        };
        let half = if launch.is_bf16 { Precision::Bf16 } else { Precision::Fp16 };
        let tensor = tensor_use(&launch.tensor).map(|(pipe, rate, peak)| place(pipe, rate, peak));
        let fp64 = float(Precision::Fp64, 1.0, [Fp64Adds, Fp64Muls, Fp64Fmas, Fp64PeakFmas]);
        let fp32 = float(Precision::Fp32, 1.0, [Fp32Adds, Fp32Muls, Fp32Fmas, Fp32PeakFmas]);
        let has_floats = [tensor, fp64, fp32].iter().flatten().any(|used| used.rate > 0.0);
        let integers = launch.get(Integers).zip(positive(launch, PeakIntegers));
        let integers = integers.map(|(rate, peak)| place(plain(Precision::Int32), rate, peak));
        // The compiler loads constants with half-precision instructions, so those get no more weight than integers.
        let places = [
            // With 64-bit indexes, even saxpy has 18 integer instructions for each FMA.
            (1.0, integers.filter(|used| !has_floats || used.is_the_limit(launch))),
            (1.0, float(half, 2.0, [HalfAdds, HalfMuls, HalfFmas, HalfPeakFmas])),
            (FLOAT_WEIGHT, tensor),
            (FLOAT_WEIGHT, fp64),
            (FLOAT_WEIGHT, fp32),
        ];
        let weighed = places.into_iter().filter_map(|(weight, place)| Some((weight * place?.percent(), place?)));
        weighed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, place)| place)
    }

    pub fn percent(self) -> f64 {
        self.rate * 100.0 / self.peak
    }

    /// Whether the SMs are busier than the memory, and this pipe may be why.
    pub fn is_the_limit(self, launch: &Launch) -> bool {
        let throughputs = launch.get(Metric::SmPercent).zip(launch.get(Metric::MemoryPercent));
        // Two pipes share the integer peak, and either can be full alone.
        throughputs.is_some_and(|(sm, memory)| sm > memory && self.percent() >= sm * 0.45)
    }
}

/// The busiest type's operations for each cycle, and the peak of the fastest instruction for that type.
fn tensor_use(counters: &[TensorCounter]) -> Option<(Pipe, f64, f64)> {
    let place = |counter: &TensorCounter| {
        let rate = counter.rate.filter(|&rate| rate > 0.0)?;
        let alike = counters.iter().filter(|other| {
            let outputs = other.output.as_ref().zip(counter.output.as_ref());
            other.input == counter.input && outputs.is_none_or(|(a, b)| a == b)
        });
        let sparse = alike.clone().any(|other| other.sparse == Some(true) && other.rate > Some(rate / 2.0));
        let peaks = alike.filter(|other| other.sparse == Some(sparse)).map(|other| other.peak);
        let pipe = Pipe { precision: Precision::of(counter)?, tensor: true, sparse };
        Some((pipe, rate, peaks.reduce(f64::max).unwrap_or(counter.peak)))
    };
    counters.iter().filter_map(place).max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)))
}

fn positive(launch: &Launch, metric: Metric) -> Option<f64> {
    launch.get(metric).filter(|&value| value > 0.0)
}

impl Roofline {
    pub fn of(launch: &Launch) -> Option<Self> {
        use Metric::*;
        let arithmetic = Arithmetic::of(launch)?;
        let with = |memory, [rate, peak, hertz]: [Metric; 3]| {
            let peak_bytes_per_second = positive(launch, peak)? * positive(launch, hertz)?;
            Some(Self { arithmetic, memory, bytes_per_second: launch.get(rate)?, peak_bytes_per_second })
        };
        with(Memory::Dram, [DramBytesPerSecond, DramPeakPerCycle, DramHertz])
            .or_else(|| with(Memory::L2, [L2BytesPerSecond, L2PeakPerCycle, L2Hertz]))
    }

    /// Operations for each byte of traffic. `None` for a kernel that has none of either.
    pub fn intensity(&self) -> Option<f64> {
        Some(self.arithmetic.rate / self.bytes_per_second).filter(|ratio| ratio.is_normal())
    }

    /// The intensity at which the two roofs meet.
    pub fn ridge(&self) -> f64 {
        self.arithmetic.peak / self.peak_bytes_per_second
    }

    /// The most operations a second that the GPU allows at this intensity.
    pub fn roof_at(&self, intensity: f64) -> f64 {
        self.arithmetic.peak.min(intensity * self.peak_bytes_per_second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter(output: Option<&str>, sparse: Option<bool>, rate: Option<f64>, peak: f64) -> TensorCounter {
        TensorCounter { input: "fp16".into(), output: output.map(From::from), sparse, rate, peak }
    }

    #[test]
    fn a_tensor_kernel_has_the_peak_of_its_own_sparsity_and_sums() {
        let peak = |sparse_rate| {
            let counters = [
                counter(Some("fp32"), None, Some(900.0), 2000.0),
                counter(Some("fp32"), Some(true), Some(sparse_rate), 2000.0),
                counter(Some("fp32"), Some(false), None, 1000.0),
                counter(Some("fp16"), Some(false), None, 4000.0),
            ];
            tensor_use(&counters).map(|(pipe, _, peak)| (pipe.sparse, peak))
        };
        assert_eq!((peak(0.0), peak(900.0)), (Some((false, 1000.0)), Some((true, 2000.0))));
    }

    /// The figures are an H100's.
    #[test]
    fn a_kernel_with_floats_has_an_integer_roof_only_if_integers_limit_it() {
        use Metric::*;
        let precision = |[sm, memory, integers, muls, fmas]: [f64; 5]| {
            let peaks = [(SmHertz, 1.7e9), (PeakIntegers, 16_896.0), (Fp32PeakFmas, 16_896.0)];
            let work = [(Integers, integers), (Fp32Adds, 0.0), (Fp32Muls, muls), (Fp32Fmas, fmas)];
            let values = peaks.into_iter().chain(work).chain([(SmPercent, sm), (MemoryPercent, memory)]).collect();
            Arithmetic::of(&Launch { values, ..Launch::default() }).unwrap().pipe.precision
        };
        let grid_stride_saxpy = [25.64, 79.08, 2163.96, 0.0, 120.22];
        let sum_of_ints = [28.41, 78.16, 599.0, 0.0, 0.0];
        let hash_to_a_float = [93.6, 11.06, 11_921.63, 60.82, 0.0];
        assert_eq!(
            [grid_stride_saxpy, sum_of_ints, hash_to_a_float].map(precision),
            [Precision::Fp32, Precision::Int32, Precision::Int32]
        );
    }

    #[test]
    fn without_dram_counters_the_roof_is_l2s() {
        use Metric::*;
        let values = [
            (SmHertz, 1e9),
            (Integers, 8.0),
            (PeakIntegers, 64.0),
            (L2BytesPerSecond, 4e9),
            (L2PeakPerCycle, 32.0),
            (L2Hertz, 1e9),
        ];
        let place = Roofline::of(&Launch { values: values.into(), ..Launch::default() }).unwrap();
        assert_eq!((place.memory, place.intensity(), place.ridge()), (Memory::L2, Some(2.0), 2.0));
    }
}
