//! What a call reads where the host compiler is cl.exe, which says which files it opened but not where it looked.
//!
//! So each `#include` of each opened file is looked for wherever Microsoft's documentation says it can be found. A call
//! with a file that this does not lead to is uncacheable.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use cuda_build_formats::options::{Argument, Role};
use cuda_build_formats::shell;
use cuda_build_toolkit::{Toolkit, files};

use super::directives::Form;
use super::snapshot::{Snapshot, join, parent};
use super::{Dependencies, Query, scan};

/// cl.exe with its front ends and its back end.
const COMPILER: [&str; 4] = ["cl.exe", "c1.dll", "c1xx.dll", "c2.dll"];
/// How the options start with which cl.exe reads or writes further files.
const USES_FILES: &str = "AI FU Fp Yc Yu Zi ZI analyze clr external:env headerUnit ifc reference translateInclude";
/// What the code that nvcc generates includes. No list has those.
const OF_GENERATED_CODE: [&str; 3] = ["crt/host_runtime.h", "crt/device_functions.h", "fatbinary_section.h"];

/// One call of nvcc that has ended.
pub(crate) struct Call<'a> {
    pub(crate) toolkit: &'a Toolkit,
    pub(crate) arguments: &'a [Argument],
    /// The files that nvcc says the preprocessor opened.
    pub(crate) listed: &'a [String],
}

struct Search<'a> {
    snapshot: &'a mut Snapshot,
    deps: &'a mut Dependencies,
    /// The folders of the options and of `INCLUDE`. Each header is looked for in all, so their order does not matter.
    path: Vec<String>,
    /// Those of the toolkit and of `INCLUDE`, as [`outline`]s.
    installed: Vec<String>,
    listed: HashSet<String>,
    scanned: BTreeSet<String>,
    /// Names in quotes that are not beside their includer. They are looked for beside every file that is open.
    strays: BTreeSet<String>,
}

/// What is left of a path in any code page and any case.
fn outline(path: &str) -> String {
    path.chars().filter(|&c| c.is_ascii() && c != '?').map(|c| c.to_ascii_lowercase()).collect()
}

/// nvcc splits a value at each comma that is not escaped or in quotes.
fn values(value: &str) -> Vec<String> {
    let (mut values, mut is_quoted, mut chars) = (vec![String::new()], false, value.chars().peekable());
    while let Some(c) = chars.next() {
        is_quoted ^= c == '"';
        let escaped = chars.next_if(|next| c == '\\' && "\\,\"".contains(*next));
        match values.last_mut() {
            Some(last) if escaped.is_some() || c != ',' || is_quoted => last.push(escaped.unwrap_or(c)),
            _ => values.push(String::new()),
        }
    }
    values
}

pub(crate) fn add_dependencies(snapshot: &mut Snapshot, deps: &mut Dependencies, call: &Call<'_>) {
    deps.add(&[snapshot.ask(&Query::Variable("EXTERNAL_INCLUDE".to_owned()))]);
    let variable = |name| snapshot.env.unwatched(name).unwrap_or_default().to_string_lossy().into_owned();
    let system = ["INCLUDE", "EXTERNAL_INCLUDE"].map(variable).join(";");
    let system = Vec::from_iter(system.split(';').filter(|it| !it.is_empty()).map(str::to_owned));
    let toolkit = call.toolkit.include_dirs().iter().map(|folder| folder.to_string_lossy().into_owned());
    let path = Vec::from_iter(toolkit.chain(system).map(|folder| snapshot.as_opened(&folder).into_owned()));
    let mut options = Vec::from_iter(["CL", "_CL_", "INCLUDES", "SYSTEM_INCLUDES"].map(variable));
    let listed = call.listed.iter().map(|path| outline(&snapshot.as_opened(path))).collect();
    let installed = path.iter().map(|folder| outline(folder) + "/").collect();
    let (scanned, strays) = Default::default();
    let mut search = Search { snapshot, deps, path, installed, listed, scanned, strays };

    let (mut sources, mut libraries) = (Vec::new(), vec!["cudadevrt".to_owned()]);
    let mut library_folders =
        Vec::from_iter(call.toolkit.lib_dirs().iter().map(|it| it.to_string_lossy().into_owned()));
    for argument in call.arguments {
        let plain = || values(&argument.value).into_iter().map(|value| value.replace('"', ""));
        match argument.name {
            "--include-path" | "--system-include" => search.path.extend(plain()),
            "--pre-include" => search.strays.extend(plain()),
            "--compiler-options" => options.extend(values(&argument.value)),
            "--define-macro" => search.scan_definition(&argument.value),
            "--library-path" => library_folders.extend(plain()),
            "--library" => libraries.extend(plain()),
            "--compiler-bindir" => search.compiler(&argument.value),
            _ if argument.role == Role::Input => sources.push(&argument.value),
            name if name.ends_with("-options") || argument.role == Role::Other => search.refuse_files(argument),
            _ => {}
        }
    }
    search.host_options(options.iter().flat_map(|text| shell::quoted_words(text)));
    for folder in library_folders.iter().filter(|_| sources.is_empty()) {
        libraries.iter().for_each(|name| _ = search.snapshot.file(search.deps, &join(folder, &format!("{name}.lib"))));
    }
    search.follow(&sources);
}

