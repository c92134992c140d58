//! Carrying out a plan: reusing what is still good, and running compilers under Cargo's job limit.

mod diagnostics;
pub(crate) mod interrupt;
mod job;
mod record;
mod steps;
mod tokens;
mod tools;
mod whole;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub(crate) use diagnostics::messages;
pub(crate) use job::{Done, Job};
use tokens::Tokens;
pub(crate) use tools::Tools;
use tools::{Session, Stop};

use crate::cargo::CargoVariables;
use crate::inputs::Snapshot;
use crate::plan::{Plan, Unit};
use crate::progress::{Listener, Progress};
use cuda_build_toolkit::Env;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Error, Result};

/// Runs the compilers of one build.
pub(crate) struct Runner<'a> {
    pub(crate) tools: &'a Tools,
    plan: &'a Plan,
    pub(crate) snapshot: Snapshot,
    tokens: Tokens,
    /// Why nvcc's steps are not used at all, if so.
    no_steps: Option<String>,
    wrapper: Mutex<Option<PathBuf>>,
    /// Things to tell the user that are not about any one source.
    pub(crate) warnings: Mutex<Vec<String>>,
    /// Once set, nothing new is started.
    failed: AtomicBool,
    listener: Listener,
    progress: Mutex<Progress>,
}

impl<'a> Runner<'a> {
    /// None of the variables read here changes what is built, so none is watched.
    pub(crate) fn new(env: &Env, tools: &'a Tools, plan: &'a Plan, name: &str) -> Result<Self> {
        let variable = |name| env.unwatched(name).map(|value| value.to_string_lossy().trim().to_owned());
        let count = |name| {
            let bad = |text| Error::setting(format!("{name}={text} is not a number of jobs")).help("give 1 or more");
            variable(name)
                .map(|text| text.parse().ok().filter(|jobs: &usize| *jobs > 0).ok_or_else(|| bad(text)))
                .transpose()
        };
        let jobs = count("NUM_JOBS")?.unwrap_or(1).min(count("CUDA_BUILD_JOBS")?.unwrap_or(usize::MAX));
        let wrapper = whole::wrapper(env)?;
        let no_steps = match variable("CUDA_BUILD_STEPS").map(|text| text.to_lowercase()).as_deref() {
            Some("off") => Some("CUDA_BUILD_STEPS=off".to_owned()),
            None | Some("on") if cfg!(windows) => Some("nvcc's steps are not used on Windows".to_owned()),
            None | Some("on") => wrapper.as_ref().map(|wrapper| format!("the wrapper {} is set", wrapper.display())),
            Some(other) => {
                return Err(Error::setting(format!("CUDA_BUILD_STEPS={other} is not known")).help("give `on` or `off`"));
            }
        };
        let package = variable("CARGO_PKG_NAME").unwrap_or_default();
        let total = plan.units.len() + usize::from(plan.device_link.is_some());
        Ok(Self {
            tools,
            plan,
            snapshot: Snapshot::new(&tools.system_dirs(), env.cargo("OUT_DIR")?.into()),
            tokens: Tokens::new(jobs),
            no_steps,
            wrapper: Mutex::new(wrapper),
            warnings: Mutex::default(),
            failed: AtomicBool::new(false),
            listener: Listener::from_env(env),
            progress: Mutex::new(Progress { package, build: name.to_owned(), done: 0, total, started: None }),
        })
    }

    /// Compiles every unit. The results are in the plan's order.
    pub(crate) fn compile(&self) -> Result<Vec<Done>> {
        let units = &self.plan.units;
        // The longest go first, so that the end of the build is made of short steps. Size stands in for time.
        let weight = |unit: &Unit| std::fs::metadata(&unit.source).map_or(0, |data| data.len());
        let mut order: Vec<(u64, usize)> = units.iter().map(weight).zip(0..).collect();
        order.sort_by_key(|&(weight, _)| std::cmp::Reverse(weight));

        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = || {
            while let Some(&(weight, at)) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
                let result = self.make(&Job::of(&units[at]), |session| self.compile_unit(session, &units[at], weight));
                lock(&results).push((at, result));
            }
        };
        // Several units per token are open at once, so that there are always steps to choose from.
        std::thread::scope(|scope| (0..units.len().min(self.tokens.limit * 2 + 4)).for_each(|_| _ = scope.spawn(work)));

        let mut results = std::mem::take(&mut *lock(&results));
        results.sort_by_key(|(at, _)| *at);
        let (mut done, mut stops) = (Vec::new(), Vec::new());
        for (at, result) in results {
            match result {
                Ok(unit) => done.push(unit),
                Err(stop) => stops.push((units[at].source.as_path(), stop)),
            }
        }
        if stops.is_empty() { Ok(done) } else { Err(self.explain(stops)) }
    }

    /// Step by step if nvcc's steps are understood, and otherwise as one call.
    fn compile_unit(&self, session: &Session<'_>, unit: &Unit, weight: u64) -> std::result::Result<(), Stop> {
        let reason = match &self.no_steps {
            Some(reason) => reason.clone(),
            None if unit.archs.is_none() => "it is host code".to_owned(),
            None => match steps::Recipe::of(session, unit)? {
                Ok(recipe) => return recipe.run(session, weight),
                Err(reason) => reason,
            },
        };
        lock(&session.trace).whole_call = Some(reason);
        whole::compile(session, unit, weight)
    }

    /// Runs `program` as one cached call, such as the device link. `stage` puts its inputs in the folder where it
    /// runs, and returns the program.
    pub(crate) fn call(
        &self,
        job: &Job<'_>,
        threads: usize,
        stage: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<Done> {
        let result = self.make(job, |session| whole::call(session, &stage(session.folder())?, job, threads));
        result.map_err(|stop| self.explain(vec![(job.subject, stop)]))
    }

    fn explain(&self, stops: Vec<(&Path, Stop)>) -> Error {
        diagnostics::explain(self.tools, self.plan.device_link.is_some(), stops)
    }

    fn tell(&self, started: Option<String>) {
        self.listener.tell(|| {
            let mut progress = lock(&self.progress);
            progress.done = progress.total.min(progress.done + usize::from(started.is_none()));
            Progress { started, ..progress.clone() }
        });
    }
}
