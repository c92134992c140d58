//! Whether Rust makes a call as the host compiler expects it.
//!
//! Rust passes a `repr(C)` type as C passes the plain struct with the same fields. So the compiler is given the same small
//! functions for the real type and for such a struct, and their code is compared.

use std::collections::BTreeMap;
use std::fmt::Write;

use cuda_build_toolkit::digest::Digest;

use super::questions::{Question, Questions};
use crate::bindings::interface::{Definition, Repr, Type, TypeKind};

pub(super) struct Calls<'a> {
    pub(super) questions: &'a mut Questions,
    /// The code of the answers so far.
    pub(super) code: &'a BTreeMap<String, Vec<u8>>,
}

impl Calls<'_> {
    fn code(&self, kind: &str, number: impl std::fmt::Display) -> Option<&Vec<u8>> {
        self.code.get(&format!("cuda_build_{kind}_{number}"))
    }

    pub(super) fn has_c_convention(&mut self, function: &str) -> bool {
        let number = self.questions.ask(Question::Convention(function.to_owned()));
        number
            .and_then(|it| self.code("convention", it))
            .is_some_and(|code| Some(code) == self.code("convention", "plain"))
    }

    /// `real` is the source's type, and `bound` Rust's.
    pub(super) fn passes_alike(&mut self, real: &str, bound: &Type, types: &[Definition]) -> bool {
        let (mut mirror, prefix) = (String::new(), format!("cuda_build_{}", Digest::of(real.as_bytes()).short()));
        let ty = in_c(bound, types, &prefix, &mut mirror);
        let real = self.questions.ask(Question::Passing { definitions: String::new(), ty: real.to_owned() });
        let mirror = self.questions.ask(Question::Passing { definitions: mirror, ty });
        let answer = |number: Option<usize>| {
            let places = ["integer", "float", "stack"].map(|kind| self.code(kind, number?));
            let is_hidden = Some(self.code("address", number?)?) == self.code("address", "hidden");
            Some((places, is_hidden))
        };
        answer(real).is_some() && answer(real) == answer(mirror)
    }
}

/// The name in C of a type like `ty`. What that needs is added to `text`, under names that start with `prefix`.
fn in_c(ty: &Type, types: &[Definition], prefix: &str, text: &mut String) -> String {
    let (before, after) = match ty {
        Type::Scalar("f32") => return "float".to_owned(),
        Type::Scalar("f64") => return "double".to_owned(),
        Type::Scalar("bool" | "c_char" | "i8" | "u8") => return "char".to_owned(),
        Type::Scalar("i16" | "u16") => return "short".to_owned(),
        Type::Scalar("i32" | "u32") => return "int".to_owned(),
        Type::Scalar("i128" | "u128") => return "__int128".to_owned(),
        Type::Scalar(_) | Type::Void | Type::Pointer { .. } | Type::Function(..) => return "long".to_owned(),
        Type::Array(length, of) => (in_c(of, types, prefix, text), format!("[{length}]")),
        Type::Named(name) => {
            let Some(own) = types.iter().find(|it| it.name == *name) else { return "void".to_owned() };
            let fields = Vec::from_iter(own.fields.iter().map(|field| in_c(&field.ty, types, prefix, text)));
            if own.kind == TypeKind::Enum {
                return fields.concat();
            }
            let members: String = fields.iter().enumerate().map(|(at, ty)| format!("{ty} cb_{at}; ")).collect();
            let attribute = match own.repr {
                Repr::Natural => String::new(),
                Repr::Aligned => format!("__attribute__((aligned({})))", own.align),
                Repr::Packed => format!("__attribute__((packed, aligned({})))", own.align),
            };
            (format!("{} {attribute} {{ {members}}}", own.kind), String::new())
        }
    };
    let name = format!("{prefix}_{}", text.len());
    let _ = write!(text, "typedef {before} {name}{after}; ");
    name
}
