//! Running the real nvcc on a call that the engine cannot serve, and learning what it read.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use cuda_build::manifest::SourceRecord;
use cuda_build_engine::{interrupt, prerequisites};
use cuda_build_formats::options::{self, Role};
use cuda_build_formats::shell;
use cuda_build_toolkit::files;

use super::context::{Context, Made};
use super::rewrite::Rewritten;
use crate::failure::{At, Result};
use crate::process::tree::signal_of;

/// The most parts that the name in an `#include` is taken to have.
const DEEPEST: usize = 6;

pub struct Ended {
    pub code: u8,
    pub stderr: String,
    /// Empty if it failed.
    pub made: Vec<Made>,
}

pub fn run(context: &Context<'_>, nvcc: &mut Command, reason: &str) -> Result<Ended> {
    let (call, folder, program) = (&context.rewritten.call, &context.caller.folder, context.toolkit.nvcc());
    let sources = call.sources();
    let names = sources.iter().filter_map(|path| path.rsplit('/').next());
    context.caller.tell(0, Some(["nvcc"].into_iter().chain(names).collect::<Vec<_>>().join(" ")));
    let _deferred = interrupt::defer();
    // gcc ends the name in its variable at the first space.
    let parent =
        Some(std::env::temp_dir()).filter(|path| !path.to_string_lossy().contains(' ')).unwrap_or("/tmp".into());
    let scratch = tempfile::TempDir::with_prefix_in("cargo-cuda-", &parent).at("write to", &parent)?;
    // gcc appends a Make rule to the first of these files, and clang a list to the second, on each pass.
    let (rules, list) = (scratch.path().join("rules"), scratch.path().join("list"));
    if context.caller.script.is_some() {
        nvcc.env("SUNPRO_DEPENDENCIES", &rules).env("CC_PRINT_HEADERS", "1").env("CC_PRINT_HEADERS_FILE", &list);
    }
    let mut paths: BTreeSet<String> = call.with_role(Role::Input).map(|input| input.value.clone()).collect();

    let mut child = nvcc.stderr(Stdio::piped()).spawn().at("run", program)?;
    let (mut stderr, mut chunk) = (Vec::new(), [0; 8192]);
    while let Some(Ok(length @ 1..)) = child.stderr.as_mut().map(|pipe| pipe.read(&mut chunk)) {
        let _ = std::io::stderr().write_all(&chunk[..length]);
        stderr.extend_from_slice(&chunk[..length]);
    }
    let status = child.wait().at("run", program)?;
    let code = status.code().unwrap_or_else(|| 128 + signal_of(status)) as u8;
    let mut ended = Ended { code, stderr: String::from_utf8_lossy(&stderr).into_owned(), made: Vec::new() };
    if code != 0 || context.caller.script.is_none() {
        return Ok(ended);
    }

    let read = |path: &Path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let exists = |path: &str| folder.join(path).exists();
    let mut headers = Vec::from_iter(read(&list).lines().map(str::to_owned));
    headers.extend(read(&rules).replace("\\\n", " ").lines().flat_map(|rule| prerequisites(rule, &exists)));
    // nvcc's own intermediate files are among them, and are gone by now.
    paths.extend(headers.into_iter().filter(|path| exists(path)));
    let is_own = |path: &&String| !path.starts_with("/usr/") && !Path::new(path).starts_with(context.toolkit.root());
    let own = Vec::from_iter(paths.iter().filter(is_own).filter(|_| !sources.is_empty()).map(String::as_str));
    let uncacheable = own.iter().find(|path| read(&folder.join(path)).contains(".incbin"));
    let uncacheable = uncacheable.map(|path| format!("the assembler reads a file for {path}"));
    let inputs = context.save(paths.iter().cloned().chain(rivals(context, &own, &paths)))?;

    let made = |source: Option<&str>| {
        let record = |source| SourceRecord::new(&files::tidy(&folder.join(source)), None);
        Made {
            output: call.output(source.unwrap_or_default()).map(|path| files::tidy(&folder.join(path))),
            source: source.map(|source| SourceRecord { not_cached: Some(reason.to_owned()), ..record(source) }),
            inputs: inputs.clone(),
            uncacheable: uncacheable.clone(),
            messages: ended.stderr.clone(),
        }
    };
    ended.made = if sources.is_empty() { vec![made(None)] } else { sources.into_iter().map(Some).map(made).collect() };
    Ok(ended)
}

/// The places where a new header might hide one of those that were `read`. The compiler does not say by which name it
/// found each, so every ending of its path is tried, in each folder that the call names and beside its `own` files.
fn rivals(context: &Context<'_>, own: &[&str], read: &BTreeSet<String>) -> BTreeSet<String> {
    let Rewritten { call, in_variables, .. } = context.rewritten;
    let texts = call.options_files.iter().filter_map(|path| std::fs::read_to_string(path).ok());
    let in_files = options::parse(&shell::quoted_words(&Vec::from_iter(texts).join("\n")));
    let named = [&call.arguments, &in_variables.arguments, &in_files].into_iter().flatten();
    let named = named.filter(|it| ["--include-path", "--system-include"].contains(&it.name) && !own.is_empty());
    let mut folders: BTreeSet<&Path> = named.flat_map(|it| it.value.split(',')).map(Path::new).collect();
    folders.extend(own.iter().filter_map(|path| Path::new(path).parent()));
    let endings = read.iter().flat_map(|path| path.rmatch_indices('/').take(DEEPEST).map(|(at, _)| &path[at + 1..]));
    let endings: BTreeSet<&str> = endings.filter(|ending| !ending.contains("..")).collect();
    let places = folders.iter().flat_map(|folder| endings.iter().map(|ending| folder.join(ending)));
    places.filter(|place| !place.exists()).map(|place| place.to_string_lossy().into_owned()).collect()
}
