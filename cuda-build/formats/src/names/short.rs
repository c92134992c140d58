//! Long names cut to fit a table, keeping the parts in which they differ from one another.

use std::collections::{BTreeMap, BTreeSet};

/// The characters that a name may take, unless telling it from the others needs more.
const WIDTH: usize = 72;
/// A longer word, such as the name of a cuBLAS kernel, can be cut inside.
const LONGEST_WORD: usize = 40;
const ANONYMOUS: &str = "(anonymous namespace)::";

/// Names that are shown together. Different names stay different.
///
/// ```
/// use cuda_build_formats::names::ShortNames;
///
/// let name = |tile| format!("gemm::Kernel<gemm::Mainloop<gemm::Stages<4>, gemm::Layout<gemm::RowMajor, gemm::ColumnMajor>, \
///                            gemm::Epilogue<gemm::Sum<float>>, gemm::Tile<{tile}, 64>>>");
/// let names = ShortNames::new([name(64), name(128)]);
/// assert_eq!(names.get(&name(128)), "Kernel<Mainloop<Stages<4>, Layout<…>, Epilogue<…>, Tile<128, 64>>>");
/// ```
#[derive(Debug, Default)]
pub struct ShortNames(BTreeMap<String, String>);

impl ShortNames {
    /// Shortens those of `names` that are long. They may repeat.
    pub fn new<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Self {
        Self::of(names.into_iter().map(|name| name.as_ref().to_owned()).collect())
    }

    fn of(names: Vec<String>) -> Self {
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        if names.iter().all(|name| fits(name)) {
            return Self::default();
        }
        let parsed: Vec<Name<'_>> = names.iter().map(|name| Name::parse(name)).collect();
        let (mut short, mut uses) = (Vec::new(), BTreeMap::<String, usize>::new());
        for ((name, parsed), needed) in names.iter().zip(&parsed).zip(differences(&parsed)) {
            let text = if fits(name) { name.clone() } else { parsed.shortened(&needed) };
            *uses.entry(text.clone()).or_default() += 1;
            short.push(text);
        }
        // What is kept of two names can still read the same, where it comes from different places in them.
        let is_unique = |text: &String| uses[text] == 1 && names.binary_search(text).is_err();
        Self(names.iter().cloned().zip(short).filter(|(_, text)| is_unique(text)).collect())
    }

    /// What to show for `name`.
    pub fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

/// `name` with no namespace or class before any of its parts.
pub(super) fn without_scopes(name: &str) -> String {
    Name::parse(name).0.iter().filter(|token| token.kind != Kind::Scope).map(|token| token.text).collect()
}

fn fits(text: &str) -> bool {
    text.chars().nth(WIDTH).is_none()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    /// Such as `std::`.
    Scope,
    Comma,
    Open,
    Close,
}

struct Token<'a> {
    text: &'a str,
    kind: Kind,
    /// The bracket that it lies in, or that it closes.
    parent: Option<usize>,
    depth: usize,
}

struct Name<'a>(Vec<Token<'a>>);

impl<'a> Name<'a> {
    fn parse(mut rest: &'a str) -> Self {
        let (mut tokens, mut open) = (Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (kind, length) = match rest.as_bytes() {
                _ if rest.starts_with(ANONYMOUS) => (Kind::Scope, ANONYMOUS.len()),
                [b'<' | b'(', ..] => (Kind::Open, 1),
                [b'>' | b')', ..] => (Kind::Close, 1),
                [b' ', b'>', ..] => {
                    rest = &rest[1..];
                    continue;
                }
                [b',', b' ', ..] => (Kind::Comma, 2),
                [b',', ..] => (Kind::Comma, 1),
                [b':', b':', ..] => (Kind::Word, 2),
                _ => word(rest),
            };
            let text;
            (text, rest) = rest.split_at(length);
            let is_long = kind == Kind::Word && text.len() > LONGEST_WORD;
            for text in if is_long { parts(text) } else { vec![text] } {
                tokens.push(Token { text, kind, parent: open.last().copied(), depth: open.len() });
            }
            match kind {
                Kind::Open => open.push(tokens.len() - 1),
                Kind::Close => drop(open.pop()),
                _ => {}
            }
        }
        Self(tokens)
    }

    /// The `needed` tokens, and as many others as fit: the function's own name, their neighbours, then from the outside in.
    fn shortened(&self, needed: &[usize]) -> String {
        let mut kept = vec![false; self.0.len()];
        needed.iter().for_each(|&at| self.keep(at, &mut kept));
        let rank = |&at: &usize| match &self.0[at] {
            Token { depth: 0, .. } => 0,
            token if needed.iter().any(|&other| self.0[other].parent == token.parent) => 1,
            token => 1 + token.depth,
        };
        let mut words: Vec<usize> = (0..kept.len()).filter(|&at| self.0[at].kind == Kind::Word).collect();
        words.sort_by_key(rank);

        let mut text = self.text(&kept);
        for (step, at) in words.into_iter().enumerate() {
            self.keep(at, &mut kept);
            let longer = self.text(&kept);
            if !fits(&longer) && step > 0 {
                break;
            }
            text = longer;
        }
        text
    }

    /// Keeps a token with its own brackets, and the name of the template that it is an argument of.
    fn keep(&self, at: usize, kept: &mut [bool]) {
        let is = |at: usize, kind| self.0.get(at).is_some_and(|token| token.kind == kind);
        kept[at] = true;
        if is(at + 1, Kind::Open) {
            kept[at + 1] = true;
        }
        if let Some(open) = self.0[at].parent {
            kept[open] = true;
            kept[open.saturating_sub(1)] |= is(open.saturating_sub(1), Kind::Word);
        }
    }

