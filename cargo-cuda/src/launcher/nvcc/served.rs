//! Serving a call with the engine.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use cuda_build::check::{Depth, Setting};
use cuda_build::manifest::{PlainCall, SourceRecord};
use cuda_build_engine::{self as engine, Done, Engine, Mode, Naming, Paths, Request, Stop, interrupt, module_argument};
use cuda_build_formats::options::{Argument, Role};
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, files};

use super::call::Phase;
use super::context::{Context, Made};
use super::depfile::Depfile;
use super::rewrite::Rewritten;
use crate::failure::{At, Failure, Result};
use crate::launcher::{ROOT_VARIABLE, placeholders};

/// A call that the engine can serve.
struct Plan<'a> {
    phase: Phase,
    /// Each source with its output.
    units: Vec<(&'a str, PathBuf)>,
    depfile: Option<Depfile>,
}

impl<'a> Plan<'a> {
    /// The error says why nvcc itself must run.
    fn of(Rewritten { call, in_variables, .. }: &'a Rewritten) -> std::result::Result<Self, String> {
        if let Some(option) = call.unknown_option().or(in_variables.unknown_option()) {
            return Err(format!("the flag `{option}` is not understood"));
        }
        if let Some(option) = call.side_output().or(in_variables.side_output()) {
            return Err(format!("the host compiler's flag `{option}` may write further files"));
        }
        let is_shaping = |argument: &Argument| {
            matches!(
                argument.role,
                Role::Phase | Role::Output | Role::Depfile | Role::Input | Role::Link | Role::Verbose
            )
        };
        if let Some(argument) = in_variables.arguments.iter().find(|argument| is_shaping(argument)) {
            return Err(format!("`{}` is in nvcc's variables", argument.words[0]));
        }
        let links = call.with_role(Role::Link).next().is_some();
        let (phase, sources) = (call.phase().filter(|_| !links).ok_or("it links")?, call.sources());
        let depfile = Depfile::of(call)?;
        let names_one_output = call.has("--output-file") || depfile.is_some();
        if sources.len() != call.with_role(Role::Input).count() || (sources.len() > 1 && names_one_output) {
            return Err("its inputs are not sources with an output each".to_owned());
        }
        let is_ordinary = |path: &Path| {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
            folder.is_dir() && path.symlink_metadata().map_or(true, |data| data.is_file()) && path != Path::new("-")
        };
        let unit = |source| Some((source, call.output(source).filter(|path| is_ordinary(path))?));
        match sources.into_iter().map(unit).collect() {
            Some(units)
                if call.with_role(Role::Output).count() <= 1 && depfile.iter().all(|it| is_ordinary(&it.path)) =>
            {
                Ok(Self { phase, units, depfile })
            }
            _ => Err("its output is not one plain file".to_owned()),
        }
    }
}

