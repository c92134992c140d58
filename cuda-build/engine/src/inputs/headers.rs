//! Replaying one run of the preprocessor: each lookup that it printed, over the search path that it printed.
//!
//! The line markers say which file each lookup led to. Where the replay finds another, the call is uncacheable.

use std::sync::Arc;

use cuda_build_formats::bytes::find;
use cuda_build_formats::flags;
use cuda_build_toolkit::digest::Key;

use super::directives::{Directive, Form};
use super::scan::{self, ASSEMBLER_READS, Scan};
use super::snapshot::{ResolvedPath, Snapshot, join, parent};
use super::verbose::Verbose;
use super::{Answer, Dependencies, Query};
use crate::paths::ANY_FOLDER;

/// How many missing folders are asked about header by header. For any others, the folder itself is the question.
const MOST_MISSING: usize = 4;

/// One run of `-E -v -dI`.
pub(crate) struct Preprocessed<'a> {
    pub(crate) source: &'a str,
    pub(crate) verbose: &'a Verbose,
    pub(crate) directives: &'a [Directive],
    /// The compiler's options, with the content of any `@file`.
    pub(crate) options: &'a [String],
    /// Files below this folder are the engine's own, and no inputs.
    pub(crate) scratch: &'a str,
    /// Whether the real command compiles, and so would take a precompiled header in place of a header.
    pub(crate) compiles: bool,
}

struct Replay<'a> {
    snapshot: &'a mut Snapshot,
    deps: &'a mut Dependencies,
    run: &'a Preprocessed<'a>,
    /// Folders that the user asked for and that are not there. The compiler does not say where they would rank.
    missing: Vec<String>,
    /// Stands for the search path in the keys of lookups.
    search_id: String,
    /// The folders of the files that were entered.
    folders: Vec<&'a str>,
    asked_about: Vec<(String, Form)>,
}

pub(crate) fn add_dependencies(snapshot: &mut Snapshot, deps: &mut Dependencies, run: &Preprocessed<'_>) {
    let verbose = run.verbose;
    let mut missing = Vec::new();
    for path in verbose.search_path.iter().chain(&verbose.other_paths) {
        let walk = snapshot.walk(path);
        let is_asked_for = || run.options.iter().any(|option| option.ends_with(path));
        // Only a walk names the place where the target of a dangling link would appear, for the caller to watch.
        let is_direct = || !walk.states.iter().any(|&state| matches!(snapshot.state(state).answer, Answer::Link(_)));
        match walk.states.last().map(|&last| snapshot.state(last).answer == Answer::Absent) {
            Some(true) if missing.len() < MOST_MISSING && is_asked_for() && is_direct() => missing.push(path.clone()),
            _ => deps.add(&walk.states),
        }
    }
    let search = Key::new("search").texts(&verbose.search_path).texts(&missing).finish();
    let search_id = format!("{}{}", search.short(), verbose.quote_only);
    Replay { snapshot, deps, run, missing, search_id, folders: Vec::new(), asked_about: Vec::new() }.replay();
}

/// Whether the assembler would read a file on account of this text.
pub(crate) fn assembler_reads_a_file(text: &[u8]) -> bool {
    ASSEMBLER_READS.iter().any(|word| find(text, word.as_bytes()).is_some())
}

impl<'a> Replay<'a> {
    fn replay(mut self) {
        let run = self.run;
        // gcc prints no `#include` for the headers that its options or its configuration force in.
        let mut forced = self.include("", "stdc-predef.h", Form::Angled, true).found.clone();
        for options in [run.options, &run.verbose.driver_options, &run.verbose.compiler_proper] {
            for name in flags::values(options, &["-include", "--include", "-imacros", "--imacros"]) {
                forced.extend_from_slice(&self.include("", &name, Form::Quoted, true).found);
                // clang's driver takes a precompiled header of that name, even to preprocess.
                for extension in ["pch", "gch"].iter().filter(|_| run.verbose.gcc.is_none()) {
                    self.refuse_precompiled(&format!("{name}.{extension}"));
                }
            }
            for definition in flags::values(options, &["-D"]) {
                self.add_scan(
                    "a flag",
                    &scan::scan(format!("#define {}", definition.replacen('=', " ", 1)).as_bytes()),
                );
            }
        }
        self.enter(run.source);
        if run.compiles && !run.source.starts_with(run.scratch) {
            self.refuse_precompiled(&format!("{}.gch", run.source));
        }

        let (mut stack, mut candidates) = (vec![parent(run.source)], Arc::new(ResolvedPath::default()));
        for directive in run.directives {
            match directive {
                Directive::Include { name, .. } if name.starts_with(run.scratch) => {}
                Directive::Include { name, form } => {
                    self.deps.note_fixed(name);
                    candidates = self.include(stack.last().unwrap_or(&""), name, *form, stack.len() == 1);
                }
                // clang enters `<built-in>`, whose includes start at the working folder.
                Directive::Enter { path, .. } if path.starts_with('<') => stack.push(""),
                Directive::Enter { path, .. } => {
                    let is_among = |snapshot: &Snapshot, file, known: &[usize]| {
                        known.iter().any(|&other| snapshot.is_same_file(file, other))
                    };
                    let is_expected = self.enter(path).is_some_and(|file| {
                        is_among(self.snapshot, file, &candidates.found)
                            || (stack.len() == 1 && is_among(self.snapshot, file, &forced))
                    });
                    if !is_expected && !path.starts_with(run.scratch) {
                        self.deps.set_uncacheable(format!("the search path does not lead to {path}, which was read"));
                    }
                    stack.push(parent(path));
                }
                Directive::Leave { .. } => _ = stack.pop(),
            }
        }
        if stack.len() != 1 {
            self.deps.set_uncacheable("the preprocessor's line markers are not understood".to_owned());
        }

        let folders = std::mem::take(&mut self.folders);
        for (name, form) in std::mem::take(&mut self.asked_about) {
            self.deps.note_fixed(&name);
            self.include(run.scratch, &name, Form::Anywhere, false);
            // A macro can carry the question into any file, and a quoted name is looked for in that file's folder.
            for folder in folders.iter().filter(|_| form == Form::Quoted) {
                self.snapshot.file(self.deps, &join(folder, &name));
            }
        }
    }

