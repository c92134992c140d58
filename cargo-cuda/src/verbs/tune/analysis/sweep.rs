//! The variants of a sweep, and the launch's shape as it follows their values.

use std::fmt;
use std::str::FromStr;

use crate::failure::{Failure, Result};

const MOST_VARIANTS: usize = 256;
/// Of an expression, which bounds how deep it nests.
const MOST_CHARS: usize = 500;

/// `TILE=16,32`
#[derive(Clone, Debug)]
pub struct Axis {
    name: String,
    values: Vec<String>,
}

/// A value for each swept macro.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variant(pub Vec<(String, String)>);

fn is_of_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (name, list) = text.split_once('=').ok_or("write it as TILE=16,32,64")?;
        let (name, values) = (name.trim().to_owned(), Vec::from_iter(list.split(',').map(|it| it.trim().to_owned())));
        let is_plain =
            |text: &str, more: &str| !text.is_empty() && text.chars().all(|c| is_of_a_name(c) || more.contains(c));
        let is_valid = is_plain(&name, "") && values.iter().all(|value| is_plain(value, ".+-:"));
        is_valid.then_some(Self { name, values }).ok_or("give a macro's name, and numbers or names as its values")
    }
}

/// Every combination. Without a sweep that is one.
pub fn variants(axes: &[Axis]) -> Result<Vec<Variant>> {
    let mut all = vec![Variant::default()];
    for (at, Axis { name, values }) in axes.iter().enumerate() {
        if axes[..at].iter().any(|earlier| earlier.name == *name) || all.len() * values.len() > MOST_VARIANTS {
            return Err(Failure::bad_input(format!("the sweep has {name} twice, or over {MOST_VARIANTS} variants"))
                .help("give fewer values, and each name once"));
        }
        let with = |old: &Variant, value: &String| Variant([&old.0[..], &[(name.clone(), value.clone())]].concat());
        all = all.iter().flat_map(|old| values.iter().map(move |value| with(old, value))).collect();
    }
    Ok(all)
}

impl Variant {
    /// Up to three expressions between commas. Those that are left out are 1.
    pub fn dimensions(&self, flag: &str, text: &str) -> Result<[u32; 3]> {
        let (mut all, parts) = ([1; 3], Vec::from_iter(text.split(',')));
        let wrong = || {
            Failure::bad_input(format!(
                "`{flag} {text}` gives no size{}",
                if self.0.is_empty() { String::new() } else { format!(" for {self}") }
            ))
            .help("use whole numbers, the swept names, `+ - * /` and parentheses, as in `(1000+TILE-1)/TILE,8`")
        };
        for (at, part) in parts.into_iter().enumerate() {
            let tight = part.replace(' ', "");
            let value = self.sum(&tight).filter(|(_, rest)| rest.is_empty());
            *all.get_mut(at).ok_or_else(wrong)? =
                value.and_then(|(value, _)| value.try_into().ok()).ok_or_else(wrong)?;
        }
        Ok(all)
    }

    /// These give the value that `text` starts with, and the rest of it.
    fn sum<'a>(&self, text: &'a str) -> Option<(i64, &'a str)> {
        self.chain(text, ['+', '-'], [i64::checked_add, i64::checked_sub], Self::product)
    }

    fn product<'a>(&self, text: &'a str) -> Option<(i64, &'a str)> {
        self.chain(text, ['*', '/'], [i64::checked_mul, i64::checked_div], Self::operand)
    }

    fn chain<'a>(
        &self,
        text: &'a str,
        signs: [char; 2],
        operations: [fn(i64, i64) -> Option<i64>; 2],
        inner: fn(&Self, &'a str) -> Option<(i64, &'a str)>,
    ) -> Option<(i64, &'a str)> {
        let (mut value, mut rest) = inner(self, Some(text).filter(|text| text.len() < MOST_CHARS)?)?;
        while let Some(at) = signs.iter().position(|&sign| rest.starts_with(sign)) {
            let (next, after) = inner(self, &rest[1..])?;
            (value, rest) = (operations[at](value, next)?, after);
        }
        Some((value, rest))
    }

    fn operand<'a>(&self, text: &'a str) -> Option<(i64, &'a str)> {
        if let Some(inside) = text.strip_prefix('(') {
            return self.sum(inside).and_then(|(value, rest)| Some((value, rest.strip_prefix(')')?)));
        }
        let (word, rest) = text.split_at(text.find(|c| !is_of_a_name(c)).unwrap_or(text.len()));
        Some((self.0.iter().find(|(name, _)| name == word).map_or(word, |(_, value)| value).parse().ok()?, rest))
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|(name, value)| format!("{name}={value}"))).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shape_follows_each_combination() {
        let all = variants(&["TILE=16, 32", "T=float,4"].map(|it| it.parse().unwrap())).unwrap();
        assert_eq!(
            Vec::from_iter(all.iter().map(Variant::to_string)),
            ["TILE=16 T=float", "TILE=16 T=4", "TILE=32 T=float", "TILE=32 T=4"]
        );
        assert_eq!(all[3].dimensions("--grid", "(750 + TILE - 1) / TILE, 20-2*T-2").unwrap(), [24, 10, 1]);
        for wrong in ["T", "1/0", "1-2", "(1", "1,1,1,1", "", "TILES", "é", &"(".repeat(100_000)] {
            assert!(all[0].dimensions("--grid", wrong).is_err());
        }
        assert!(["TILE", "A=`x`", "=1", "A=1,,2"].iter().all(|text| text.parse::<Axis>().is_err()));
    }
}