/// Gives how each source was compiled. The inner error says why nvcc itself must run. Nothing has then been written or printed.
pub fn compile(context: &Context<'_>, engine: &Engine) -> Result<std::result::Result<Vec<String>, String>> {
    let plan = match Plan::of(context.rewritten) {
        Ok(plan) => plan,
        Err(reason) => return Ok(Err(reason)),
    };
    if skip(context, &plan).is_some() {
        return Ok(Ok(vec!["skipped, since only Rust is checked".to_owned()]));
    }
    // Dropped last, so that an interrupt ends the process only when the scratch folder is gone.
    let _deferred = interrupt::defer();
    let scratch = crate::files::temp_dir()?;
    let requests = requests(context, &plan, scratch.path())?;
    let source = |request: &Request| match &request.call {
        engine::Call::Compile { source } => SourceRecord::new(&files::tidy(&request.folder.join(source)), None),
        _ => SourceRecord::new(&request.output, None),
    };
    let sources = Arc::new(Mutex::new(Vec::from_iter(requests.iter().map(source))));
    let (observed, caller) = (Arc::clone(&sources), context.caller.clone());
    let observer = move |index: usize, event| {
        let (source, mut progress) = (&mut lock(&observed)[index], caller.progress());
        source.observe(&event);
        if progress.observe(&event, &source.path) && progress.started.is_some() {
            caller.tell(0, progress.started);
        }
    };
    let results = engine.run(requests.clone(), Arc::new(observer));

    let mut finished = Vec::new();
    for result in &results {
        match result {
            Ok(done) if plan.depfile.is_some() && done.inputs.uncacheable.is_some() => {
                return Ok(Err(format!(
                    "its headers may not all be known: {}",
                    done.inputs.uncacheable.clone().unwrap_or_default()
                )));
            }
            Ok(done) => finished.push(done),
            // Only nvcc itself fails in just nvcc's way: with its messages, its exit code and its leftover files.
            Err(Stop::Failed(_)) => return Ok(Err("it does not compile".to_owned())),
            Err(Stop::Error(error)) => return Ok(Err(error.to_string())),
            Err(Stop::Cancelled) => {}
        }
    }
    if finished.len() < results.len() {
        return Err(Failure::interrupted());
    }
    let Rewritten { call, variables, .. } = context.rewritten;
    if call.with_role(Role::Verbose).next().is_some() {
        // A dry run prints the same commands.
        let mut nvcc = Command::new(context.toolkit.nvcc());
        nvcc.arg("--dryrun").args(call.words()).envs(variables.iter().cloned());
        nvcc.status().at("run", context.toolkit.nvcc())?;
    }
    let sources = std::mem::take(&mut *lock(&sources));
    let units = plan.units.iter().zip(requests).zip(finished).zip(sources);
    let made = units.map(|(((unit, request), done), source)| deliver(context, &plan, unit, request, done, source));
    made.collect::<Result<_>>().map(Ok)
}

/// Writes placeholders, where a check has no use for the code and they stay in its own folder.
fn skip(context: &Context<'_>, plan: &Plan<'_>) -> Option<()> {
    Setting::of_script(context.env).filter(|setting| setting.get() == Depth::Skip)?;
    let ((_, out_dir), folder) = (context.caller.script.as_ref()?, &context.caller.folder);
    let is_inside = |path: &Path| Some(path.parent()?.canonicalize().ok()?.starts_with(out_dir.canonicalize().ok()?));
    let outputs = Vec::from_iter(plan.units.iter().map(|(_, output)| folder.join(output)));
    outputs.iter().all(|output| is_inside(output) == Some(true)).then_some(())?;
    outputs.iter().try_for_each(|output| placeholders::write(out_dir, output, plan.phase == Phase::Object))?;
    plan.depfile.iter().try_for_each(|depfile| files::write(&folder.join(&depfile.path), b"").ok())
}

