//! Reads `ncu --page raw --csv`: a heading, a row of units, and a row for each launch.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use super::metrics::{Metric, STALL_PREFIX};
use super::tensor::TensorCounter;
use crate::verbs::profile::tools::launch::{Gpu, PciAddress, Shape};

/// One profiled launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// Its place in the report, which ncu's own views call ID.
    pub id: usize,
    pub symbol: String,
    pub shape: Shape,
    pub gpu: Option<Gpu>,
    pub address: Option<PciAddress>,
    pub values: BTreeMap<Metric, f64>,
    pub tensor: Vec<TensorCounter>,
    /// Whether most of its half-precision instructions are BF16's, which only its opcodes tell.
    pub is_bf16: bool,
    /// Sampled warps, by ncu's word for their state.
    pub stalls: BTreeMap<String, f64>,
}

impl Launch {
    /// `None` if the GPU lacks the metric, or it was not collected.
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.values.get(&metric).copied()
    }
}

#[derive(Debug, Default)]
pub struct Table {
    pub launches: Vec<Launch>,
    /// The warnings and errors that came before the heading.
    pub messages: String,
}

/// The table must be in base units, and printed in the C locale.
pub fn parse(table: impl Read) -> Result<Table, String> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(table);
    let mut rows = reader.byte_records();
    let mut table = Table::default();
    let heading = loop {
        match rows.next() {
            Some(Ok(row)) if row.get(0) == Some(b"ID") => break row,
            Some(Ok(row)) => {
                table.messages += &(row.iter().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",") + "\n")
            }
            _ => return Ok(table),
        }
    };
    let columns: HashMap<&str, usize> =
        heading.iter().zip(0..).filter_map(|(name, at)| Some((str::from_utf8(name).ok()?, at))).collect();

    for row in rows {
        let row = row.map_err(|error| error.to_string())?;
        let cell = |name: &str| str::from_utf8(row.get(*columns.get(name)?)?).ok();
        let Some(id) = cell("ID").and_then(|id| id.parse().ok()) else { continue };
        if row.len() != heading.len() {
            return Err(format!("launch {id} has {} of {} columns", row.len(), heading.len()));
        }
        let value = |name: &str| cell(name).map_or(Ok(None), |text| number(name, text));
        let mut launch = Launch {
            id,
            symbol: cell("Kernel Name").ok_or("the table has no kernel names")?.to_owned(),
            shape: Shape {
                blocks: cell("Grid Size").map_or(0, product),
                threads: cell("Block Size").map_or(0, product) as u32,
            },
            ..Launch::default()
        };
        if let Some(name) = cell("device__attribute_display_name") {
            let sm_count = value("device__attribute_multiprocessor_count")?.map(|sms| sms as u32);
            launch.gpu = Some(Gpu { name: name.to_owned(), sm_count });
        }
        let pci = |part: &str| cell(&format!("device__attribute_pci_{part}_id"))?.parse().ok();
        if let [Some(domain), Some(bus), Some(device)] = ["domain", "bus", "device"].map(pci) {
            launch.address = Some(PciAddress { domain, bus, device });
        }
        for column in heading.iter().filter_map(|name| str::from_utf8(name).ok()) {
            launch.tensor.extend(TensorCounter::read(column, value)?);
        }
        for &metric in Metric::ALL {
            for name in metric.names().iter().rev() {
                launch.values.extend(value(name)?.map(|value| (metric, value)));
            }
        }
        for name in columns.keys().filter(|name| !name.ends_with("_not_issued")) {
            if let Some(reason) = name.strip_prefix(STALL_PREFIX) {
                launch.stalls.extend(value(name)?.map(|samples| (reason.to_owned(), samples)));
            }
        }
        table.launches.push(launch);
    }
    Ok(table)
}

