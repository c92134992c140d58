//! The parts of an interface as text, for the stored copy and for messages.

use std::fmt;
use std::str::FromStr;

use cuda_build_toolkit::{Error, Result};

use super::interface::{Bytes, Constant, Definition, Field, Item, ItemKind, SCALARS, Type, TypeKind};

impl Type {
    /// Takes one type from the start of `text`.
    fn take(text: &mut &str) -> Option<Self> {
        let skip = |text: &mut &str, start: &str| text.strip_prefix(start).map(|rest| *text = rest).is_some();
        let is_const = skip(text, "*const ");
        if is_const || skip(text, "*mut ") {
            return Some(Self::Pointer { is_const, to: Self::take(text)?.into() });
        }
        if skip(text, "[") {
            let length;
            (length, *text) = text.split_once("] ")?;
            return Some(Self::Array(length.parse().ok()?, Self::take(text)?.into()));
        }
        if skip(text, "fn(") {
            let mut parameters = Vec::new();
            while !skip(text, ") ") {
                parameters.push(Self::take(text)?);
                skip(text, ", ");
            }
            return Some(Self::Function(parameters, Self::take(text)?.into()));
        }
        let name;
        (name, *text) = text.split_at(text.find([',', ')', ' ']).unwrap_or(text.len()));
        match SCALARS.iter().find(|scalar| **scalar == name) {
            Some(scalar) => Some(Self::Scalar(scalar)),
            None if name == "void" => Some(Self::Void),
            None => (!name.is_empty()).then(|| Self::Named(name.to_owned())),
        }
    }
}

fn listed(parts: &[impl fmt::Display]) -> String {
    Vec::from_iter(parts.iter().map(ToString::to_string)).join(", ")
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Scalar(name) => f.write_str(name),
            Self::Named(name) => f.write_str(name),
            Self::Pointer { is_const, to } => write!(f, "*{} {to}", if *is_const { "const" } else { "mut" }),
            Self::Array(length, of) => write!(f, "[{length}] {of}"),
            Self::Function(parameters, result) => write!(f, "fn({}) {result}", listed(parameters)),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} @ {}", self.name, self.ty, self.offset)
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

/// For messages.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = Vec::from_iter(self.parameters.iter().map(|field| format!("{}: {}", field.name, field.ty)));
        match self.kind {
            ItemKind::Kernel => write!(f, "({})", parameters.join(", ")),
            ItemKind::Variable => write!(f, "{}", self.value),
            ItemKind::Constant => write!(f, "{} with the bytes {}", self.value, self.bytes),
            ItemKind::Function => write!(f, "({}) -> {}", parameters.join(", "), self.value),
        }
    }
}

/// For messages.
impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = if self.kind == TypeKind::Enum { listed(&self.constants) } else { listed(&self.fields) };
        write!(f, "{} {{ {parts} }} of {} bytes, aligned to {}", self.kind, self.size, self.align)
    }
}

fn understood<T>(text: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::setting(format!("`{text}` is not understood")))
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rest = text;
        understood(text, Self::take(&mut rest).filter(|_| rest.is_empty()))
    }
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, rest) = understood(text, text.split_once(": "))?;
        let (ty, offset) = understood(text, rest.split_once(" @ "))?;
        Ok(Self { name: name.to_owned(), ty: ty.parse()?, offset: understood(text, offset.parse().ok())? })
    }
}

impl FromStr for Constant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = understood(text, text.split_once(" = "))?;
        Ok(Self { name: name.to_owned(), value: understood(text, value.parse().ok())? })
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Bytes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok());
        Ok(Self::new(&understood(text, bytes.collect::<Option<Vec<u8>>>())?))
    }
}

stored_as_text!(Bytes);
stored_as_text!(Type);
stored_as_text!(Field);
stored_as_text!(Constant);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_read_as_it_is_written_and_a_cut_one_is_refused() {
        let text = "r#fn: *mut [2] fn(*const Node, fn() void, c_char) [3] f32 @ 16";
        assert_eq!(text.parse::<Field>().unwrap().to_string(), text);
        assert!((0..text.len() - 2).all(|end| text[..end].parse::<Field>().is_err()));
        assert!("fn(,".parse::<Type>().is_err());
    }
}
