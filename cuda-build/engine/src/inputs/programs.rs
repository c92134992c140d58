//! The programs of a call, and the files that nvcc and the toolkit's programs read on account of their arguments.

use cuda_build_formats::options::{self, Argument, Role};
use cuda_build_formats::{flags, shell};
use cuda_build_toolkit::{Toolkit, is_a_cache};

use super::snapshot::{Snapshot, join};
use super::verbose::Verbose;
use super::wrapper::Wrapper;
use super::{Answer, Dependencies, Query};
use crate::nvcc::dry_run::Command;
use crate::nvcc::{tools, variables};

fn variable(snapshot: &mut Snapshot, deps: &mut Dependencies, name: &str) {
    deps.add(&[snapshot.ask(&Query::Variable(name.to_owned()))]);
}

/// How many wrappers may stand behind each other. One that changes `PATH` can seem to call itself.
const MOST_WRAPPERS: usize = 4;

/// Adds the dependencies of running `name` with `path` as `PATH`, which is the request's with the toolkit's folders in front.
/// Returns the state of its file.
pub(crate) fn program(snapshot: &mut Snapshot, deps: &mut Dependencies, name: &str, path: &str) -> Option<usize> {
    program_behind(snapshot, deps, name, path, 0)
}

fn program_behind(
    snapshot: &mut Snapshot,
    deps: &mut Dependencies,
    name: &str,
    path: &str,
    depth: usize,
) -> Option<usize> {
    let own_path = snapshot.env.unwatched("PATH").unwrap_or_default().to_string_lossy().into_owned();
    let in_front = path.strip_suffix(&own_path).unwrap_or(path).split_terminator(':');
    let is_path = name.contains(std::path::is_separator);
    let mut file = match is_path {
        true => snapshot.file(deps, name),
        false => in_front.into_iter().find_map(|folder| snapshot.file(deps, &join(folder, name))),
    };
    if file.is_none() && !is_path {
        let search = snapshot.ask(&Query::Program(name.to_owned()));
        deps.add(&[search]);
        if let Answer::Text(found) = &snapshot.state(search).answer {
            file = snapshot.file(deps, found);
        }
    }
    // A wrapper script finds the real program on PATH, and may add what any variable holds.
    if let (Some(text), Query::Path(place)) = (snapshot.script(file?), &snapshot.state(file?).query) {
        let wrapper = Wrapper::parse(place, &text);
        ["PATH"].iter().chain(&wrapper.variables).for_each(|name| variable(snapshot, deps, name));
        if wrapper.reads_files {
            deps.set_uncacheable(may_read_its_own_files(place));
        }
        for next in wrapper.programs.iter().filter(|_| depth < MOST_WRAPPERS) {
            deps.note_fixed(next);
            program_behind(snapshot, deps, next, path, depth + 1);
        }
    }
    file
}

fn may_read_its_own_files(wrapper: &str) -> String {
    format!("the wrapper {wrapper} may read files of its own")
}

pub(crate) fn toolkit(snapshot: &mut Snapshot, deps: &mut Dependencies, toolkit: &Toolkit) {
    for part in toolkit.parts() {
        let part = part.to_string_lossy();
        program(snapshot, deps, &part, "");
        if let Some(profile) = snapshot.file(deps, &part).filter(|_| part.ends_with("nvcc.profile")) {
            let text = String::from_utf8_lossy(&snapshot.read(profile)).into_owned();
            variables::of_profile(&text).iter().for_each(|name| variable(snapshot, deps, name));
        }
    }
}

/// nvcc's arguments with the content of each options file, which is added to `deps`.
pub(crate) fn nvcc_arguments(
    snapshot: &mut Snapshot,
    deps: &mut Dependencies,
    words: &[String],
    depth: usize,
) -> Vec<Argument> {
    let mut all = Vec::new();
    for argument in options::parse(words) {
        for path in argument.value.split(',').filter(|_| argument.role == Role::OptionsFile) {
            let file = snapshot.file(deps, path.trim_matches('"')).filter(|_| depth < 16);
            let text = file.map(|file| String::from_utf8_lossy(&snapshot.read(file)).into_owned());
            let words = shell::quoted_words(text.as_deref().unwrap_or_default());
            words.iter().for_each(|word| deps.note_fixed(word));
            // nvcc's quoting in a file is its own, so each mention of a further file must be one that was understood.
            let mentions = words.iter().filter(|word| word.contains("-optf") || word.contains("-options-file")).count();
            let understood = options::parse(&words).iter().filter(|inner| inner.role == Role::OptionsFile).count();
            if text.is_none() || mentions != understood {
                deps.set_uncacheable(format!("the options file {path} is not understood"));
            }
            all.extend(nvcc_arguments(snapshot, deps, &words, depth + 1));
        }
        // Even a bare name is taken for a folder, if there is one.
        if argument.name == "--compiler-bindir" {
            snapshot.file(deps, &argument.value);
        }
        all.push(argument);
    }
    all
}

