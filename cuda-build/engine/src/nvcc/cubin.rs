//! Taking an option out of the command line that ptxas records in a cubin.
//!
//! The number of threads is recorded there, and must not show in an output. The note gets shorter, so all that
//! follows it moves to where ptxas would have put it.

use cuda_build_toolkit::files::find;
use cuda_build_toolkit::order;

const NOTE: usize = 7;
const NO_BITS: usize = 8;

#[derive(Clone, Copy)]
struct Section {
    index: usize,
    kind: usize,
    offset: usize,
    size: usize,
    alignment: usize,
}

fn get(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    Some(bytes.get(at..)?.get(..length)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn set(bytes: &mut [u8], at: usize, length: usize, value: usize) -> Option<()> {
    bytes.get_mut(at..)?.get_mut(..length)?.copy_from_slice(&(value as u64).to_le_bytes()[..length]);
    Some(())
}

/// `cubin` as it would be without `option`. `None` if its layout is not the one that is known here.
pub(crate) fn without_option(cubin: &[u8], option: &str) -> Option<Vec<u8>> {
    let table = get(cubin, 0x28, 8)?;
    let mut sections = Vec::new();
    for index in 0..get(cubin, 0x3c, 2).filter(|&count| count > 0)? {
        let field = |at, length| get(cubin, table + index * 64 + at, length);
        let (kind, offset, size, alignment) = (field(4, 4)?, field(0x18, 8)?, field(0x20, 8)?, field(0x30, 8)?.max(1));
        sections.push(Section { index, kind, offset, size, alignment });
    }
    order::sort_by(&mut sections, &|one, other| one.offset.cmp(&other.offset));
    let content = |section: &Section| cubin.get(section.offset..)?.get(..section.size);
    let holds_it = |section: &Section| {
        section.kind == NOTE && find(content(section).unwrap_or_default(), option.as_bytes()).is_some()
    };
    let Some(at) = sections.iter().position(holds_it) else {
        // Some formats have no such note.
        return find(cubin, option.as_bytes()).is_none().then(|| cubin.to_vec());
    };

    // The command line is the note's last string. The size of its description is at 4.
    let (old, mut new) = (content(&sections[at])?, Vec::new());
    let start = find(old, option.as_bytes())?;
    let end = start + find(&old[start..], b"\0")? + 1;
    new.extend_from_slice(&old[..start]);
    new.extend_from_slice(&old[start + option.len()..end]);
    new.resize(new.len().next_multiple_of(4), 0);
    let size = get(old, 4, 4)?.checked_sub(old.len() - new.len())?;
    set(&mut new, 4, 4, size)?;
    let is_understood = end.next_multiple_of(4) == old.len() && laid_out(cubin, &sections[at..], old)? == cubin;
    laid_out(cubin, &sections[at..], &new).filter(|result| is_understood && find(result, option.as_bytes()).is_none())
}

/// `cubin` with `note` as the content of the first of `sections`, which are all from there on, by offset.
fn laid_out(cubin: &[u8], sections: &[Section], note: &[u8]) -> Option<Vec<u8>> {
    let (table, segments) = (get(cubin, 0x28, 8)?, get(cubin, 0x20, 8)?);
    let mut tail = cubin.get(table..)?.to_vec();
    let mut result = [&cubin[..sections[0].offset], note].concat();
    set(&mut tail, sections[0].index * 64 + 0x20, 8, note.len())?;

    let mut moved: Vec<(Section, usize)> = Vec::new();
    for section in &sections[1..] {
        // From sm_100 on, two sections may share their content.
        let twin = moved.iter().rfind(|(other, _)| (other.offset, other.size) == (section.offset, section.size));
        let offset = match twin.filter(|(other, _)| other.size > 0 && other.kind != NO_BITS && section.kind != NO_BITS)
        {
            Some(&(_, offset)) => offset,
            None => {
                let offset =
                    result.len().checked_next_multiple_of(section.alignment).filter(|&at| at <= cubin.len())?;
                result.resize(offset, 0);
                if section.kind != NO_BITS {
                    result.extend_from_slice(cubin.get(section.offset..)?.get(..section.size)?);
                }
                offset
            }
        };
        set(&mut tail, section.index * 64 + 0x18, 8, offset)?;
        moved.push((*section, offset));
    }
    // Releases differ in whether they align the tables, which makes no difference to a move by a multiple of 8.
    let old_end = sections
        .iter()
        .fold(0, |end, own| usize::max(end, own.offset + if own.kind == NO_BITS { 0 } else { own.size }));
    let shift = old_end.saturating_sub(result.len());
    let new_table = table.checked_sub(shift).filter(|&at| shift % 8 == 0 && at >= result.len())?;
    result.resize(new_table, 0);

    let is_loaded =
        |section: &Section| get(cubin, table + section.index * 64 + 8, 8).is_some_and(|flags| flags & 2 != 0);
    for index in 0..get(cubin, 0x38, 2)? {
        let at = segments.checked_sub(table)? + index * 56;
        let (offset, size, memory) = (get(&tail, at + 8, 8)?, get(&tail, at + 0x20, 8)?, get(&tail, at + 0x28, 8)?);
        if offset >= table {
            set(&mut tail, at + 8, 8, offset - table + new_table)?;
            continue;
        }
        let is_inside = |section: &Section| match size {
            0 => section.kind == NO_BITS && section.offset == offset,
            _ => section.kind != NO_BITS && section.size > 0 && (offset..offset + size).contains(&section.offset),
        };
        let mut inside = moved.iter().filter(|(section, _)| is_loaded(section) && is_inside(section));
        let &(first, new_offset) = inside.next().filter(|(first, _)| first.offset == offset && memory >= size)?;
        // The padding before a section without content counts in its segment's size, in a way that is not modelled.
        let moves_apart =
            |&(section, new): &(Section, usize)| section.kind == NO_BITS && section.offset + new_offset != offset + new;
        if memory > size && moved.iter().any(moves_apart) {
            return None;
        }
        let &(last, last_offset) = inside.next_back().unwrap_or(&(first, new_offset));
        let new_size = (size + last_offset - new_offset).checked_sub(last.offset - first.offset)?;
        for (field, value) in [(8, new_offset), (0x20, new_size), (0x28, memory - size + new_size)] {
            set(&mut tail, at + field, 8, value)?;
        }
    }
    set(&mut result, 0x28, 8, new_table)?;
    set(&mut result, 0x20, 8, if segments == 0 { 0 } else { segments.checked_sub(table)? + new_table })?;
    result.append(&mut tail);
    Some(result)
}