    /// Scopes go without a trace. Any other run of tokens that is left out becomes an ellipsis.
    fn text(&self, kept: &[bool]) -> String {
        let mut text = String::new();
        let mut has_comma = false;
        for (token, &is_kept) in self.0.iter().zip(kept) {
            let is_in_kept = token.parent.is_none_or(|open| kept[open]);
            let shown = match token.kind {
                Kind::Comma if is_in_kept && !is_kept => {
                    has_comma = true;
                    continue;
                }
                Kind::Close if is_in_kept => token.text,
                _ if is_kept => token.text,
                Kind::Scope => continue,
                _ if text.ends_with('…') => {
                    has_comma = false;
                    continue;
                }
                _ => "…",
            };
            text += if std::mem::take(&mut has_comma) { ", " } else { "" };
            text += shown;
        }
        text
    }
}

/// The kind and length of the word or scope that `text` starts with.
fn word(text: &str) -> (Kind, usize) {
    let end = text.find(['<', '>', '(', ')', ',']).unwrap_or(text.len());
    match text[..end].find("::") {
        Some(at) => (Kind::Scope, at + 2),
        None if text[..end].ends_with(' ') && text[end..].starts_with('>') => (Kind::Word, end - 1),
        None => (Kind::Word, end),
    }
}

/// A long word, cut after each underscore and wherever it has too few.
fn parts(mut word: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while !word.is_empty() {
        let most = word.char_indices().nth(LONGEST_WORD / 2).map_or(word.len(), |(at, _)| at);
        let part;
        (part, word) = word.split_at(word[..most].find('_').map_or(most, |at| at + 1));
        parts.push(part);
    }
    parts
}

/// For each name, the tokens at which it parts ways with some other name. Scopes count only if nothing else differs.
fn differences(names: &[Name<'_>]) -> Vec<Vec<usize>> {
    let scopes_last = |name: &Name<'_>| {
        let with = |is_scope| (0..name.0.len()).filter(move |&at| (name.0[at].kind == Kind::Scope) == is_scope);
        with(false).chain(with(true)).collect()
    };
    let places: Vec<Vec<usize>> = names.iter().map(scopes_last).collect();
    let token = |name: usize, step: usize| places[name].get(step).map(|&at| names[name].0[at].text);

    let mut needed = vec![Vec::new(); names.len()];
    // Each group of names is the same up to its step.
    let mut groups = vec![(Vec::from_iter(0..names.len()), 0)];
    while let Some((mut group, step)) = groups.pop() {
        group.sort_by(|&one, &other| token(one, step).cmp(&token(other, step)));
        for same in group.chunk_by(|&one, &other| token(one, step) == token(other, step)) {
            if same.len() < group.len() {
                same.iter().for_each(|&name| needed[name].extend(places[name].get(step)));
            }
            if same.len() > 1 && token(same[0], step).is_some() {
                groups.push((same.to_vec(), step + 1));
            }
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn short(names: &[String]) -> Vec<String> {
        let short = ShortNames::new(names);
        names.iter().map(|name| short.get(name).to_owned()).collect()
    }

    #[test]
    fn a_name_that_fits_is_left_alone() {
        let names = ["ops::scale<std::pair<int, int> >".to_owned(), "x".repeat(200)];
        assert_eq!(short(&names), [names[0].clone(), "x".repeat(60) + "…"]);
    }

    #[test]
    fn a_difference_deep_inside_is_shown_with_its_template() {
        let name = |tile: &str, element: &str| {
            format!(
                "cutlass::Kernel<cutlass::gemm::kernel::Gemm<cutlass::gemm::threadblock::MmaMultistage<cutlass::gemm::\
                 GemmShape<128, {tile}, 32>, cutlass::transform::PredicatedTileAccessIterator<cutlass::MatrixShape<128, \
                 32>, {element}, cutlass::layout::RowMajor> >, cutlass::epilogue::Epilogue<float>, false> >"
            )
        };
        let names = [name("64", "float"), name("128", "float"), name("128", "cutlass::half_t")];
        let expected = [
            "Kernel<Gemm<MmaMultistage<GemmShape<128, 64, 32>, …>, Epilogue<…>, …>>",
            "Kernel<…GemmShape<…, 128, …>…PredicatedTileAccessIterator<…, float, …>…>",
            "Kernel<…GemmShape<…, 128, …>…PredicatedTileAccessIterator<…, half_t, …>…>",
        ];
        assert_eq!(short(&names), expected);
    }

    #[test]
    fn a_long_word_keeps_its_start_and_what_differs() {
        let name = |end| {
            format!("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x256x32_warpgroupsize2x1x1_execute_{end}_kernel")
        };
        let expected = |end| format!("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x256x32_…{end}_…");
        assert_eq!(short(&[name("segment"), name("split")]), [expected("segment"), expected("split")]);
    }

    #[test]
    fn a_scope_stays_where_nothing_else_differs() {
        let name = |scope| format!("{scope}::detail::reduce<some::very::deeply::nested::and::long::name::space::Sum>");
        assert_eq!(short(&[name("one"), name("other")]), ["one::reduce<Sum>", "other::reduce<Sum>"]);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn different_names_stay_different(
            start in "(a_long_word|[<>(), é]|::){0,60}",
            ends in prop::collection::btree_set("(b|_|[<>(), é…]|::){0,8}", 1..12),
        ) {
            let names: Vec<_> = ends.iter().map(|end| format!("{start}{end}")).collect();
            prop_assert_eq!(BTreeSet::from_iter(short(&names)).len(), names.len());
        }
    }
}
