//! Options of the host compiler that make it read files which its own list leaves out.

use cuda_build_formats::flags::Known;
use cuda_build_formats::shell;

use super::snapshot::Snapshot;
use super::{Dependencies, Query};

/// These take the next argument, and either read nothing or show in the search path and the line markers.
const WITH_VALUE: Known = Known(
    "-D= -U= -I= -L= -l= -B= -o= -x= -z= -MF= -MT= -MQ= -isystem= -iquote= -idirafter= -iprefix= -iwithprefix= \
     -iwithprefixbefore= -isysroot= -include= -imacros= --sysroot= --param= -target= --target= -Xlinker= -dumpdir= \
     -dumpbase= -dumpbase-ext= -specs= --specs= --gcc-toolchain= --gcc-install-dir=",
);
/// Likewise, every option that starts with one of these.
const HARMLESS: &str = "-W -m -O -g -M -std= -stdlib= -isystem -iquote -idirafter -pedantic -nostd -shared -static \
                        -pthread -pipe -ansi -pie -no-pie -rdynamic -pg --coverage -Qunused- -Xpreprocessor";
const PLAIN: [&str; 7] = ["-c", "-E", "-v", "-w", "-s", "-H", "-dI"];
/// `-f` options that read a file, whether or not they name one.
const READS_A_FILE: [&str; 8] =
    ["profile-use", "profile-instr-use", "auto-profile", "branch-probabilities", "module", "plugin", "pch-", "list="];

/// `arguments`, with each `@file` and `-Wp,` list taken apart. The files are added to `deps`.
pub(crate) fn expanded(
    snapshot: &mut Snapshot,
    deps: &mut Dependencies,
    arguments: &[String],
    depth: usize,
) -> Vec<String> {
    let mut options = Vec::new();
    for argument in arguments {
        let inner = match (argument.strip_prefix('@'), argument.strip_prefix("-Wp,")) {
            (Some(path), _) => snapshot.file(deps, path).and_then(|file| {
                shell::split(&String::from_utf8_lossy(&snapshot.read(file)).replace(['\r', '\n'], " "), &|_| None)
            }),
            (_, Some(list)) if !list.starts_with("-M") => Some(list.split(',').map(str::to_owned).collect()),
            _ => None,
        };
        inner.iter().flatten().for_each(|word| deps.note_fixed(word));
        match inner.filter(|_| depth < 16) {
            Some(inner) => options.extend(expanded(snapshot, deps, &inner, depth + 1)),
            None => options.push(argument.clone()),
        }
    }
    options
}

pub(crate) fn add_dependencies(snapshot: &mut Snapshot, deps: &mut Dependencies, options: &[String], source: &str) {
    if options.iter().any(|option| option.starts_with("-m") && option.contains("=native")) {
        deps.add(&[snapshot.ask(&Query::Processor)]);
    }
    let mut others = WITH_VALUE.others(options);
    // This one splits the search path, and takes the includer's folder off it.
    others.extend(options.iter().any(|option| option == "-I-").then_some("-I-"));
    for option in others {
        let is_known = match (option.strip_prefix("-f"), option.strip_prefix("-Wa,")) {
            (Some(name), _) if name.starts_with("no-") || name.contains("-prefix-map=") => true,
            (Some(name), _) => {
                let value = name.split_once('=').map_or("", |(_, value)| value);
                !READS_A_FILE.iter().any(|word| name.contains(word))
                    && (value.is_empty() || snapshot.file(deps, value).is_none())
            }
            (_, Some(list)) => !list.contains('@'),
            _ => {
                option == source
                    || PLAIN.contains(&option)
                    || HARMLESS.split_whitespace().any(|start| option.starts_with(start))
            }
        };
        if !is_known {
            deps.set_uncacheable(format!("the host compiler's option `{option}` may read files that it does not list"));
        }
    }
}
