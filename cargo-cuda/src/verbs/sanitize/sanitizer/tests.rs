//! What both readers do with odd and broken input. Whole recordings are read by the end-to-end tests.

use proptest::prelude::*;

use super::xml::ReadError;
use super::*;
use crate::nvidia::runtime::Thread;
use crate::source::location::Location;

const XML: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <record>
    <kind>Precise</kind>
    <level>Error</level>
    <who><threadIdx><x>1</x><y>2</y><z>3</z></threadIdx><blockIdx><x>4</x><y>5</y><z>6</z></blockIdx></who>
    <what>
      <text>Invalid __global__ read of size 8 bytes is misaligned</text>
      <error>misaligned</error>
      <address>0x7f04</address>
    </what>
    <where><func>k</func><path>/café in a&amp;b/k.cu</path><line>33</line></where>
    <hostStack><frame><func>main</func></frame></hostStack>
  </record>
</ComputeSanitizerOutput>
"#;

const LOG: &str = "\
========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 8 bytes
=========     at k+0xa0 in /café in a&b/k.cu:33
the program's own output
=========     by thread (1,2,3) in block (4,5,6)
=========     Access to 0x7f04 is misaligned
=========         Host Frame: main [0x710ad]
=========
========= ERROR SUMMARY: 1 error
";

fn from_xml(bytes: &[u8]) -> (Vec<Record>, Result<(), ReadError>) {
    let mut records = Vec::new();
    let result = xml::read(bytes, |record| records.push(record));
    (records, result)
}

fn from_log(bytes: &[u8]) -> (Vec<Record>, log::Totals) {
    let mut records = Vec::new();
    let totals = log::read(bytes, |record| records.push(record)).unwrap();
    (records, totals)
}

fn ways_to_save(text: &str) -> [Vec<u8>; 4] {
    let latin_1 = text.chars().map(|c| c as u8).collect();
    [text.into(), text.replace('\n', "\r\n").into(), format!("\u{feff}{text}").into(), latin_1]
}

#[test]
fn both_reports_give_the_same_record_however_they_were_saved() {
    let access = Access { space: "global".into(), direction: "read".into(), bytes: 8, address: 0x7f04 };
    let location = Some(Location { path: "/café in a&b/k.cu".into(), line: 33 });
    let expected = vec![Record {
        fault: Fault::Invalid { access, problem: Problem::Misaligned, nearest: None },
        thread: Some(Thread { block: [4, 5, 6], thread: [1, 2, 3] }),
        device: vec![Frame { function: "k".into(), location }],
        host: vec![Frame { function: "main".into(), location: None }],
    }];
    for bytes in ways_to_save(XML) {
        assert_eq!(from_xml(&bytes), (expected.clone(), Ok(())));
    }
    for bytes in ways_to_save(LOG) {
        assert_eq!(from_log(&bytes), (expected.clone(), log::Totals { errors: Some(1), ..Default::default() }));
    }
}

#[test]
fn a_record_of_an_unknown_kind_is_still_a_fault() {
    let (records, _) = from_xml(XML.replace("Precise", "FromTheFuture").as_bytes());
    assert!(matches!(&records[0].fault, Fault::Other(text) if text.starts_with("Invalid")));
    let (records, _) = from_log(LOG.replace("Invalid", "Novel").as_bytes());
    assert!(matches!(&records[0].fault, Fault::Other(text) if text.starts_with("Novel")));
}

#[test]
fn sizes_are_read_in_any_locale() {
    for size in ["1,024", "1.024", "1\u{202f}024", "1 024", "1024"] {
        let (records, _) = from_log(format!("========= Leaked {size} bytes at 0x10\n").as_bytes());
        assert_eq!(records[0].fault, Fault::Leak { bytes: 1024, device_heap: false });
    }
}

#[test]
fn input_beyond_the_limits_is_refused() {
    for inside in ["<a>".repeat(40), format!("<record>{}", "x".repeat(5 << 20))] {
        let (_, result) = from_xml(format!("<ComputeSanitizerOutput>{inside}").as_bytes());
        assert!(matches!(result, Err(ReadError::Damaged(_))), "{result:?}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_cut_report_never_reads_as_whole(xml in 0..XML.trim_end().len(), log in 0..LOG.find("1 error").unwrap()) {
        prop_assert!(from_xml(&XML.as_bytes()[..xml]).1.is_err());
        prop_assert_eq!(from_log(&LOG.as_bytes()[..log]).1.errors, None);
    }

    #[test]
    fn damage_inside_a_record_never_makes_it_vanish(at in any::<prop::sample::Index>(), bytes in any::<[u8; 2]>()) {
        let damaged = |text: &str, from: &str, to: &str| {
            let (from, to) = (text.find(from).unwrap(), text.find(to).unwrap());
            let (at, mut text) = (from + at.index(to - from - 2), text.as_bytes().to_vec());
            text[at..at + 2].copy_from_slice(&bytes);
            text
        };
        let (records, result) = from_xml(&damaged(XML, "<kind>", "</record>"));
        prop_assert!(result.is_err() || records.len() == 1);
        prop_assert!(!from_log(&damaged(LOG, "Invalid", "========= ERROR")).0.is_empty());
    }
}