/// The IDs of the launches whose half-precision work is mostly BF16, from a table whose last column has the opcodes:
/// `9 (HFMA2.BF16_V2: 8; EXIT: 1)`.
pub fn bf16_launches(table: &str) -> Vec<usize> {
    let id = |row: &str| {
        let (_, opcodes) = row.rsplit_once('(')?;
        let (mut bf16, mut fp16) = (0.0, 0.0);
        for (opcode, count) in opcodes.split([';', ')']).filter_map(|part| part.trim().split_once(": ")) {
            if ["HFMA2", "HADD2", "HMUL2"].iter().any(|half| opcode.starts_with(half)) {
                *(if opcode.contains("BF16") { &mut bf16 } else { &mut fp16 }) += count.parse::<f64>().ok()?;
            }
        }
        row.split('"').nth(1)?.parse().ok().filter(|_| bf16 > fp16)
    };
    table.lines().filter_map(id).collect()
}

/// A cell without digits (`n/a`, `nan`, `no data`) is unknown. One with digits that is no plain
/// number is an error, since `1.234` and `1,234` must never be guessed at.
pub(super) fn number(name: &str, text: &str) -> Result<Option<f64>, String> {
    if !text.bytes().any(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    match text.trim().parse::<f64>() {
        Ok(value) => Ok(Some(value).filter(|value| value.is_finite() && *value >= 0.0)),
        Err(_) => Err(format!("`{text}` is not a number (in {name})")),
    }
}

/// `(32, 8, 1)` is 256.
fn product(dimensions: &str) -> u64 {
    let sizes = dimensions.trim_matches(['(', ')']).split(',');
    sizes.map(|size| size.trim().parse().unwrap_or(0)).fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn table(duration: &str) -> String {
        format!(
            "==WARNING== Something first.\n\
             \"ID\",\"Kernel Name\",\"Block Size\",\"Grid Size\",\"gpu__time_duration.sum\"\n\
             \"\",\"\",\"\",\"\",\"ns\"\n\
             \"4\",\"k\",\"(32, 8, 1)\",\"(256, 256, 2)\",\"{duration}\"\n"
        )
    }

    #[test]
    fn a_missing_value_is_unknown_and_not_zero() {
        for cell in ["", "n/a", "nan", "no data", "inf"] {
            let launch = &parse(table(cell).as_bytes()).unwrap().launches[0];
            assert_eq!(launch.get(Metric::Duration), None, "{cell}");
            assert_eq!(launch.get(Metric::DramPercent), None);
            assert_eq!((launch.id, launch.shape), (4, Shape { blocks: 131_072, threads: 256 }));
        }
    }

    #[test]
    fn bf16_is_told_from_fp16_by_the_opcodes() {
        // From ncu 2025.3, shortened.
        let table = r#""ID","Kernel Name","Block Size","sass__inst_executed_per_opcode_with_modifier_all"
"","","",""
"0","_Z6chainsI7__half2EvPT_","(256, 1, 1)","272596992 (HFMA2.MMA: 134381568; HFMA2: 134217728; HADD2: 131072)"
"1","_Z6chainsI14__nv_bfloat162EvPT_","(256, 1, 1)","272596992 (HFMA2.MMA.BF16_V2: 134348800; HFMA2.MMA: 32768; EXIT: 32768)"
"#;
        assert_eq!(bf16_launches(table), [1]);
    }

    #[test]
    fn a_number_in_a_locale_is_refused() {
        for cell in ["1,420,832", "1.420.832", "61,92"] {
            assert!(parse(table(cell).as_bytes()).unwrap_err().contains(cell));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn numbers_survive(value in 0.0..1e15f64, crlf: bool) {
            let text = table(&value.to_string()).replace('\n', if crlf { "\r\n" } else { "\n" });
            prop_assert_eq!(parse(text.as_bytes()).unwrap().launches[0].get(Metric::Duration), Some(value));
        }

        #[test]
        fn damage_never_panics(at in 0..180usize, junk: Vec<u8>) {
            let mut bytes = table("12.5").into_bytes();
            let at = at.min(bytes.len());
            bytes.splice(at..at, junk);
            prop_assert!(parse(&bytes[..]).map_or(0, |table| table.launches.len()) <= 2);
        }
    }
}