impl Search<'_> {
    /// `named` is cl.exe or its folder.
    fn compiler(&mut self, named: &str) {
        let named = self.snapshot.as_opened(named).into_owned();
        let folder = if Path::new(&named).is_dir() { &named } else { parent(&named) };
        let parts = COMPILER.map(|name| self.snapshot.file(self.deps, &join(folder, name)));
        if parts[0].is_none() || (folder != named && !outline(&named).ends_with("/cl.exe")) {
            self.deps.set_uncacheable(format!("the inputs of {named} are not known"));
        }
    }

    /// For an argument whose meaning is not known.
    fn refuse_files(&mut self, argument: &Argument) {
        for word in argument.words.iter().flat_map(|word| word.split(['=', ',', '@'])) {
            if !word.is_empty() && !word.starts_with('-') && self.snapshot.file(self.deps, word).is_some() {
                self.deps.set_uncacheable(format!("a program may read {word}, and what that leads to"));
            }
        }
    }

    fn host_options(&mut self, mut words: impl Iterator<Item = String>) {
        while let Some(word) = words.next() {
            let option = word.strip_prefix(['-', '/']);
            let mut value = |name| match option?.strip_prefix(name)? {
                "" => words.next(),
                joined => Some(joined.to_owned()),
            };
            if let Some(folders) = value("I").or_else(|| value("external:I")) {
                self.path.extend(folders.split(';').map(str::to_owned));
            } else if let Some(name) = value("FI") {
                self.strays.insert(name);
            } else if let Some(definition) = value("D").or_else(|| value("U")) {
                self.scan_definition(&definition);
            } else if option.is_none_or(|option| USES_FILES.split(' ').any(|start| option.starts_with(start))) {
                self.deps.set_uncacheable(format!("with `{word}`, cl.exe may use files that it does not list"));
            }
        }
    }

    fn scan_definition(&mut self, definition: &str) {
        let scan = scan::scan(format!("#define {}", definition.replacen(['=', '#'], " ", 1)).as_bytes());
        scan.uncacheable.iter().for_each(|word| self.deps.set_uncacheable(format!("a flag uses {word}")));
        self.strays.extend(scan.asks_for.into_iter().map(|(name, _)| name));
    }

    fn follow(&mut self, sources: &[&String]) {
        sources.iter().for_each(|source| _ = self.open(source, false));
        // The toolkit's and the system's headers name some others through macros.
        let below = |path: &String| {
            Vec::from_iter(self.installed.iter().filter_map(|it| path.strip_prefix(it).map(str::to_owned)))
        };
        for name in BTreeSet::from_iter(self.listed.iter().flat_map(below)) {
            self.look_on_path(&name, false);
        }
        OF_GENERATED_CODE.iter().for_each(|name| self.look_on_path(name, true));
        let mut done = HashSet::new();
        loop {
            let folders = BTreeSet::from_iter(self.scanned.iter().map(|path| parent(path)));
            let folders = Vec::from_iter(folders.into_iter().chain(self.path.iter().map(String::as_str)));
            let places = self.strays.iter().flat_map(|name| folders.iter().map(|folder| join(folder, name)));
            let places = Vec::from_iter(places.filter(|place| done.insert(place.clone())));
            if places.is_empty() {
                break;
            }
            places.iter().for_each(|place| _ = self.open(place, false));
        }
        let reached = HashSet::from_iter(self.scanned.iter().map(|path| outline(path)));
        if let Some(path) = self.listed.difference(&reached).min() {
            self.deps.set_uncacheable(format!("the search path does not lead to {path}, which was read"));
        }
        if self.listed.is_empty() && !sources.is_empty() {
            self.deps.set_uncacheable("nvcc did not list the files that it read".to_owned());
        }
    }

    fn look_on_path(&mut self, name: &str, is_unlisted: bool) {
        self.path.clone().iter().for_each(|folder| _ = self.open(&join(folder, name), is_unlisted));
    }

    /// Adds the lookup of `path`, and those of the file that is there if it was read. Returns whether there is one.
    /// `is_unlisted` if the generated code may include it.
    fn open(&mut self, path: &str, is_unlisted: bool) -> bool {
        let path = self.snapshot.as_opened(&files::with_slashes(path)).into_owned();
        let Some(file) = self.snapshot.file(self.deps, &path) else { return false };
        let is_of_cuda = self.installed.first().is_some_and(|folder| outline(&path).starts_with(folder));
        if !(self.listed.contains(&outline(&path)) || is_unlisted && is_of_cuda) || !self.scanned.insert(path.clone()) {
            return true;
        }
        let text = self.snapshot.read(file);
        let (scan, includes) = (scan::scan(&text), scan::includes(&text));
        let is_installed = self.installed.iter().any(|folder| outline(&path).starts_with(folder));
        let obstacles = [
            scan.uncacheable,
            (includes.contains(&None) && !is_installed).then_some("#include through a macro"),
            text.contains(&0).then_some("UTF-16"),
        ];
        obstacles.iter().flatten().for_each(|what| self.deps.set_uncacheable(format!("{path} uses {what}")));
        self.strays.extend(scan.asks_for.iter().filter(|it| it.1 == Form::Quoted).map(|it| it.0.clone()));
        for (name, form) in includes.into_iter().flatten().chain(scan.asks_for) {
            if form == Form::Quoted && self.open(&join(parent(&path), &name), is_unlisted) {
                continue;
            }
            self.look_on_path(&name, is_unlisted);
            self.strays.extend((form == Form::Quoted).then_some(name));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_split_as_nvcc_splits_them() {
        assert_eq!(values(r#"/Ia\,b,"/Ic,d",\"/Ie f\",C:\x\\y"#), ["/Ia,b", r#""/Ic,d""#, r#""/Ie f""#, r"C:\x\y"]);
    }
}
