//! Whether two kernels left the same memory.

use cuda_build_formats::names::rust::list;
use cuda_build_formats::names::{demangle, signature};
use serde::{Deserialize, Serialize};

use crate::verbs::tune::recording::Element;

/// Values are compared against the typical size of those that were written near them, so that a sum near 0 can pass.
const BLOCK_BYTES: usize = 4096;
const VALUES_SHOWN: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Such as "parameter 3".
    pub place: String,
    /// In bytes, from where that starts.
    pub offset: usize,
    pub recorded: Vec<String>,
    pub now: Vec<String>,
}

/// What each parameter of a mangled kernel points to.
pub fn elements(symbol: &str) -> Vec<Option<Element>> {
    let (whole, name) = (signature(symbol), demangle(symbol));
    let types = whole.strip_prefix(&name).and_then(|rest| list(rest.strip_prefix('(')?, ')').map(|(types, _)| types));
    types.unwrap_or_default().into_iter().map(Element::of_pointer).collect()
}

impl Element {
    fn of_pointer(ty: &str) -> Option<Self> {
        let words = ty.split_once('*').filter(|(_, rest)| !rest.contains('*'))?.0.split(' ');
        let name = Vec::from_iter(words.filter(|word| !["const", "volatile", ""].contains(word))).join(" ");
        let integer = |bytes| if name.starts_with('u') { Self::Unsigned(bytes) } else { Self::Signed(bytes) };
        Some(match &*name {
            "__half" | "__half2" => Self::F16,
            "__nv_bfloat16" | "__nv_bfloat162" => Self::Bf16,
            "float" | "float2" | "float3" | "float4" => Self::F32,
            "double" | "double2" | "double3" | "double4" => Self::F64,
            "char" | "signed char" | "unsigned char" | "bool" => integer(1),
            "short" | "unsigned short" => integer(2),
            "int" | "unsigned int" => integer(4),
            "long" | "unsigned long" | "long long" | "unsigned long long" => integer(8),
            _ => return None,
        })
    }

    fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
            Self::Signed(bytes) | Self::Unsigned(bytes) => bytes,
        }
    }

    fn float(self, bytes: &[u8]) -> Option<f64> {
        Some(match self {
            Self::F16 => half::f16::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::Bf16 => half::bf16::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::F32 => f32::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::F64 => f64::from_le_bytes(bytes.try_into().ok()?),
            Self::Signed(_) | Self::Unsigned(_) => return None,
        })
    }
}

fn show(element: Option<Element>, bytes: &[u8]) -> String {
    let (bits, unused) = (bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)), 64 - 8 * bytes.len());
    match (element, element.and_then(|it| it.float(bytes))) {
        (Some(Element::F64), Some(value)) => format!("{value:?}"),
        (_, Some(value)) => format!("{:?}", value as f32),
        (Some(Element::Signed(_)), _) => ((bits << unused) as i64 >> unused).to_string(),
        (Some(Element::Unsigned(_)), _) => bits.to_string(),
        _ => format!("{bits:#010x}"),
    }
}

/// One stretch of memory, as it was and as each kernel left it.
pub struct Outcomes<'a> {
    pub before: &'a [u8],
    pub recorded: &'a [u8],
    pub now: &'a [u8],
}

