//! Handing the calls of a build to the engine. The manifest's sources and the live progress are views of its events.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cuda_build_engine::{
    Call, CallRecord, Done, Event, Mode, Naming, Outcome, Paths, Request, Script, Stop, variables,
};
use cuda_build_formats::usage::read_kernel_times;
use cuda_build_toolkit::arch::Archs;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, Result};

use super::{Pipeline, Reply};
use crate::manifest::{PlainCall, SourceRecord};
use crate::plan::Plan;
use crate::plan::raw::variables_without_archs;
use crate::progress::{self, PROGRESS_VARIABLE, Progress};
use crate::report::{drop_foreign_warnings, explain};
use crate::tools::Tools;
use crate::{calls, engine};

/// One call, as the build knows it.
pub(super) struct Item<'a> {
    /// Names its files. No other call of the build has it.
    pub(super) id: &'a str,
    /// The file that messages name.
    pub(super) path: &'a Path,
    pub(super) archs: Option<&'a Archs>,
    pub(super) call: Call,
    pub(super) arguments: &'a [String],
    pub(super) output: &'a Path,
    pub(super) after: Vec<usize>,
}

pub(super) struct Batch<'a> {
    tools: &'a Tools,
    plan: &'a Plan,
    script: Script,
    env: Arc<Env>,
    mode: Mode,
    paths: Paths,
    root: Option<PathBuf>,
    folders: Vec<(PathBuf, String)>,
    requests: Vec<Request>,
    sources: Vec<SourceRecord>,
}

struct Views {
    sources: Vec<SourceRecord>,
    notices: Vec<String>,
    progress: Progress,
    env: Arc<Env>,
}

impl Views {
    fn observe(&mut self, request: usize, event: Event) {
        self.sources[request].observe(&event);
        if self.progress.observe(&event, &self.sources[request].path) {
            progress::tell(&self.env, PROGRESS_VARIABLE, &self.progress);
        }
        if let Event::Notice(text) = event {
            self.notices.push(text);
        }
    }
}

/// The environment of the build's calls.
pub(super) fn environment(env: &Env, tools: &Tools) -> Env {
    let mut variables = env.all().clone();
    for (name, value) in &tools.host.env {
        variables.insert(name.clone(), OsString::from(value));
    }
    for (name, left, _) in variables_without_archs(env) {
        match left.is_empty() {
            true => variables.remove(name),
            false => variables.insert(name.to_owned(), left.into()),
        };
    }
    variables.into_iter().collect()
}

impl<'a> Batch<'a> {
    pub(super) fn new(pipeline: &Pipeline<'_>, tools: &'a Tools, plan: &'a Plan) -> Result<Self> {
        let mut env = environment(pipeline.env, tools);
        if pipeline.splits_kernels {
            env.set(variables::SPLIT, "on".into());
        }
        let env = Arc::new(env);
        let (script, mut mode) = (calls::script(&pipeline.package_dir, &pipeline.out_dir), engine::mode(pipeline.env)?);
        // Another program's cache must never get the chance to take a checked file for a compiled one.
        if pipeline.is_check() && mode != Mode::Whole {
            mode = Mode::Steps;
        }
        let (paths, root, folders) = (pipeline.paths, pipeline.root.clone(), crate::cargos_folders(pipeline.env));
        Ok(Self { tools, plan, script, env, mode, paths, root, folders, requests: Vec::new(), sources: Vec::new() })
    }

    /// Returns the index of its result.
    pub(super) fn add(&mut self, item: Item<'_>) -> usize {
        let mut source = SourceRecord::new(item.path, item.archs);
        let record = format!("{}.{}", item.id, CallRecord::EXTENSION);
        let mut request = Request {
            toolkit: Arc::clone(&self.tools.toolkit),
            call: item.call,
            arguments: item.arguments.to_vec(),
            folder: self.script.package.clone(),
            env: Arc::clone(&self.env),
            mode: self.mode.clone(),
            naming: Naming::default(),
            output: item.output.to_owned(),
            scratch: self.plan.folder.join("work").join(item.id),
            record: Some((self.plan.folder.join("objects").join(record), self.script.clone())),
            after: item.after,
        };
        request.name_paths(self.paths, self.root.as_deref(), &self.folders);
        if let Call::Compile { .. } | Call::Link { .. } | Call::Pack { .. } = request.call {
            source.call = Some(PlainCall::of(&request, item.output.to_owned()));
        }
        self.sources.push(source);
        self.requests.push(request);
        self.requests.len() - 1
    }

    /// Gives each call's result and record, and has Cargo watch what they depend on.
    pub(super) fn run(self, pipeline: &Pipeline<'_>, reply: &mut Reply) -> Result<(Vec<Done>, Vec<SourceRecord>)> {
        let (package, build) = (pipeline.package_name.clone(), pipeline.name.to_owned());
        let progress = Progress { package, build, done: 0, total: self.requests.len(), started: None };
        let env = Arc::clone(&self.env);
        let views = Arc::new(Mutex::new(Views { sources: self.sources, notices: Vec::new(), progress, env }));
        let observed = Arc::clone(&views);
        let results = engine::get(pipeline.env)?
            .run(self.requests, Arc::new(move |request, event| lock(&observed).observe(request, event)));

        let mut views = lock(&views);
        reply.warnings.append(&mut views.notices);
        let (mut done, mut stops) = (Vec::new(), Vec::<(&Path, Stop)>::new());
        for (result, source) in results.into_iter().zip(&mut views.sources) {
            match result {
                Ok(mut own) => {
                    own.messages.iter_mut().for_each(|it| drop_foreign_warnings(it, &self.tools.folders.include_dirs));
                    reply.watch.inputs(&own.inputs, pipeline.env);
                    source.not_cached.clone_from(&own.inputs.uncacheable);
                    if source.outcome == Outcome::Compiled {
                        for message in &own.messages {
                            read_kernel_times(&message.text(), source.kernel_times.get_or_insert_default());
                        }
                    }
                    done.push(own);
                }
                Err(stop) => stops.push((&source.path, stop)),
            }
        }
        if !stops.is_empty() {
            return Err(explain(self.tools, self.plan, Some((&self.env, &self.script.package)), stops));
        }
        Ok((done, std::mem::take(&mut views.sources)))
    }
}
