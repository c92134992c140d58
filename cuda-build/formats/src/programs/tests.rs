use proptest::prelude::*;

use super::samples::{fatbin, ptx};
use super::*;
use crate::arch::Arch;
use crate::bytes::put;
use crate::cubin::Cubin;

/// Everything that the verbs do with a file. Any result will do but a panic.
fn exercise(data: &[u8]) {
    for image in modules(data).iter().flatten().flat_map(|module| &module.images) {
        let _ = (image.contents(), image.size());
        let _ = image.data().map(|data| Cubin::parse(&data).map(|cubin| cubin.resources()));
    }
    let choose = &|images: &[Image<'_>]| (0..images.len()).map(|at| at % 2 == 1).collect();
    let _ = [false, true].map(|strip_lines| rewrite(data, Edit { choose, strip_lines, compress: &|_| strip_lines }));
}

fn targets(data: &[u8]) -> Vec<Vec<String>> {
    let names = |module: &Module<'_>| module.images.iter().map(|image| image.target.to_string()).collect();
    modules(data).unwrap().iter().map(names).collect()
}

fn fault(data: &[u8]) -> String {
    modules(data).unwrap_err().to_string()
}

#[test]
fn containers_follow_each_other_across_padding() {
    let data = [fatbin("sm_90a compute_100f"), vec![0; 24], fatbin(""), fatbin("lto_80")].concat();
    assert_eq!(targets(&data), [vec!["sm_90a", "compute_100f"], vec![], vec!["lto_80"]]);
    assert!(fault(&[fatbin("sm_80"), b"something else, and long".to_vec()].concat()).contains("offset"));
}

#[test]
fn a_size_is_refused_before_anything_is_allocated_for_it() {
    let with_unpacked_size = |size: u64| {
        let mut data = fatbin("compute_80");
        put(&mut data, 16 + 0x38, size.to_le_bytes());
        data
    };
    assert!(fault(&with_unpacked_size(u64::MAX)).contains("the limit is"));
    assert!(fault(&with_unpacked_size(1 << 29)).contains("cannot unpack"));
    assert!(modules(&with_unpacked_size(1000)).unwrap()[0].sample().is_err());
}

#[test]
fn a_stray_magic_number_is_no_fatbin_but_a_cut_fatbin_is_an_error() {
    let whole = fatbin("compute_80");
    assert_eq!(targets(&[b"x", &whole[..8], &[0xff; 40], &whole].concat()), [["compute_80"]]);
    assert!(fault(&[b"x", &whole[..whole.len() - 1]].concat()).contains("embedded fatbin at offset 0x1"));
}

#[test]
fn ptx_is_read_however_it_was_saved() {
    let text = ptx("90a", "k")
        + ".global .b8 table[2] = {1, 2};\n.extern .func elsewhere();\n.func (.param .b32 r) f(.param .b32 a)\n\
           .pragma \"nounroll;}\";\n{ /* } */ ret; }\n.file 1 \"/caf\\303\\251/k.cu\", 1, 2\n";
    let as_on_windows = [b"\xef\xbb\xbf// \xe9\r\n", text.replace('\n', "\r\n").replace(' ', "\t").as_bytes()].concat();
    for data in [text.as_bytes(), &as_on_windows] {
        assert_eq!(targets(data), [["compute_90a"]]);
        let contents = modules(data).unwrap()[0].sample().unwrap().unwrap();
        assert_eq!((contents.kernels, contents.functions), (vec!["k".to_owned()], vec!["f".to_owned()]));
        assert_eq!((contents.has_variables, contents.source.as_deref()), (true, Some("/café/k.cu")));
    }
}

#[test]
fn ptx_keeps_its_line_info_where_it_would_not_assemble_without() {
    let stripped = |target: &str, body: &str| {
        let text = format!(".version 8.0\n.target {target}\n.entry k()\n{{\n{body}}}\n.file 1 \"/a;b.cu\"\n");
        let edit = Edit { choose: &|_| vec![true], strip_lines: true, compress: &|_| false };
        rewrite(text.as_bytes(), edit).unwrap().map(|text| String::from_utf8(text).unwrap())
    };
    let expected = ".version 8.0\n.target sm_80\n.entry k()\n{\n.local .b8 a[4];\nret;\n}\n";
    assert_eq!(stripped("sm_80", ".local .b8 a[4];\n\t.loc 1 2 3\r\nret;\n").as_deref(), Some(expected));
    assert_eq!(stripped("sm_80, debug", ".loc 1 2 3\nret;\n"), None);
    assert_eq!(stripped("sm_80", ".loc 1 2 3 ret;\n"), None);
}

#[test]
fn a_ptx_template_is_not_a_module() {
    let data =
        format!("x.version 8.0\n.target sm_80\n.entry {{name}}(\0.version {{}}\n.target sm_{{}}\n{}", ptx("75", "k"));
    assert_eq!(targets(data.as_bytes()), [["compute_75"]]);
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn embedded_code_is_found_exactly(gaps in prop::array::uniform4("[ -.0-~\0]{0,20}"), arch in 50..130_u32) {
        let pieces = [ptx(&arch.to_string(), "a").into_bytes(), ptx("80", "b").into_bytes(), fatbin("sm_80 compute_90")];
        let mut data = b"\x01".to_vec();
        let mut expected = Vec::new();
        for (gap, piece) in gaps.iter().zip(&pieces) {
            // A semicolon would belong to the statement before it.
            data.extend(gap.replace(';', ":").bytes());
            expected.push((data.len(), piece.len()));
            data.extend(piece);
        }
        data.extend(gaps[3].bytes());
        let found = modules(&data).unwrap();
        prop_assert_eq!(found.iter().map(|module| (module.offset, module.bytes)).collect::<Vec<_>>(), expected);
        prop_assert_eq!(found[0].images[0].target.arch, Arch::new(arch));
    }

    #[test]
    fn pruning_keeps_exactly_the_marked_images(keep in prop::array::uniform4(any::<bool>())) {
        let all = ["sm_80", "compute_80", "sm_90a", "lto_90"];
        let data = fatbin(&all.join(" ")).repeat(2);
        let kept: Vec<_> = all.iter().zip(keep).filter(|&(_, keep)| keep).map(|(&name, _)| name).collect();
        let pruned = rewrite(&data, Edit { choose: &|_| keep.to_vec(), strip_lines: false, compress: &|_| false }).unwrap();
        prop_assert_eq!(pruned.unwrap_or(data), fatbin(&kept.join(" ")).repeat(2));
    }

    #[test]
    fn every_cut_of_a_fatbin_is_an_error(cut in any::<prop::sample::Index>()) {
        let data = fatbin("sm_80 compute_80");
        prop_assert!(modules(&data[..cut.index(data.len())]).is_err());
    }

    #[test]
    fn no_damage_causes_a_panic(
        sample in prop::sample::select(vec![fatbin("compute_80 compute_90"), ptx("80", "k").into_bytes(), ARCHIVE.to_vec()]),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(vec![0, 1, 0x40, 0x7f, 0xff])), 1..40),
    ) {
        let mut data = sample;
        for (at, byte) in damage {
            *at.get_mut(&mut data) = byte;
            exercise(&data);
        }
    }
}

/// An archive that nvcc 13.2 made of one kernel for sm_80 and sm_90, uncompressed.
const ARCHIVE: &[u8] = include_bytes!("../../../../tests/recordings/nvcc/small.a");
