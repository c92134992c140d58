//! Reads `ncu --page source --print-source cuda,sass --csv` for one launch.
//!
//! This page only looks like CSV: quotes in source text are not escaped. So a row is read from
//! both ends, and the text is whatever lies between.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::metrics::{Metric, PER_LINE};
use super::raw::number;
use crate::source::location::is_toolkits;

const SEPARATOR: &str = "\",\"";
const NO_SOURCE: &str = "<Unable to open source file>";
/// Line number, source text, address and instruction come before the metrics.
const FIXED_COLUMNS: usize = 4;

/// A line of source, with the sums over its instructions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub file: PathBuf,
    pub number: u32,
    /// As stored in the report, without indentation. Empty if ncu could not find the file.
    pub text: String,
    pub values: BTreeMap<Metric, f64>,
    /// The executed instructions that write and read local memory.
    pub local_stores: f64,
    pub local_loads: f64,
    /// Those of both that no earlier line has. An inlined instruction is listed under each line that leads to it.
    pub unlisted_local: f64,
    /// Whether it is in a header of CUDA's, and its instructions are also under a line outside those, which called it.
    pub is_callers: bool,
}

impl Line {
    pub fn get(&self, metric: Metric) -> f64 {
        self.values.get(&metric).copied().unwrap_or(0.0)
    }
}

/// Empty for a kernel that was built without line information.
pub fn parse(page: &str) -> Result<Vec<Line>, String> {
    let mut lines: Vec<Line> = Vec::new();
    let mut file = PathBuf::new();
    let mut columns: Option<Vec<Option<Metric>>> = None;
    // ncu lists some instructions twice under one line, and counts them twice in that line's row.
    let mut counted = HashSet::new();
    let mut listed = HashSet::new();
    let mut instructions = Vec::new();
    for row in page.lines() {
        let row = row.strip_prefix('"').and_then(|row| row.trim_end().strip_suffix('"'));
        let Some((first, rest)) = row.and_then(|row| row.split_once(SEPARATOR)) else { continue };
        match (first, &columns) {
            ("File Path" | "File Name", _) => file = rest.into(),
            ("Line No", _) => {
                columns = Some(rest.split(SEPARATOR).skip(FIXED_COLUMNS - 1).map(metric).collect());
            }
            ("", Some(columns)) => {
                let Some(address) = rest.split(SEPARATOR).nth(1) else { continue };
                let at = lines.len().wrapping_sub(1);
                let Some(line) = lines.get_mut(at).filter(|_| counted.insert(address)) else { continue };
                instructions.extend(address.starts_with("0x").then_some((at, address)));
                let opcode = rest.split(SEPARATOR).nth(2).unwrap_or_default();
                let opcode = opcode.split([' ', '.']).find(|word| !word.is_empty() && !word.starts_with('@'));
                for (column, cell) in columns.iter().rev().zip(rest.rsplit(SEPARATOR)) {
                    if let Some(metric) = column {
                        let value = number(metric.names()[0], cell)?.unwrap_or(0.0);
                        *line.values.entry(*metric).or_default() += value;
                        match (metric, opcode) {
                            (Metric::Instructions, Some("STL")) => line.local_stores += value,
                            (Metric::Instructions, Some("LDL")) => line.local_loads += value,
                            _ => continue,
                        }
                        line.unlisted_local += if listed.insert(address) { value } else { 0.0 };
                    }
                }
            }
            (_, Some(columns)) => {
                let Ok(number) = first.parse() else { continue };
                let text = rest.rsplitn(columns.len() + FIXED_COLUMNS - 1, SEPARATOR).last();
                let text = text.filter(|text| *text != NO_SOURCE).unwrap_or_default().to_owned();
                lines.push(Line { file: file.clone(), number, text, ..Line::default() });
                counted.clear();
            }
            (_, None) => {}
        }
    }
    let in_toolkit = Vec::from_iter(lines.iter().map(|line| is_toolkits(&line.file)));
    let own = HashSet::<&str>::from_iter(instructions.iter().filter(|(at, _)| !in_toolkit[*at]).map(|it| it.1));
    instructions.iter().for_each(|(at, address)| lines[*at].is_callers |= in_toolkit[*at] && own.contains(address));
    Ok(merged(lines))
}