fn requests(context: &Context<'_>, plan: &Plan<'_>, scratch: &Path) -> Result<Vec<Request>> {
    let Rewritten { call, variables, in_variables, .. } = context.rewritten;
    let changed = variables.iter().map(|(name, value)| ((*name).to_owned(), value.into()));
    let env: Arc<Env> = Arc::new(context.env.all().clone().into_iter().chain(changed).collect());
    let mode = Mode::from_env(&env, None)?;
    let paths = env.parsed("CUDA_BUILD_PATHS")?.unwrap_or(Paths::Relative);
    let (root, folders) = (env.path(ROOT_VARIABLE), cuda_build::cargos_folders(&env));
    let request = |(index, (source, output)): (usize, &(&str, PathBuf))| {
        let is_kept = |argument: &&Argument| match argument.role {
            Role::Output | Role::Depfile | Role::Threads | Role::Verbose => false,
            Role::Input => argument.value == *source,
            _ => true,
        };
        let mut request = Request {
            toolkit: Arc::clone(context.toolkit),
            call: engine::Call::Compile { source: source.into() },
            arguments: call.arguments.iter().filter(is_kept).flat_map(|argument| argument.words.clone()).collect(),
            folder: context.caller.folder.clone(),
            env: Arc::clone(&env),
            mode: mode.clone(),
            naming: Naming::default(),
            output: scratch.join(format!("{index}.{}", plan.phase.extension())),
            scratch: scratch.join(index.to_string()),
            record: None,
            after: Vec::new(),
        };
        // nvcc gives each compilation of a file with no external symbol a module name of its own. Two hits in the cache
        // would get the same one, and collide in the link.
        if call.is_relocatable() || in_variables.is_relocatable() {
            let [source, output] = [Path::new(source), output].map(|path| lasting_name(path, context, root.as_deref()));
            request.arguments.insert(0, module_argument(&source.join(output)));
        }
        request.name_paths(paths, root.as_deref(), &folders);
        // CMake runs in another folder than the package's, so that a source keeps its absolute path.
        let is_kept =
            paths == Paths::Relative && source.starts_with('/') && request.arguments.iter().any(|it| it == source);
        request.arguments.splice(..0, macro_map(&env, source.as_ref()).filter(|_| is_kept && mode == Mode::Steps));
        request
    };
    Ok(plan.units.iter().enumerate().map(request).collect())
}

/// The argument that has `__FILE__` name the files of `source`'s package from there, as it does for other scripts.
fn macro_map(env: &Env, source: &Path) -> Option<String> {
    let is_plain = |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte));
    let package = env.text("CARGO_MANIFEST_DIR").filter(|folder| is_plain(folder) && source.starts_with(folder))?;
    Some(format!("-Xcompiler=-fmacro-prefix-map={package}/=./"))
}

/// A name for `path` that is the same in every checkout and target folder, and differs between packages.
fn lasting_name(path: &Path, context: &Context<'_>, root: Option<&Path>) -> PathBuf {
    let (path, out_dir) =
        (files::tidy(&context.caller.folder.join(path)), context.caller.script.as_ref().map(|it| &*it.1));
    let below = [out_dir, root].into_iter().flatten().find_map(|folder| path.strip_prefix(folder).ok());
    let package = format!("{} {}", context.caller.package, context.env.text("CARGO_PKG_VERSION").unwrap_or_default());
    Path::new(&package).join(below.unwrap_or(&path).to_string_lossy().trim_start_matches('/'))
}

/// Writes and prints what nvcc would have.
fn deliver(
    context: &Context<'_>,
    plan: &Plan<'_>,
    (name, output): &(&str, PathBuf),
    request: Request,
    done: &Done,
    mut source: SourceRecord,
) -> Result<String> {
    // Callers compare times, so a file is written even if it has this content already.
    let write =
        |path: &Path, content: &[u8]| files::replace(path, &mut |file| file.write_all(content)).at("write", path);
    if let Some(depfile) = &plan.depfile {
        write(&request.folder.join(&depfile.path), depfile.text(name, &done.included, &request).as_bytes())?;
    }
    let output = files::tidy(&request.folder.join(output));
    source.call = Some(PlainCall::of(&request, output.clone()));
    source.not_cached.clone_from(&done.inputs.uncacheable);
    let (how, messages) = (source.outcome.to_string(), done.messages.iter().map(|it| it.stderr.as_str()).collect());
    let (inputs, uncacheable) = (done.inputs.saved(), done.inputs.uncacheable.clone());
    // First, so that a kill leaves no code without a record.
    let made = Made { output: Some(output.clone()), source: Some(source), inputs, uncacheable, messages };
    context.record(made, Some(&request.output))?;
    write(&output, &files::read(&request.output)?)?;
    for message in &done.messages {
        let _ = std::io::stdout().write_all(message.stdout.as_bytes());
        let _ = std::io::stderr().write_all(message.stderr.as_bytes());
    }
    Ok(how)
}
