//! Joining the PTX of the groups into one module, and dealing that out again in parts for ptxas.
//!
//! cicc keeps every variable that the host can name, and assumes nothing of who reads or writes it. So a variable that
//! several groups define needs only to be defined once.

use std::collections::BTreeMap;

use cuda_build_formats::bytes::find;
use cuda_build_formats::ptx::{lines, mentions};

use super::contents::Contents;
use super::ptx::{Item, Kind, Module};
use super::{MOST_GROUPS, OrWhole};

/// The part that holds the variables. ptxas takes none from outside, so it also has every kernel that uses one. The other
/// parts are numbered as the groups are.
const WITH_VARIABLES: usize = MOST_GROUPS;

pub(crate) struct Joined {
    modules: Vec<Module>,
    /// The numbers of the parts that have anything.
    pub(crate) parts: Vec<usize>,
}

impl Joined {
    /// Gives each kernel and variable to one part.
    pub(crate) fn new(mut modules: Vec<Module>, contents: &Contents) -> OrWhole<Self> {
        let (mut declared, mut parts, mut kernels) = (BTreeMap::<String, Vec<u8>>::new(), Vec::new(), 0);
        for module in &mut modules {
            for index in 0..module.items.len() {
                let Item { kind, name, text, .. } = &module.items[index];
                let declaration = match kind {
                    Kind::Function | Kind::Private | Kind::Elsewhere => continue,
                    Kind::Kernel => &[],
                    // Each group numbers the constants in an initial value in its own way.
                    _ => &text[..find(text, b" = ").unwrap_or(text.len())],
                };
                match declared.insert(name.clone(), declaration.to_vec()) {
                    Some(earlier) if earlier != declaration => return Err("its kernels declare one name in two ways"),
                    None if matches!(kind, Kind::Kernel | Kind::Variable) => {
                        kernels += usize::from(*kind == Kind::Kernel)
                    }
                    _ => continue,
                }
                let used = module.with_used(vec![index]);
                let has_variable = used.iter().any(|&used| module.items[used].kind == Kind::Variable);
                let part = if has_variable { WITH_VARIABLES } else { module.group };
                parts.extend((!parts.contains(&part)).then_some(part));
                module.items[index].part = Some(part);
            }
        }
        let has_all = contents.kernels.iter().chain(&contents.registered).all(|name| declared.contains_key(name));
        if !has_all || kernels != contents.kernels.len() || modules.iter().any(|it| it.header != modules[0].header) {
            return Err("its groups do not add up to the whole");
        }
        Ok(Self { modules, parts })
    }

    /// The PTX of one part, or of the whole module.
    pub(crate) fn ptx(&self, part: Option<usize>) -> Vec<u8> {
        let (mut output, mut strings) = (self.modules[0].header.clone(), Vec::new());
        let (mut files, mut written) = (Vec::<&str>::new(), Vec::<&str>::new());
        let is_wanted = |item: &Item| match item.part {
            Some(_) => part.is_none() || part == item.part,
            None => item.kind == Kind::DynamicShared,
        };
        for module in &self.modules {
            let wanted = module.with_used((0..module.items.len()).filter(|&at| is_wanted(&module.items[at])).collect());
            let (mut numbers, mut is_renumbered) = (vec![0.to_string()], false);
            if wanted.iter().any(|&index| module.items[index].kind == Kind::Kernel) {
                strings.extend_from_slice(&module.strings);
                for path in &module.files {
                    let index = files.iter().position(|known| known == path).unwrap_or(files.len());
                    files.extend((index == files.len()).then_some(&path[..]));
                    is_renumbered |= index + 1 != numbers.len();
                    numbers.push((index + 1).to_string());
                }
            }
            for &index in &wanted {
                let item = &module.items[index];
                if !item.is_private() && written.contains(&&item.name[..]) {
                    continue;
                }
                let mut text = match is_renumbered {
                    true => lines::with_file_numbers(&item.text, &numbers),
                    false => item.text.clone(),
                };
                for named in item.uses.iter().chain([&index]).map(|&named| &module.items[named]) {
                    if named.is_private() && written.contains(&&named.name[..]) {
                        text = with_suffix(&text, &named.name, module.group);
                    }
                }
                output.push(b'\n');
                output.extend_from_slice(&text);
            }
            written.extend(wanted.iter().map(|&index| &module.items[index].name[..]));
        }
        output.extend_from_slice(lines::file_lines(&files).as_bytes());
        if !strings.is_empty() {
            output.extend_from_slice(&[b"\t.section\t.debug_str\n\t{\n", &strings[..], b"}\n"].concat());
        }
        output
    }
}

/// `text` with the group's number after each mention of `name`.
fn with_suffix(text: &[u8], name: &str, group: usize) -> Vec<u8> {
    let (mut output, mut copied) = (Vec::with_capacity(text.len()), 0);
    for end in mentions(text, name) {
        output.extend_from_slice(&text[copied..end]);
        output.extend_from_slice(format!("$group{group}").as_bytes());
        copied = end;
    }
    output.extend_from_slice(&text[copied..]);
    output
}
