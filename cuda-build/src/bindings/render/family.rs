//! The module of a template: one `Args` for its instances, and `select`.

use std::collections::BTreeMap;

use super::Writer;
use crate::bindings::interface::{Argument, Interface, Item, Type};
use crate::bindings::names::escaped;

const TYPE_ID: &str = "::core::any::TypeId";

/// By its path, each family's instances. Their arguments are of the same kinds.
pub(super) fn all(interface: &Interface) -> BTreeMap<&str, Vec<&Item>> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for (item, family) in
        interface.items.iter().filter(|it| it.is_launchable()).filter_map(|it| Some((it, it.family.as_ref()?)))
    {
        families.entry(family.path.as_str()).or_default().push(item);
    }
    let kinds = |item: &Item| Vec::from_iter(arguments(item).map(|it| it.value.as_ref().map(|_| it.ty.clone())));
    families.retain(|_, instances| instances.iter().all(|item| kinds(item) == kinds(instances[0])));
    families
}

fn arguments(item: &Item) -> impl Iterator<Item = &Argument> {
    item.family.iter().flat_map(|family| &family.arguments)
}

fn types(item: &Item) -> Vec<&Type> {
    arguments(item).filter(|it| it.value.is_none()).map(|it| &it.ty).collect()
}

/// `T`, `T2`, `T3` and so on.
fn numbered(name: &str, at: usize) -> String {
    if at == 0 { name.to_owned() } else { format!("{name}{}", at + 1) }
}

/// Such as `<A, B>`, or nothing.
fn angled(parts: &[String]) -> String {
    if parts.is_empty() { String::new() } else { format!("<{}>", parts.join(", ")) }
}

/// A value, or a tuple of several.
fn tuple(parts: Vec<String>) -> String {
    if parts.len() == 1 { parts.concat() } else { format!("({})", parts.join(", ")) }
}

