//! Small fatbins and PTX for unit tests. Those of the real compiler are tested end to end.

use crate::bytes::put;
use crate::fatbin::SIGNATURE;

pub fn ptx(arch: &str, kernel: &str) -> String {
    format!(
        "//\n// A banner\n//\n\n.version 8.7\n.target sm_{arch}\n.address_size 64\n\n\
         .visible .entry {kernel}(\n.param .u64 p\n)\n{{\n{{ // }}\n}}\nret;\n}}\n"
    )
}

/// A container with images named as in `"sm_90a compute_80 lto_80"`. Only the PTX among them can be opened.
pub fn fatbin(images: &str) -> Vec<u8> {
    let mut out = [SIGNATURE, [0; 8]].concat();
    for (prefix, name) in images.split_whitespace().filter_map(|image| image.split_once('_')) {
        let arch: crate::arch::Arch = name.parse().unwrap();
        let kind: u16 = [("compute", 1), ("sm", 2), ("lto", 8)].iter().find(|kind| kind.0 == prefix).unwrap().1;
        let suffix = if name.ends_with('a') { 0x10_0000 } else { u64::from(name.ends_with('f')) * 0x20_0000 };
        let text = ptx(name, "k");
        let mut payload = lz4_flex::block::compress(text.as_bytes());
        let mut header = [0; 64];
        put(&mut header, 0x00, kind.to_le_bytes());
        put(&mut header, 0x02, [1, 1, 64]);
        put(&mut header, 0x10, (payload.len() as u32).to_le_bytes());
        payload.resize(payload.len().next_multiple_of(8), 0);
        put(&mut header, 0x08, (payload.len() as u64).to_le_bytes());
        put(&mut header, 0x18, [7, 0, 8, 0]);
        put(&mut header, 0x1c, arch.number().to_le_bytes());
        put(&mut header, 0x28, (0x2011 | suffix).to_le_bytes());
        put(&mut header, 0x38, (text.len() as u64).to_le_bytes());
        out.extend(header.into_iter().chain(payload));
    }
    let size = out.len() as u64 - 16;
    put(&mut out, 8, size.to_le_bytes());
    out
}
