//! Rust expressions for values that the compiler gave as bytes.

use super::Writer;
use crate::bindings::interface::{Bytes, Definition, Field, Type, TypeKind};
use crate::bindings::names::escaped;

impl Writer<'_> {
    fn size(&self, ty: &Type) -> u64 {
        match ty {
            Type::Void => 0,
            Type::Scalar("bool" | "c_char") => 1,
            Type::Scalar(name) => name[1..].parse::<u64>().map_or(8, |bits| bits / 8),
            Type::Named(name) => self.interface.definition(name).map_or(0, |definition| definition.size),
            Type::Array(length, of) => length.saturating_mul(self.size(of)),
            Type::Pointer { .. } | Type::Function(..) => 8,
        }
    }

    pub(super) fn value(&self, ty: &Type, bytes: &Bytes) -> String {
        let size = self.size(ty);
        match ty {
            Type::Scalar(name) => number(name, size, bytes),
            Type::Array(length, of) if bytes.is_zero() => format!("[{}; {length}]", self.value(of, bytes)),
            Type::Array(length, of) => {
                let each = self.size(of);
                format!(
                    "[{}]",
                    Vec::from_iter((0..*length).map(|at| self.value(of, &bytes.part(at * each, each)))).join(", ")
                )
            }
            Type::Named(name) if !self.mapped.contains_key(name.as_str()) => match self.interface.definition(name) {
                Some(definition) if definition.kind != TypeKind::Union => self.literal(definition, bytes),
                _ => transmuted(size, bytes),
            },
            _ => transmuted(size, bytes),
        }
    }

    fn literal(&self, definition: &Definition, bytes: &Bytes) -> String {
        let name = format!("{}{}", self.top(), escaped(&definition.name));
        let value = |field: &Field| self.value(&field.ty, &bytes.part(field.offset, self.size(&field.ty)));
        if definition.kind != TypeKind::Enum {
            let fields = definition.fields.iter().map(|field| format!("{}: {}", escaped(&field.name), value(field)));
            return format!("{name} {{ {} }}", Vec::from_iter(fields).join(", "));
        }
        let number: String = definition.fields.iter().map(value).collect();
        match definition.constants.iter().find(|constant| constant.value.to_string() == number) {
            Some(constant) => format!("{name}::{}", escaped(&constant.name)),
            None => format!("{name}({number})"),
        }
    }
}

fn number(ty: &str, size: u64, bytes: &Bytes) -> String {
    let bits = bytes.padded(size).iter().rev().fold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
    let unused = 128 - 8 * size;
    match ty {
        "bool" => (bits != 0).to_string(),
        "f32" if f32::from_bits(bits as u32).is_finite() => format!("{:?}", f32::from_bits(bits as u32)),
        "f64" if f64::from_bits(bits as u64).is_finite() => format!("{:?}", f64::from_bits(bits as u64)),
        "f32" | "f64" => format!("{ty}::from_bits({bits:#x})"),
        // Its sign depends on the machine.
        "c_char" if bits > 127 => format!("{bits}u8 as ::core::ffi::c_char"),
        _ if ty.starts_with('i') => ((bits << unused) as i128 >> unused).to_string(),
        _ => bits.to_string(),
    }
}

fn transmuted(size: u64, bytes: &Bytes) -> String {
    match bytes.is_zero() {
        true => "unsafe { ::core::mem::zeroed() }".to_owned(),
        false => format!("unsafe {{ ::core::mem::transmute::<[u8; {size}], _>({:?}) }}", bytes.padded(size)),
    }
}