impl Writer<'_> {
    pub(super) fn family(&mut self, instances: &[&Item], name: &str) {
        let first = instances[0];
        self.open(&first.notes, &format!("The {} instances of a kernel template.", instances.len()), name);
        if let Some(image) = first.image.as_ref().filter(|_| instances.iter().all(|item| item.image == first.image)) {
            self.lines(&format!("/// The code that holds them.\npub use {}super::{image} as IMAGE;", self.top()));
        }
        let generics = Vec::from_iter((0..types(first).len()).map(|at| numbered("T", at)));
        let (args, bounded) = self.family_arguments(instances, &generics).unwrap_or_else(|| {
            self.warnings
                .push(format!("`{name}` has no `Args`, because a parameter's type depends on a value of the template"));
            ("::core::convert::Infallible".to_owned(), generics.iter().map(|it| format!("{it}: 'static")).collect())
        });
        let with_pointers = if args.starts_with("Args") { "with_pointers!()" } else { "|never, _| match *never {}" };

        let of_values =
            Vec::from_iter(arguments(first).filter(|it| it.value.is_some()).map(|it| self.ty(&it.ty, true)));
        let values =
            |item: &Item| Vec::from_iter(arguments(item).filter_map(|it| Some(self.value(&it.ty, it.value.as_ref()?))));
        let branch = |item: &&Item| {
            let same_types = generics
                .iter()
                .zip(types(item))
                .map(|(own, ty)| format!("Id::of::<{own}>() == Id::of::<{}>()", self.ty(ty, true)));
            let same_values = values(item)
                .into_iter()
                .enumerate()
                .map(|(at, value)| format!("{} == ({value})", numbered("value", at)));
            let tests = Some(Vec::from_iter(same_types.chain(same_values)).join(" && ")).filter(|it| !it.is_empty());
            let kernel = format!("{}{}::KERNEL", self.top(), escaped(&item.path));
            format!("        () if {} => {kernel}.with({with_pointers}),\n", tests.as_deref().unwrap_or("true"))
        };
        let parameters =
            Vec::from_iter(of_values.iter().enumerate().map(|(at, ty)| format!("{}: {ty}", numbered("value", at))));
        let mut text = format!(
            "\n/// The instance for these arguments of the template, if the build has it.\n#[allow(unused_parens)]\n\
             pub fn select{}({}) -> ::core::option::Option<{}KernelRef<{args}>> {{\n    use {TYPE_ID} as Id;\n    \
             ::core::option::Option::Some(match () {{\n{}        () => return ::core::option::Option::None,\n    }})\n}}\n",
            angled(&bounded),
            parameters.join(", "),
            self.top(),
            instances.iter().map(branch).collect::<String>(),
        );
        if !of_values.is_empty() {
            let order = |item: &&Item| {
                let bytes = arguments(item).filter_map(|it| it.value.as_ref()?.padded(16).try_into().ok());
                Vec::from_iter(bytes.map(i128::from_le_bytes))
            };
            let all = BTreeMap::from_iter(instances.iter().map(|item| (order(item), tuple(values(item)))));
            let (ty, all) = (tuple(of_values), Vec::from_iter(all.into_values()).join(", "));
            text += &format!(
                "\n/// What [`select`] has instances for, lowest first.\npub const VALUES: &[{ty}] = &[{all}];"
            );
        }
        self.lines(&text);
        self.close();
    }

    /// Gives the type of the arguments, and the generics with the bounds that `select` needs.
    /// `None` if the instances' types do not settle their parameters'.
    fn family_arguments(&mut self, instances: &[&Item], generics: &[String]) -> Option<(String, Vec<String>)> {
        let parameters = &instances[0].parameters;
        let mut by_types = BTreeMap::<String, &Item>::new();
        for item in instances {
            // The same type as `i8` or `u8`, whichever the machine has.
            let key = format!("{:?}", types(item)).replace("c_char", "i8");
            let twin = by_types.entry(key).or_insert(item);
            (twin.parameters.len() == parameters.len() && twin.has_types_of(item)).then_some(())?;
        }
        let of_parameter =
            |at: usize| Vec::from_iter(by_types.values().map(|item| (&item.parameters[at].ty, types(item))));
        let mut is_used = vec![false; generics.len()];
        let mut fields =
            Vec::from_iter((0..parameters.len()).map(|at| self.common_type(&of_parameter(at), &mut is_used)));
        // Rust needs each of a struct's parameters in some field.
        if is_used.contains(&false) && !fields.contains(&None) {
            fields.iter_mut().take(1).for_each(|field| *field = None);
        }
        let mut bounded = Vec::from_iter(generics.iter().map(|it| format!("{it}: 'static")));
        let (name, others) = (|at: usize| escaped(&parameters[at].name), angled(generics.get(1..).unwrap_or_default()));
        let dependent = Vec::from_iter((0..fields.len()).filter(|&at| fields[at].is_none()));
        if !dependent.is_empty() {
            *bounded.first_mut()? = format!("T: Types{others}");
            let declared = dependent
                .iter()
                .map(|&at| format!("    type {}: ::core::marker::Copy + ::core::fmt::Debug;\n", name(at)));
            let mut text = format!(
                "\n/// The types of [`Args`] that depend on the template's.\npub trait Types{others}: 'static {{\n{}}}\n",
                String::from_iter(declared)
            );
            for item in by_types.values() {
                let own = Vec::from_iter(types(item).into_iter().map(|ty| self.ty(ty, true)));
                let defined = dependent
                    .iter()
                    .map(|&at| format!("    type {} = {};\n", name(at), self.ty(&item.parameters[at].ty, true)));
                text +=
                    &format!("\nimpl Types{} for {} {{\n{}}}\n", angled(&own[1..]), own[0], String::from_iter(defined));
            }
            self.lines(&text);
        }
        let field = |(at, ty): (usize, Option<String>)| {
            format!("    pub {}: {},\n", name(at), ty.unwrap_or_else(|| format!("T::{}", name(at))))
        };
        let [with_bounds, plain] =
            [&bounded[..], generics].map(|list| if fields.is_empty() { String::new() } else { angled(list) });
        self.arguments(
            [&with_bounds, &plain],
            &fields.into_iter().enumerate().map(field).collect::<String>(),
            parameters,
        );
        Some((format!("Args{plain}"), bounded))
    }

    /// One spelling, in terms of the template's types, for a type of each instance. Each comes with its instance's types.
    fn common_type(&self, each: &[(&Type, Vec<&Type>)], is_used: &mut [bool]) -> Option<String> {
        if let Some(at) = (0..is_used.len()).find(|&at| each.iter().all(|(ty, own)| *ty == own[at])) {
            is_used[at] = true;
            return Some(numbered("T", at));
        }
        let Type::Pointer { is_const, .. } = each[0].0 else {
            return each.iter().all(|(ty, _)| *ty == each[0].0).then(|| self.ty(each[0].0, true));
        };
        let mut targets = Vec::new();
        for (ty, own) in each {
            match ty {
                Type::Pointer { is_const: is_too, to } if is_too == is_const => targets.push((&**to, own.clone())),
                _ => return None,
            }
        }
        let pointer = if *is_const { "DevicePtr" } else { "DeviceMutPtr" };
        Some(format!("{}{pointer}<{}>", self.top(), self.common_type(&targets, is_used)?))
    }
}
