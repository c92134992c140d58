//! GPU architectures: their names, and what runs where.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// One architecture, such as `sm_80`, `sm_90a` or `sm_100f`. They sort in numeric order.
///
/// ```
/// use cuda_build_formats::arch::{Arch, Variant};
///
/// let hopper: Arch = "9.0a".parse()?;
/// assert_eq!((hopper.number(), hopper.variant()), (90, Variant::Specific));
/// assert_eq!(hopper.to_string(), "sm_90a");
/// assert!(hopper < Arch::new(100));
/// # Ok::<(), cuda_build_formats::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    number: u32,
    variant: Variant,
}

/// How widely an architecture's code runs, in exchange for which instructions it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Variant {
    /// No suffix: its PTX runs on every later GPU.
    Plain,
    /// `f`: for later GPUs of the same family.
    Family,
    /// `a`: for this compute capability alone.
    Specific,
}

impl Arch {
    /// The plain architecture with this number: 86 for compute capability 8.6.
    pub const fn new(number: u32) -> Self {
        Self { number, variant: Variant::Plain }
    }

    /// The same number with another suffix.
    pub const fn with_variant(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }

    /// 90 for both `sm_90` and `sm_90a`.
    pub const fn number(self) -> u32 {
        self.number
    }

    /// 8 for `sm_86`.
    pub const fn major(self) -> u32 {
        self.number / 10
    }

    /// 6 for `sm_86`.
    pub const fn minor(self) -> u32 {
        self.number % 10
    }

    /// The suffix.
    pub const fn variant(self) -> Variant {
        self.variant
    }

    /// The name without a prefix, such as `90a`.
    pub fn short_name(self) -> String {
        let suffix = match self.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        };
        format!("{}{suffix}", self.number)
    }

    /// The name of its PTX target, such as `compute_90a`.
    pub fn virtual_name(self) -> String {
        format!("compute_{}", self.short_name())
    }

    /// Whether machine code for this architecture runs on a GPU of compute capability `gpu`.
    pub fn machine_code_runs_on(self, gpu: Arch) -> bool {
        let same_family = self.major() == gpu.major() && !self.is_tegra() && !gpu.is_tegra();
        // CUDA 13 renamed 10.1 to 11.0.
        let same_gpu = self.number == gpu.number || (self.number, gpu.number) == (101, 110);
        same_gpu || (self.variant != Variant::Specific && same_family && self.number < gpu.number)
    }

    /// Whether a driver can compile PTX for this architecture for a GPU of compute capability `gpu`.
    pub fn ptx_runs_on(self, gpu: Arch) -> bool {
        match self.variant {
            Variant::Plain => self.number <= gpu.number,
            Variant::Family | Variant::Specific => self.machine_code_runs_on(gpu),
        }
    }

    /// NVIDIA promises no binary compatibility between Tegra and other parts.
    fn is_tegra(self) -> bool {
        matches!(self.number, 32 | 53 | 62 | 72 | 87 | 88 | 101 | 110)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}", self.short_name()))
    }
}

/// Reads `90`, `9.0`, `sm_90`, `SM90` or `compute_90`, each with an optional `a` or `f`.
impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let prefixes = ["sm_", "sm", "compute_"];
        let rest = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
        let (digits, variant) = match (rest.strip_suffix('a'), rest.strip_suffix('f')) {
            (Some(digits), _) => (digits, Variant::Specific),
            (_, Some(digits)) => (digits, Variant::Family),
            _ => (rest, Variant::Plain),
        };
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => digits.to_owned(),
        };
        match digits.parse() {
            Ok(number @ 20..=999) if digits.bytes().all(|byte| byte.is_ascii_digit()) => Ok(Self { number, variant }),
            _ => crate::gpu_names::number(&lower).map(Self::new).ok_or_else(|| {
                Error::setting(format!("`{text}` is not a GPU architecture"))
                    .help("write it as 90, 9.0, sm_90, 90a, 100f or H100")
            }),
        }
    }
}

stored_as_text!(Arch);

#[cfg(test)]
mod tests {
    use super::*;

    fn served(image: &str, runs: fn(Arch, Arch) -> bool) -> Vec<u32> {
        let gpus = [75, 80, 86, 87, 89, 90, 100, 103, 107, 110, 120, 121];
        gpus.into_iter().filter(|&gpu| runs(image.parse().unwrap(), Arch::new(gpu))).collect()
    }

    #[test]
    fn what_runs_where() {
        assert_eq!(served("80", Arch::machine_code_runs_on), [80, 86, 89]);
        assert_eq!(served("87", Arch::machine_code_runs_on), [87]);
        assert_eq!(served("100a", Arch::machine_code_runs_on), [100]);
        assert_eq!(served("100f", Arch::machine_code_runs_on), [100, 103, 107]);
        for renamed in ["101", "101f", "101a"] {
            assert_eq!(served(renamed, Arch::machine_code_runs_on), [110]);
        }
        assert_eq!(served("101f", Arch::ptx_runs_on), [110]);
        assert_eq!(served("120f", Arch::ptx_runs_on), [120, 121]);
        assert_eq!(served("90a", Arch::ptx_runs_on), [90]);
        assert_eq!(served("103", Arch::ptx_runs_on), [103, 107, 110, 120, 121]);
    }
}
