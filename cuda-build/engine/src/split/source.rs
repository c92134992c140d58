//! Finding the kernels and device functions of a preprocessed text, and which of them names which.
//!
//! This is no parser of C++. What it does not recognise stays in every group, and a group that it cuts wrongly does not
//! compile, or lacks a kernel that the front end found.

use std::collections::HashMap;
use std::ops::Range;

use cuda_build_formats::bytes::find;

use super::{OrWhole, has, is_name_part, line_end};

/// A kernel or device function that is defined outside any class.
pub(super) struct Definition {
    pub(super) name: Range<usize>,
    pub(super) start: usize,
    /// Between its braces.
    pub(super) body: Range<usize>,
    pub(super) is_kernel: bool,
    pub(super) is_template: bool,
    /// Whether the text means the same without it, if nothing names it.
    pub(super) is_removable: bool,
    /// The definitions that it names.
    pub(super) uses: Vec<usize>,
}

pub(crate) struct Source {
    pub(super) text: Vec<u8>,
    pub(super) definitions: Vec<Definition>,
    /// The definitions that are named outside all of them, or in a kernel's declaration.
    pub(super) roots: Vec<usize>,
}

/// What is known of the declaration that is being read.
#[derive(Default)]
struct Head {
    start: Option<usize>,
    /// The word before the last list in parentheses, and how many such lists there are. Attributes do not count.
    name: Range<usize>,
    lists: usize,
    ends_with_list: bool,
    is_kernel: bool,
    is_device: bool,
    is_template: bool,
    opens_namespace: bool,
    must_stay: bool,
}

/// Where the token at `start` ends. A directive is one token.
fn token_end(text: &[u8], start: usize) -> usize {
    let (first, mut at) = (text[start], start + 1);
    if first == b'#' {
        return line_end(text, at);
    } else if first == b'"' || first == b'\'' {
        while at < text.len() && text[at] != first {
            at += if text[at] == b'\\' { 2 } else { 1 };
        }
        return text.len().min(at + 1);
    } else if !is_name_part(first) {
        return at;
    }
    while at < text.len() && (is_name_part(text[at]) || text[at] == b'\'' && first.is_ascii_digit()) {
        at += 1;
    }
    if text[at - 1] != b'R' || !matches!(&text[start..at], b"R" | b"LR" | b"uR" | b"UR" | b"u8R") {
        return at;
    }
    let [b'"', raw @ ..] = &text[at..] else { return at };
    let end = [b")", &raw[..find(raw, b"(").unwrap_or(0)], b"\""].concat();
    find(raw, &end).map_or(at, |length| at + 1 + length + end.len())
}

/// Where the bracket is that closes the one before `at`.
fn closing(text: &[u8], mut at: usize, open: u8, close: u8) -> OrWhole<usize> {
    let mut depth = 1;
    while at < text.len() {
        let byte = text[at];
        if byte == open {
            depth += 1;
        } else if byte == close {
            depth -= 1;
            if depth == 0 {
                return Ok(at);
            }
        }
        at = if byte <= b' ' { at + 1 } else { token_end(text, at) };
    }
    Err("its brackets do not match")
}

/// Whether the compiler may call it where the text does not name it, as for a range-based `for`.
fn may_be_called_unnamed(name: &[u8]) -> bool {
    matches!(name, b"begin" | b"end" | b"get" | b"vprintf" | [b'_', b'_' | b'A'..=b'Z', ..])
}