/// Adds the dependencies of the arguments of one of the toolkit's programs. Files below `scratch` are other commands' outputs.
pub(crate) fn toolkit_command(snapshot: &mut Snapshot, deps: &mut Dependencies, command: &Command, scratch: &str) {
    let Some(known) = tools::known_options(command) else {
        return deps.set_uncacheable(format!("nvcc runs {}, whose inputs are not known", command.name()));
    };
    for word in known.others(&command.arguments).iter().filter(|word| !word.contains(scratch)) {
        for value in word.split(['=', ',', '@']).filter(|value| !value.is_empty() && !value.starts_with('-')) {
            let walk = snapshot.walk(value);
            deps.add(&walk.states);
            if !walk.found.is_empty() {
                deps.set_uncacheable(format!("{} may read {value}, and what that leads to", command.name()));
            }
        }
    }
    if command.name() == "nvlink" {
        // Under LTO this library generates the code. The second place is the wheels'.
        for folder in
            flags::values(&command.arguments, &["-nvvmpath", "--nvvmpath"]).iter().filter(|_| command.has("-dlto"))
        {
            ["lib64/libnvvm.so", "../lib/libnvvm.so.4"]
                .iter()
                .find_map(|name| snapshot.file(deps, &join(folder, name)));
        }
        let mut folders = flags::values(&command.arguments, &["-L"]);
        let more = snapshot.env.unwatched("LIBRARY_PATH").unwrap_or_default().to_string_lossy();
        folders.extend(more.split_terminator(':').map(str::to_owned));
        for name in flags::values(&command.arguments, &["-l"]) {
            folders.iter().find_map(|folder| snapshot.file(deps, &join(folder, &format!("lib{name}.a"))));
        }
    }
}

/// Adds the dependencies of the programs that a host compiler says it runs. `path` is as for [`program`].
pub(crate) fn host_compiler(
    snapshot: &mut Snapshot,
    deps: &mut Dependencies,
    called: &str,
    verbose: &Verbose,
    path: &str,
) {
    let mut driver = verbose.compiler_proper.first().and_then(|proper| program(snapshot, deps, proper, path));
    if verbose.compiler_proper.is_empty() {
        deps.set_uncacheable(format!("{called} does not say which compiler it runs"));
    }
    if let Some(gcc) = &verbose.gcc {
        driver = program(snapshot, deps, gcc, path);
    }
    let first = program(snapshot, deps, called, path);
    // Something such as ccache stands in between, and finds the real one on PATH.
    if let Some((first, _)) = first.zip(driver).filter(|&(first, driver)| !snapshot.is_same_file(first, driver)) {
        variable(snapshot, deps, "PATH");
        if snapshot.script(first).is_none() && !snapshot.state(first).query.path().is_some_and(is_a_cache) {
            deps.set_uncacheable(may_read_its_own_files(called));
        }
    }
}

/// Adds the dependencies of where gcc looks for its parts, from the output of `-print-search-dirs`. Returns whether
/// the assembler is among them, and so is not looked for on `PATH`.
pub(crate) fn gcc_parts(
    snapshot: &mut Snapshot,
    deps: &mut Dependencies,
    search_dirs: &str,
    verbose: &Verbose,
    assembles: bool,
) -> bool {
    let mut has_assembler = false;
    let proper = verbose.compiler_proper.first().and_then(|path| path.rsplit('/').next()).unwrap_or("cc1plus");
    let mut parts = vec![("libraries: =", "specs"), ("programs: =", proper)];
    parts.extend(assembles.then_some(("programs: =", "as")));
    for (list, name) in parts {
        let folders = search_dirs.lines().find_map(|line| line.strip_prefix(list)).unwrap_or_default();
        for folder in folders.split_terminator(':') {
            // These are prefixes: `-Bx86-` gives `x86-as`.
            let part = snapshot.file(deps, &format!("{folder}{name}"));
            if name == "as" {
                has_assembler |= part.is_some();
                snapshot.file(deps, &format!("{folder}{}-as", verbose.target));
            }
            if name == proper {
                snapshot.file(deps, &format!("{folder}include"));
                snapshot.file(deps, &format!("{folder}include-fixed"));
            }
            if name == "specs" {
                snapshot.file(deps, &format!("{folder}../specs"));
            }
        }
    }
    has_assembler
}
