//! The grammar of architecture lists.

use std::collections::BTreeSet;
use std::str::FromStr;

use cuda_build_formats::{Error, Result};

use super::Arch;

/// Architectures as they were asked for, before a toolkit says what `all` or `120?` means.
///
/// ```
/// use cuda_build_toolkit::arch::{Arch, ArchList};
///
/// let typed: ArchList = [Arch::new(80), Arch::new(90)].into_iter().collect();
/// assert_eq!(typed, "8.0; hopper".parse()?);
/// assert_eq!(typed, "NVIDIA A100-SXM4-80GB h100".parse()?);
/// assert_eq!("89+PTX 120 86 89".parse::<ArchList>()?, "RTX 4090+PTX, GeForce RTX 5070 Ti rtx3090ti RTX 6000 Ada".parse()?);
/// assert!("RTX 4000".parse::<ArchList>().is_err());
/// # Ok::<(), cuda_build_toolkit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchList(pub(super) Vec<Entry>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) selector: Selector,
    pub(super) code: Code,
    /// Skipped if the toolkit does not know it.
    pub(super) optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selector {
    One(Arch),
    Native,
    All,
    AllMajor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    /// Machine code; the list as a whole decides about PTX.
    Unstated,
    Machine,
    Ptx,
    Both,
}

/// Whose conventions a list follows. They differ in what a bare entry and a family name mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Own,
    CMake,
    Torch,
}

/// Family name, what it means here, and what it means to PyTorch.
const FAMILIES: &[(&str, &str, &str)] = &[
    ("maxwell", "50 52", "50 52+ptx"),
    ("maxwell+tegra", "53", "53"),
    ("pascal", "60 61", "60 61+ptx"),
    ("volta", "70", "70+ptx"),
    ("volta+tegra", "72", "72"),
    ("turing", "75", "75+ptx"),
    ("ampere", "80 86", "80 86+ptx"),
    ("ampere+tegra", "87", "87"),
    ("ada", "89", "89+ptx"),
    ("hopper", "90", "90+ptx"),
    ("blackwell", "100 120", "100 103 120 121+ptx"),
    ("blackwell+tegra", "110", "110"),
];

impl ArchList {
    pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Self> {
        let mut entries = Vec::new();
        for part in text.split([',', ';']) {
            let words = Vec::from_iter(part.split_whitespace());
            let mut rest = &words[..];
            while let [first, ..] = rest {
                // A GPU's name may have several words.
                let as_name = |count: usize| Some((count, parse_word(&rest.get(..count)?.join(" "), dialect).ok()?));
                let (count, own) = (2..=8)
                    .rev()
                    .find_map(as_name)
                    .map_or_else(|| Ok((1, parse_word(first, dialect)?)), Ok::<_, Error>)?;
                entries.extend(own);
                rest = &rest[count..];
            }
        }
        if entries.is_empty() {
            return Err(Error::setting("the list of architectures is empty").help("name at least one, such as 90"));
        }
        Ok(Self(entries))
    }

    /// The list read as GPUs, in order and each once. `native` gives those of this machine.
    pub fn gpus(&self, native: &[Arch]) -> Result<Vec<Arch>> {
        let mut gpus = Vec::new();
        for entry in &self.0 {
            match (entry.selector, entry.code) {
                (Selector::One(arch), Code::Unstated | Code::Machine) => gpus.push(Arch::new(arch.number())),
                (Selector::Native, Code::Unstated | Code::Machine) => gpus.extend_from_slice(native),
                _ => {
                    return Err(Error::setting("`all`, `all-major` and PTX targets do not name a GPU")
                        .help("list compute capabilities, such as 7.5,8.6,12.0, or write `native`"));
                }
            }
        }
        Ok(Vec::from_iter(BTreeSet::from_iter(gpus)))
    }

    /// Whether it has `native`.
    pub fn names_native(&self) -> bool {
        self.0.iter().any(|entry| entry.selector == Selector::Native)
    }
}

fn parse_word(word: &str, dialect: Dialect) -> Result<Vec<Entry>> {
    let bad = || {
        Error::setting(format!("`{word}` is not a GPU architecture")).help(
            "write 90, 9.0, sm_90, hopper, H100, 90a, 100f, 90+PTX, 90-real, 90-virtual, 120?, native, all or all-major",
        )
    };
    let lower = word.to_ascii_lowercase();
    let (rest, mark_last) = without(&lower, "?");
    let suffixes = [("+ptx", Code::Both), ("-real", Code::Machine), ("-virtual", Code::Ptx)];
    let (rest, stated) = suffixes
        .iter()
        .find_map(|&(suffix, code)| Some((rest.strip_suffix(suffix)?, Some(code))))
        .unwrap_or((rest, None));
    let (name, mark_first) = without(rest, "?");
    let optional = mark_first || mark_last;

    if let Some(&(_, own, torch)) = FAMILIES.iter().find(|family| family.0 == name) {
        let members = ArchList::parse(if dialect == Dialect::Torch { torch } else { own }, dialect)?.0;
        return Ok(members
            .into_iter()
            .map(|entry| Entry { code: stated.unwrap_or(entry.code), optional, ..entry })
            .collect());
    }
    let selector = match name {
        "native" => Selector::Native,
        "all" => Selector::All,
        "all-major" => Selector::AllMajor,
        _ => Selector::One(name.parse().map_err(|_| bad())?),
    };
    let code = match (stated, selector, dialect) {
        (None | Some(Code::Ptx), ..) if name.starts_with("compute_") => Code::Ptx,
        (Some(_), ..) if name.starts_with("compute_") => return Err(bad()),
        (Some(code), ..) => code,
        (None, Selector::All | Selector::AllMajor, _) | (None, _, Dialect::Own) => Code::Unstated,
        (None, Selector::One(_), Dialect::CMake) => Code::Both,
        (None, ..) => Code::Machine,
    };
    Ok(vec![Entry { selector, code, optional }])
}

fn without<'a>(text: &'a str, suffix: &str) -> (&'a str, bool) {
    text.strip_suffix(suffix).map_or((text, false), |rest| (rest, true))
}

impl FromStr for ArchList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Dialect::Own)
    }
}

impl FromIterator<Arch> for ArchList {
    fn from_iter<I: IntoIterator<Item = Arch>>(archs: I) -> Self {
        let entry = |arch| Entry { selector: Selector::One(arch), code: Code::Unstated, optional: false };
        Self(archs.into_iter().map(entry).collect())
    }
}

/// What `Build::archs` accepts: text, an [`ArchList`], or architectures.
pub trait IntoArchList {
    /// Converts, or says why the value is not a list.
    fn into_arch_list(self) -> Result<ArchList>;
}

macro_rules! into_arch_list {
    ($($type:ty => |$value:ident| $conversion:expr,)*) => {$(
        impl IntoArchList for $type {
            fn into_arch_list(self) -> Result<ArchList> {
                let $value = self;
                $conversion
            }
        }
    )*};
}

into_arch_list! {
    &str => |text| text.parse(),
    String => |text| text.parse(),
    &String => |text| text.parse(),
    ArchList => |list| Ok(list),
    &ArchList => |list| Ok(list.clone()),
    Arch => |arch| [arch].into_arch_list(),
    &[Arch] => |archs| Ok(archs.iter().copied().collect()),
    Vec<Arch> => |archs| archs.as_slice().into_arch_list(),
}

impl<const N: usize> IntoArchList for [Arch; N] {
    fn into_arch_list(self) -> Result<ArchList> {
        self.as_slice().into_arch_list()
    }
}