/// The file that a page ends in.
pub fn last_file(page: &str) -> Option<&Path> {
    page.lines().rev().find_map(|row| row.strip_prefix("\"File Path\",\"")?.strip_suffix('"')).map(Path::new)
}

fn metric(heading: &str) -> Option<Metric> {
    let known = PER_LINE.iter().find(|(metric, label)| [metric.names()[0], label].contains(&heading));
    known.map(|&(metric, _)| metric)
}

/// A line appears once for each function that it was inlined into.
fn merged(mut lines: Vec<Line>) -> Vec<Line> {
    lines.sort_by(|a, b| (&a.file, a.number).cmp(&(&b.file, b.number)));
    lines.dedup_by(|again, kept| {
        let same = (&again.file, again.number) == (&kept.file, kept.number);
        if same {
            again.values.iter().for_each(|(metric, value)| *kept.values.entry(*metric).or_default() += value);
            kept.local_stores += again.local_stores;
            kept.local_loads += again.local_loads;
            kept.unlisted_local += again.unlisted_local;
            kept.is_callers |= again.is_callers;
        }
        same
    });
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn page(text: &str, heading: &str) -> String {
        format!(
            r#""File Path","/src/a, b.cu"
"Function Name","k"
"Line No","Source","Address","Source","{heading}","inst_executed"
"14","{text}","-","-","25","3"
"","","0x10","      LDC R1, c[0x0][0x28]","10","1"
"","","0x10","      LDC R1, c[0x0][0x28]","10","1"
"","","...","...","-","-"
"","","0x80","      EXIT","5","1"
"#
        )
    }

    #[test]
    fn an_instruction_listed_twice_counts_once() {
        for heading in ["# Samples", "smsp__pcsamp_sample_count"] {
            let lines = parse(&page("x = 1;", heading)).unwrap();
            assert_eq!((lines.len(), lines[0].number), (1, 14));
            assert_eq!(lines[0].file, PathBuf::from("/src/a, b.cu"));
            assert_eq!(lines[0].get(Metric::Samples), 15.0);
        }
    }

    #[test]
    fn an_inlined_store_belongs_to_both_its_lines_and_counts_once() {
        let page = page("x = 1;", "# Samples").replace("LDC R1, c[0x0][0x28]", "@!P0 STL.64 [R1], R2");
        let lines = parse(&format!("{page}{}", page.replace(r#""14""#, r#""20""#))).unwrap();
        let local = |line: &Line| [line.local_stores, line.local_loads, line.unlisted_local];
        assert_eq!(Vec::from_iter(lines.iter().map(local)), [[1.0, 0.0, 1.0], [1.0, 0.0, 0.0]]);
    }

    #[test]
    fn a_line_of_cudas_headers_gives_way_to_its_caller() {
        let page = String::from_utf8(crate::testing::recording("ncu/header-lines.csv").unwrap()).unwrap();
        let kept =
            |page: &str| Vec::from_iter(parse(page).unwrap().iter().filter(|it| !it.is_callers).map(|it| it.number));
        assert!(kept(&page).contains(&8) && !kept(&page).contains(&3451));
        assert!(kept(&page.replace("/build/", "/usr/local/cuda/include/")).contains(&3451));
    }

    #[test]
    fn the_placeholder_for_a_missing_file_is_not_source_text() {
        assert_eq!(parse(&page("<Unable to open source file>", "# Samples")).unwrap()[0].text, "");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_source_text_survives(text in r#"([a-zé0-9 ;\\]|"|,|","|"-")*"#) {
            let lines = parse(&page(&text, "# Samples")).unwrap();
            prop_assert_eq!(&lines[0].text, &text);
            prop_assert_eq!(lines[0].get(Metric::Samples), 15.0);
        }

        #[test]
        fn damage_never_panics(at in 0..260usize, junk in "[\"\n,0-9a-z]{0,12}") {
            let mut text = page("x = 1;", "# Samples");
            text.insert_str(at.min(text.len()), &junk);
            prop_assert!(parse(&text).map_or(0, |lines| lines.len()) <= 2);
        }
    }
}
