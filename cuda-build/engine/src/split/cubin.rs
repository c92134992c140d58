//! What nvlink leaves wrong when it links the machine code of several parts.

use crate::lines::cubin::{NAMES_SECTION, OFFSET, SECTION_COUNT, SECTION_HEADER, SECTIONS, SIZE, get, set};

/// What sm_90 keeps for the system at the start of a block's shared memory.
const RESERVED_SHARED_BYTES: usize = 1024;

/// `None` if the file is not understood.
pub(crate) fn mend(cubin: &mut [u8], is_sm_90: bool) -> Option<()> {
    let headers = get(cubin, SECTIONS, 8)?;
    let names = get(cubin, headers + get(cubin, NAMES_SECTION, 2)? * SECTION_HEADER + OFFSET, 8)?;
    for index in 0..get(cubin, SECTION_COUNT, 2).filter(|&count| count > 0)? {
        let header = headers + index * SECTION_HEADER;
        let (offset, size) = (get(cubin, header + OFFSET, 8)?, get(cubin, header + SIZE, 8)?);
        let name = cubin.get(names + get(cubin, header, 4)?..)?.split(|&byte| byte == 0).next()?;
        if name.ends_with(b"nv_debug_ptx_txt") {
            // Each part counts these lines of PTX from 1, so tools would show another part's. Now they are empty.
            cubin.get_mut(offset..offset + size)?.copy_from_slice(&vec![0; size]);
        } else if is_sm_90
            && size == 0
            && name.starts_with(b".nv.shared.")
            && !name.starts_with(b".nv.shared.reserved.")
        {
            // ptxas counts the reserve for a kernel that has only dynamic shared memory, and nvlink does not.
            set(cubin, header + SIZE, RESERVED_SHARED_BYTES)?;
        }
    }
    Some(())
}