    /// Adds the dependencies of one lookup from a file in `folder`. `is_early` if it could be served by a precompiled header.
    fn include(&mut self, folder: &str, name: &str, form: Form, is_early: bool) -> Arc<ResolvedPath> {
        let verbose = self.run.verbose;
        let own_folder = (form != Form::Angled && !folder.starts_with(self.run.scratch)).then_some(folder);
        let others = &verbose.search_path[if form == Form::Angled { verbose.quote_only } else { 0 }..];
        let key = format!("\0{}{form:?}{own_folder:?}{name}", self.search_id);
        let resolved = self.snapshot.resolve_once(&key, &mut |snapshot| {
            let mut lookup = ResolvedPath::default();
            for folder in self.missing.iter().filter(|_| !name.starts_with('/')) {
                lookup.states.push(snapshot.ask(&Query::Exists(join(folder, name))));
            }
            for folder in own_folder.into_iter().chain(others.iter().map(String::as_str)) {
                let walk = snapshot.walk(&join(folder, name));
                lookup.states.extend_from_slice(&walk.states);
                lookup.found.extend(walk.found.first().filter(|&&end| snapshot.state(end).answer != Answer::Folder));
                if form != Form::Anywhere && !lookup.found.is_empty() {
                    break;
                }
            }
            lookup
        });
        self.deps.add(&resolved.states);
        if is_early && self.run.compiles {
            for folder in self.missing.iter().filter(|_| !name.starts_with('/')) {
                self.deps.add(&[self.snapshot.ask(&Query::Exists(join(folder, &format!("{name}.gch"))))]);
            }
            for folder in own_folder.into_iter().chain(others.iter().map(String::as_str)) {
                self.refuse_precompiled(&join(folder, &format!("{name}.gch")));
            }
        }
        resolved
    }

    fn refuse_precompiled(&mut self, path: &str) {
        let walk = self.snapshot.walk(path);
        self.deps.add(&walk.states);
        if !walk.found.is_empty() {
            self.deps.set_uncacheable(format!("the precompiled header {path} may be read"));
        }
    }

    /// Adds the dependencies of a file that was read, and returns its state.
    fn enter(&mut self, path: &'a str) -> Option<usize> {
        if path.starts_with(self.run.scratch) {
            return None;
        }
        let Some(file) = self.snapshot.file(self.deps, path) else {
            self.deps.set_uncacheable(format!("{path} changed during the last build"));
            return None;
        };
        if !self.folders.contains(&parent(path)) {
            self.folders.push(parent(path));
        }
        if self.snapshot.scans.len() <= file {
            self.snapshot.scans.resize(file + 1, None);
        }
        let scan = self.snapshot.scans[file].clone().unwrap_or_else(|| Arc::new(scan::scan(&self.snapshot.read(file))));
        self.add_scan(path, &scan);
        self.snapshot.scans[file] = Some(scan);
        Some(file)
    }

    fn add_scan(&mut self, place: &str, scan: &Scan) {
        if let Some(word) = scan.uncacheable {
            self.deps.set_uncacheable(format!("{place} uses {word}"));
        }
        for question in &scan.asks_for {
            if !self.asked_about.contains(question) {
                self.asked_about.push(question.clone());
            }
        }
    }
}

/// With `-g`, gcc names its working folder in the second line of its output, and later in the object.
pub(crate) fn add_working_folder(snapshot: &mut Snapshot, deps: &mut Dependencies, text: &[u8]) {
    let names_it = |line: &[u8]| line.ends_with(b"//\"") && find(line, ANY_FOLDER.as_bytes()).is_none();
    if text.split(|&byte| byte == b'\n').nth(1).is_some_and(names_it) {
        deps.add(&[snapshot.ask(&Query::WorkingFolder)]);
    }
}