/// Functions of the toolkit's and the system's headers are never edited, and are left alone.
fn definitions(text: &[u8], toolkit: &str) -> OrWhole<Vec<Definition>> {
    let (mut found, mut head, mut is_own) = (Vec::new(), Head::default(), true);
    // The last token that is no directive, and the last word.
    let (mut at, mut last, mut word) = (0, 0..0, 0..0);
    while at < text.len() {
        if text[at] <= b' ' {
            at += 1;
            continue;
        }
        let (start, token) = (at, &text[at..token_end(text, at)]);
        at += token.len();
        if token[0] == b'#' {
            match token.starts_with(b"# ") {
                true => is_own = !has(token, " \"/usr/") && !has(token, toolkit),
                // A pragma may be about the next declaration.
                false => head.must_stay = true,
            }
            continue;
        }
        let declaration = *head.start.get_or_insert(start);
        let ended_with_list = std::mem::take(&mut head.ends_with_list);
        match token {
            b"__attribute__" => head.ends_with_list = ended_with_list,
            b"(" => {
                at = closing(text, at, b'(', b')')? + 1;
                let list = &text[start..at];
                if &text[last.clone()] == b"__attribute__" {
                    head.is_kernel |= list == b"((global))";
                    head.is_device |= list == b"((device))";
                    head.must_stay |= has(list, "used") && !has(list, "unused") || has(list, "structor");
                    head.ends_with_list = ended_with_list;
                } else {
                    head.must_stay |= last != word;
                    (head.name, head.lists, head.ends_with_list) = (word.clone(), head.lists + 1, true);
                }
            }
            b"{" if head.opens_namespace || text[last.start] == b'"' => head = Head::default(),
            b"{" => {
                let body = at..closing(text, at, b'{', b'}')?;
                at = body.end + 1;
                let Head { name, lists, is_kernel, is_device, is_template, must_stay, .. } = std::mem::take(&mut head);
                let is_removable = is_own && lists == 1 && ended_with_list && !must_stay;
                let is_function = is_device && is_removable && !may_be_called_unnamed(&text[name.clone()]);
                // Packing reaches beyond the body that sets it.
                if (is_kernel && lists > 0 || is_function) && !has(&text[body.clone()], "#pragma pack") {
                    let (start, uses) = (declaration, Vec::new());
                    found.push(Definition { name, start, body, is_kernel, is_template, is_removable, uses });
                }
            }
            b"}" | b";" => head = Head::default(),
            b"namespace" => head.opens_namespace = true,
            b"template" => head.is_template = true,
            b"operator" => head.must_stay = true,
            _ if is_name_part(token[0]) => word = start..at,
            _ => {}
        }
        last = start..at;
    }
    Ok(found)
}

impl Source {
    pub(crate) fn scan(text: Vec<u8>, toolkit: &str) -> OrWhole<Self> {
        let definitions = definitions(&text, toolkit)?;
        let kernels = definitions.iter().filter(|definition| definition.is_kernel);
        if kernels.map(|kernel| 1 + usize::from(kernel.is_template)).sum::<usize>() < 2 {
            return Err("it has fewer than two kernels");
        }
        let mut source = Self { text, definitions, roots: Vec::new() };
        source.find_uses();
        Ok(source)
    }

    /// Any word counts that is a definition's name, also in a string, since that may be assembly.
    fn find_uses(&mut self) {
        let (text, definitions) = (&self.text[..], &mut self.definitions);
        // Hashing every word of the headers is too slow in an unoptimised script, and few have a name's first letter and length.
        let (mut named, mut lengths) = (HashMap::<&[u8], Vec<usize>>::new(), [0_u64; 256]);
        for (index, Definition { name, .. }) in definitions.iter().enumerate().filter(|(_, it)| it.is_removable) {
            named.entry(&text[name.clone()]).or_default().push(index);
            lengths[text[name.start] as usize] |= 1 << (name.len() % 64);
        }
        let (mut at, mut user) = (0, 0);
        while at < text.len() {
            let start = at;
            while at < text.len() && is_name_part(text[at]) {
                at += 1;
            }
            if at == start || lengths[text[start] as usize] >> ((at - start) % 64) & 1 == 0 {
                at += usize::from(at == start);
                continue;
            }
            for &used in named.get(&text[start..at]).into_iter().flatten() {
                while definitions.get(user).is_some_and(|definition| definition.body.end < start) {
                    user += 1;
                }
                match definitions.get_mut(user) {
                    Some(it) if it.is_kernel && it.name.start == start && it.is_removable => {}
                    Some(it) if start >= if it.is_kernel { it.body.start } else { it.start } => it.uses.push(used),
                    _ => self.roots.push(used),
                }
            }
        }
    }
}
