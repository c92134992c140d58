//! Giving each instance of `instantiate` to the source that defines its template.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cuda_build_toolkit::{Error, Result};

use crate::cpp;
use crate::settings::family::{self, as_written};
use crate::settings::{Language, Source};

/// A source's text without comments, and that of the headers that it names.
struct Code {
    own: String,
    whole: String,
}

impl Code {
    fn read(source: &Path, folders: &[PathBuf]) -> Self {
        let (mut seen, mut open, mut texts) = (BTreeSet::new(), vec![source.to_owned()], Vec::new());
        while let Some(path) = open.pop() {
            let text = cpp::without_comments(&cpp::read(&path));
            let places = || path.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
            let find = |name: &str| places().find_map(|folder| folder.join(name).canonicalize().ok());
            open.extend(cpp::includes(&text).filter_map(find).filter(|path| seen.insert(path.clone())));
            texts.push(text);
        }
        Self { whole: texts.join(";"), own: texts.swap_remove(0) }
    }
}

/// `folders` are searched for headers.
pub(super) fn assign(families: &[String], sources: &mut [Source], folders: &[PathBuf]) -> Result<()> {
    let cuda = sources.iter().filter(|source| source.language == Language::Cuda && !families.is_empty());
    let codes = Vec::from_iter(cuda.map(|source| (source.path.clone(), Code::read(&source.path, folders))));
    for family in families {
        let instances = family::instances(family)?;
        let template = instances[0].template();
        let name = template.rsplit("::").next().unwrap_or(template);
        let names_it = |code: &str| template.split("::").all(|word| cpp::places(code, word).next().is_some());
        let those = |fits: &dyn Fn(&Code) -> bool| {
            let fitting = codes.iter().filter(|(_, code)| names_it(&code.whole) && fits(code));
            Vec::from_iter(fitting.map(|(path, _)| path))
        };
        // Many sources may include the header that has it, and one is enough. A macro may hide a definition.
        let mut chosen = those(&|code| cpp::defines_kernel_template(&code.own, name));
        for fits in
            [&(|code: &Code| cpp::defines_kernel_template(&code.whole, name)) as &dyn Fn(&Code) -> bool, &|_| true]
        {
            chosen.extend(chosen.is_empty().then(|| those(fits).into_iter().next()).flatten());
        }
        if chosen.is_empty() {
            return Err(Error::setting(format!("{} names a template that no source has", as_written(family))).help(
                format!("check the name; if a header defines `{template}`, include it in a .cu file of this build"),
            ));
        }
        for source in sources.iter_mut().filter(|source| chosen.contains(&&source.path)) {
            let new = instances.iter().filter(|new| source.instances.iter().all(|old| old.name != new.name));
            source.instances.extend(Vec::from_iter(new.cloned()));
        }
    }
    Ok(())
}
