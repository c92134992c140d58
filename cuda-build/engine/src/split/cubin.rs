//! What nvlink leaves wrong when it links the machine code of several parts.

use cuda_build_formats::elf::Elf;
use object::LittleEndian as LE;

/// What sm_90 keeps for the system at the start of a block's shared memory.
const RESERVED_SHARED_BYTES: u64 = 1024;

/// `None` if the file is not understood.
pub(super) fn mended(cubin: &[u8], is_sm_90: bool) -> Option<Vec<u8>> {
    let (elf, mut mended, mut headers) = (Elf::parse(cubin).ok()?, cubin.to_vec(), Vec::new());
    for section in &elf.sections {
        let (mut header, name) = (*section.header, section.name);
        if name.ends_with(b"nv_debug_ptx_txt") {
            // Each part counts these lines of PTX from 1, so tools would show another part's. Now they are empty.
            mended[section.range().unwrap_or_default()].fill(0);
        } else if is_sm_90
            && section.size() == 0
            && name.starts_with(b".nv.shared.")
            && !name.starts_with(b".nv.shared.reserved.")
        {
            // ptxas counts the reserve for a kernel that has only dynamic shared memory, and nvlink does not.
            header.sh_size.set(LE, RESERVED_SHARED_BYTES);
        }
        headers.extend_from_slice(object::bytes_of(&header));
    }
    mended[elf.header.e_shoff.get(LE) as usize..][..headers.len()].copy_from_slice(&headers);
    Some(mended)
}