impl Outcomes<'_> {
    /// Only floating-point numbers that the recorded kernel wrote may differ, by the share `tolerance`.
    pub fn first_difference(
        &self,
        place: &str,
        element: Option<Element>,
        tolerance: Option<f64>,
    ) -> Option<Difference> {
        let width = element.map_or(4, Element::bytes);
        let in_block = |start: usize| {
            let [before, recorded, now] =
                [self.before, self.recorded, self.now].map(|it| &it[start..it.len().min(start + BLOCK_BYTES)]);
            (recorded != now).then_some(())?;
            let written =
                |at: usize| element?.float(recorded.get(at..at + width).filter(|it| *it != &before[at..at + width])?);
            let mut sizes = Vec::from_iter(
                (0..now.len()).step_by(width).filter_map(written).map(f64::abs).filter(|it| it.is_finite()),
            );
            sizes.sort_by(f64::total_cmp);
            let is_near = |at: usize| {
                let (old, new) = (written(at)?, element?.float(&now[at..at + width])?);
                let typical = sizes.get(sizes.len() / 2).copied().unwrap_or(0.0);
                let is_written = now[at..at + width] != before[at..at + width];
                Some(
                    (old.is_finite() && (old - new).abs() <= tolerance? * old.abs().max(typical))
                        || (tolerance.is_some() && old.is_nan() && new.is_nan() && is_written),
                )
            };
            let differs = |&at: &usize| {
                recorded[at..].iter().take(width).ne(now[at..].iter().take(width)) && is_near(at) != Some(true)
            };
            (0..now.len()).step_by(width).find(differs).map(|at| start + at)
        };
        (self.recorded != self.now).then_some(())?;
        let offset = (0..self.now.len()).step_by(BLOCK_BYTES).find_map(in_block)?;
        let values =
            |data: &[u8]| data[offset..].chunks(width).take(VALUES_SHOWN).map(|it| show(element, it)).collect();
        Some(Difference { place: place.to_owned(), offset, recorded: values(self.recorded), now: values(self.now) })
    }

    /// For memory that was inverted before the second launch: whether the kernel wrote some of it as before, and left the rest.
    pub fn is_only_written(&self) -> bool {
        let blocks =
            self.before.chunks(BLOCK_BYTES).zip(self.recorded.chunks(BLOCK_BYTES)).zip(self.now.chunks(BLOCK_BYTES));
        let is_either = |((before, recorded), now): ((&[u8], &[u8]), &[u8])| {
            now == recorded
                || now == before
                || (0..now.len()).all(|at| now[at] == recorded[at] || now[at] == before[at])
        };
        self.now != self.before && blocks.into_iter().all(is_either)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_gives_the_elements() {
        assert_eq!(
            elements("_Z12matmul_tiledILi16EEvPKfS1_Pfi"),
            [Some(Element::F32), Some(Element::F32), Some(Element::F32), None]
        );
        assert_eq!(elements("_Z1kI6__halfEvPT_PPfPm"), [Some(Element::F16), None, Some(Element::Unsigned(8))]);
        assert_eq!(elements("plain"), []);
    }

    #[test]
    fn a_tolerance_allows_rounding_and_nothing_else() {
        let offset = |now: [f32; 5], element, tolerance| {
            let [before, recorded, now] = [[0.0, 0.0, 0.0, 0.0, 1e30], [1e-6, 2e-6, 1e-12, f32::INFINITY, 1e30], now]
                .map(|it| it.map(f32::to_le_bytes).concat());
            Outcomes { before: &before, recorded: &recorded, now: &now }
                .first_difference("", element, tolerance)
                .map(|it| it.offset)
        };
        let (float, near) = (Some(Element::F32), [1.0001e-6, 2e-6, -1e-11, f32::INFINITY, 1e30]);
        assert_eq!(
            [offset(near, float, Some(1e-3)), offset(near, float, None), offset(near, None, Some(1e-3))],
            [None, Some(0), Some(0)]
        );
        for (at, wrong) in [(1, 2.1e-6), (1, f32::NAN), (3, 1e38), (4, 1.0001e30)] {
            let mut now = near;
            now[at] = wrong;
            assert_eq!(offset(now, float, Some(1e-3)), Some(4 * at));
        }
    }

    #[test]
    fn memory_that_is_read_is_no_pure_output() {
        let is_output = |now: &[u8]| Outcomes { before: &[!1, !2, !3], recorded: &[1, 2, 3], now }.is_only_written();
        assert_eq!([is_output(&[1, 2, !3]), is_output(&[1, 9, 3]), is_output(&[!1, !2, !3])], [true, false, false]);
    }
}
