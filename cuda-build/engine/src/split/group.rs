//! Dealing a source's kernels out to groups, and writing the text of one group.
//!
//! A group's text has only empty lines where the kernels of other groups were, and the functions that only those call.
//! So when one of them is edited, the group's own code has at most moved.

use std::ops::Range;
use std::sync::Arc;

use super::contents::Contents;
use super::source::{Definition, Source};
use super::{ELSEWHERE, OrWhole, line_end};

/// Deals out a template's instances by their names.
const HASH: &str = "constexpr __attribute__((host)) __attribute__((device)) unsigned __name_hash(const char* name) { \
                    unsigned hash = 0; while (*name) hash = (hash + *name++) * 2654435761u, hash ^= hash >> 15; \
                    return hash >> 8; }";

/// Kernels are dealt out in the order of the source, since neighbours tend to cost alike. An edit inside one keeps them
/// all in their groups.
pub(crate) struct Grouping {
    source: Arc<Source>,
    pub(crate) contents: Contents,
    pub(crate) count: usize,
}

/// What a group has of one definition.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    Nothing,
    Declaration,
    /// The instances whose hash leaves this remainder.
    Instances {
        remainder: usize,
        of: usize,
    },
    All,
}

impl Grouping {
    pub(crate) fn new(source: Arc<Source>, contents: Contents) -> OrWhole<Self> {
        let mut grouping = Self { count: contents.groups(source.text.len())?, source, contents };
        let dealt = grouping.source.definitions.iter().map(|definition| grouping.spread(definition)).sum();
        grouping.count = grouping.count.min(dealt);
        if grouping.count < 2 { Err("its kernels cannot be told apart") } else { Ok(grouping) }
    }

    /// How many groups a definition is dealt to.
    fn spread(&self, definition: &Definition) -> usize {
        match definition {
            Definition { is_kernel: false, .. } => 0,
            Definition { is_template: false, .. } => 1,
            Definition { name, .. } => self.contents.instances(&self.source.text[name.clone()]).clamp(1, self.count),
        }
    }

    fn shares(&self, group: usize) -> Vec<Share> {
        let (definitions, mut named, mut shares) = (&self.source.definitions, self.source.roots.clone(), Vec::new());
        let mut next = 0;
        for definition in definitions {
            let of = self.spread(definition);
            let share = match (group + self.count - next) % self.count {
                0 if of == 1 => Share::All,
                remainder if remainder < of => Share::Instances { remainder, of },
                _ if definition.is_removable => Share::Nothing,
                _ => Share::Declaration,
            };
            if matches!(share, Share::All | Share::Instances { .. }) {
                named.extend_from_slice(&definition.uses);
            }
            shares.push(share);
            next = (next + of) % self.count;
        }
        while let Some(index) = named.pop() {
            if shares[index] == Share::Nothing && definitions[index].is_kernel {
                shares[index] = Share::Declaration;
            } else if shares[index] == Share::Nothing {
                shares[index] = Share::All;
                named.extend_from_slice(&definitions[index].uses);
            }
        }
        shares
    }

    pub(crate) fn text(&self, group: usize) -> Vec<u8> {
        let (text, shares, mut output, mut copied) = (&self.source.text[..], self.shares(group), Vec::new(), 0);
        if shares.iter().any(|share| matches!(share, Share::Instances { .. })) {
            // The first line names the source.
            output = [&text[..line_end(text, 0)], b"\n", HASH.as_bytes(), b"\n"].concat();
        }
        // Puts `code` in place of a part of the text, whose lines and line markers stay.
        let mut replace = |part: Range<usize>, code: &str| {
            output.extend_from_slice(&text[copied..part.start]);
            output.extend_from_slice(code.as_bytes());
            let mut at = line_end(text, part.start);
            while at < part.end {
                let end = line_end(text, at + 1);
                output.extend_from_slice(if text[at..].starts_with(b"\n# ") { &text[at..end] } else { b"\n" });
                at = end;
            }
            copied = part.end;
        };
        let elsewhere = format!("asm volatile(\"{ELSEWHERE}\");");
        for (Definition { start, body, .. }, share) in self.source.definitions.iter().zip(shares) {
            match share {
                Share::Nothing => replace(*start..body.end + 1, ""),
                Share::Declaration => replace(body.start..body.end + 1, &format!("{elsewhere} }}")),
                Share::Instances { remainder, of } => {
                    let test = format!("if constexpr (__name_hash(__PRETTY_FUNCTION__) % {of} == {remainder}) {{");
                    replace(body.start..body.start, &test);
                    replace(body.end..body.end, &format!("}} else {elsewhere}"));
                }
                Share::All => {}
            }
        }
        output.extend_from_slice(&text[copied..]);
        output
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = r#"# 0 "k.cu"
namespace n { extern "C" {
DEVICE int inner(int) { return '}' + 1'0; }
} }
template <class T> DEVICE int outer(T x) { return n::inner(R"x(})x"[x]); }
DEVICE int unused() { return 1; }
struct S { DEVICE virtual int member() { return by_member(); } };
DEVICE int by_member() { return 2; }
DEVICE int operator+(S, S) { return 3; }
DEVICE int* begin(S) { return 0; }
DEVICE __attribute__((used)) int kept() { return 4; }
template <class T, enable_if_t<fits(1)>> DEVICE int odd(T) { return 5; }
DEVICE int (*table[])(int) = { n::other };
KERNEL void caller(int* p) {
# 90 "k.cu"
    *p = outer(1);
}
KERNEL void __attribute__((launch_bounds(32))) launched(int* p) { *p = 77; }
void host() { launched<<<1, 1>>>(0); }
"#;

    fn groups(text: &str) -> Vec<String> {
        let text = text.replace("DEVICE", "__attribute__((device))").replace("KERNEL", "__attribute__((global))");
        let Ok(source) = Source::scan(text.into(), "/cuda") else { return Vec::new() };
        let grouping = Grouping { source: source.into(), contents: Contents::read(b"", b"").unwrap(), count: 2 };
        (0..2).map(|group| String::from_utf8(grouping.text(group)).unwrap()).collect()
    }

    #[test]
    fn a_group_loses_only_what_its_kernels_cannot_reach() {
        let groups = groups(TEXT);
        let count = |part: &str| groups.iter().filter(|group| group.contains(part)).count();
        assert_eq!(["unused", "inner(int)", "outer(T", "caller", "= 77", ELSEWHERE].map(count), [0, 1, 1, 1, 1, 1]);
        for part in ["member()", "return 2", "operator+", "begin", "kept", "odd", "table", "launched(", "# 90"] {
            assert_eq!(count(part), 2, "{part}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_text_keeps_its_lines(at in 0..TEXT.len(), cut in 0..30usize, noise in "[ -~\n]{0,6}") {
            let text = format!("{}{noise}{}", &TEXT[..at], &TEXT[TEXT.len().min(at + cut)..]);
            for group in groups(&text) {
                prop_assert_eq!(group.matches('\n').count(), text.matches('\n').count());
            }
        }
    }
}
