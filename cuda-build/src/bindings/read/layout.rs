//! Fields and a `repr` with which Rust lays a type out as C++ did.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::bindings::interface::{Bytes, Field, Repr, Type};
use crate::bindings::names::Scope;

/// What matters of a type to those that hold it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) size: u64,
    pub(super) align: u64,
    /// Rust allows no `repr(align)` inside a packed type.
    pub(super) has_align_repr: bool,
    /// Whether Rust sees bytes where C++ has something else, and so might pass it in other registers.
    pub(super) has_bytes: bool,
    /// Whether it is not known which bits hold its value, as in a union.
    pub(super) has_unknown_bits: bool,
}

impl Shape {
    pub(super) fn plain(size: u64, align: u64) -> Self {
        Self { size, align, has_align_repr: false, has_bytes: false, has_unknown_bits: false }
    }
}

/// A struct or union as C++ has it.
#[derive(Default)]
pub(super) struct Aggregate {
    pub(super) is_union: bool,
    pub(super) size: u64,
    /// `None` if no compiler gave it.
    pub(super) align: Option<u64>,
    pub(super) members: Vec<(Field, Shape)>,
    /// The alignment of the parts that are not among the members, such as bit-fields, if there are any.
    pub(super) hidden: Option<u64>,
    /// The bits that those parts hold their values in.
    pub(super) hidden_bits: Vec<Range<u64>>,
    pub(super) has_unknown_bits: bool,
}

pub(super) struct Layout {
    pub(super) repr: Repr,
    pub(super) fields: Vec<Field>,
    /// As a definition has them.
    pub(super) fillers: BTreeMap<String, Bytes>,
    pub(super) shape: Shape,
}

impl Aggregate {
    fn natural_align(&self) -> u64 {
        self.members.iter().map(|(_, shape)| shape.align).max().unwrap_or(1)
    }

    /// The members' alignment, or less if the offsets show that the type is packed.
    fn inferred_align(&self) -> u64 {
        let fits = |align: u64| {
            self.size % align == 0
                && self.members.iter().all(|(field, shape)| field.offset % shape.align.min(align) == 0)
        };
        let mut align = self.natural_align().max(self.hidden.unwrap_or(1));
        while !fits(align) {
            align /= 2;
        }
        align
    }

    /// Members that Rust cannot put in their places become bytes, as does padding that Rust would not add.
    pub(super) fn lay_out(mut self) -> Layout {
        let align = self.align.unwrap_or_else(|| self.inferred_align());
        let (count, must_pack, mut end) = (self.members.len(), self.natural_align() > align, 0);
        self.members.retain(|(field, shape)| {
            let fits = field.offset % shape.align.min(align) == 0
                && field.offset + shape.size <= self.size
                && (self.is_union || field.offset >= end)
                && !(must_pack && shape.has_align_repr);
            end = if fits { field.offset + shape.size } else { end };
            fits
        });
        let repr = match self.natural_align() {
            natural if natural > align => Repr::Packed,
            natural if natural < align => Repr::Aligned,
            _ => Repr::Natural,
        };

        let any = |test: fn(&Shape) -> bool| self.members.iter().any(|(_, shape)| test(shape));
        let (fields, fillers) = self.fields(align, self.hidden.is_some() || self.members.len() < count);
        let shape = Shape {
            size: self.size,
            align,
            has_align_repr: repr == Repr::Aligned || any(|shape| shape.has_align_repr),
            has_bytes: fields.len() > self.members.len() || any(|shape| shape.has_bytes),
            has_unknown_bits: self.has_unknown_bits || self.members.len() < count || any(|it| it.has_unknown_bits),
        };
        Layout { repr, fields, fillers, shape }
    }

    /// If something is hidden, every gap may hold data, and Rust must copy it.
    fn fields(&self, align: u64, has_hidden: bool) -> (Vec<Field>, BTreeMap<String, Bytes>) {
        let mut fillers = BTreeMap::new();
        let (mut scope, mut fields, mut end) = (Scope::default(), Vec::new(), 0u64);
        let names = Vec::from_iter(self.members.iter().map(|(field, _)| scope.claim(&field.name)));
        let mut gap = |end: u64, next: u64, align: u64| {
            let offset = if self.is_union { 0 } else { end };
            let is_needed = if has_hidden { offset < next } else { end.next_multiple_of(align) < next };
            is_needed.then(|| {
                let name = scope.claim(if has_hidden { "_opaque" } else { "_padding" });
                let mut mask = vec![0; (next - offset) as usize];
                for bit in self.hidden_bits.iter().cloned().flatten().filter(|bit| (offset..next).contains(&(bit / 8)))
                {
                    mask[(bit / 8 - offset) as usize] |= 1 << (bit % 8);
                }
                fillers.insert(name.clone(), Bytes::new(&mask));
                Field { name, ty: Type::Array(next - offset, Type::Scalar("u8").into()), offset }
            })
        };
        for ((field, shape), name) in self.members.iter().zip(names) {
            fields.extend(gap(end, field.offset, shape.align.min(align)));
            fields.push(Field { name, ..field.clone() });
            end = end.max(field.offset + shape.size);
        }
        fields.extend(gap(end, self.size, align));
        (fields, fillers)
    }
}
