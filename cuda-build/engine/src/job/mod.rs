//! One request as steps of the graph.
//!
//! ```text
//! Begin ─ Preprocess… ─ Plan ┬ Cudafe ─ Cicc… ─ Assemble… ─ Ptxas… ─ Pack… ─ Join or HostCompile ┬ Finish
//!                            └ WholeCall ────────────────────────────────────────────────────────┘
//! ```

mod account;
mod complete;
mod device;
mod history;
mod moved;
mod naming;
mod pack;
mod plan;
mod reuse;
mod run;
mod split;
mod whole;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files::WorkDir;
use cuda_build_toolkit::sync::lock;
use history::History;
use split::{Split, SplitStep};

use crate::event::{Done, Event, Message, Observer, Stop};
use crate::graph::{Cost, Graph};
use crate::inputs::included::Included;
use crate::inputs::snapshot::Snapshot;
use crate::inputs::{Dependencies, Inputs};
use crate::nvcc::dry_run::DryRun;
use crate::nvcc::steps::Steps;
use crate::process::Children;
use crate::record::invocation::Invocation;
use crate::request::Request;
use crate::scheduler::{Allowance, Ended};
use crate::store::Store;

type Result<T> = std::result::Result<T, Stop>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Action {
    pub(crate) request: usize,
    pub(crate) step: Step,
}

/// A `command` is an index into the dry run, and a `pass` into [`Steps::passes`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// Reuses an output, or else asks nvcc for its commands.
    Begin,
    /// Preprocesses the source of a command of the host compiler, and accounts for what that read.
    Preprocess {
        command: usize,
    },
    /// Chooses between steps and a whole call.
    Plan,
    Cudafe,
    /// With `agrees`, it takes the module name that another step made.
    Cicc {
        pass: usize,
        agrees: bool,
    },
    /// Adds the ptxas steps of a pass, now that the size of its PTX is known.
    Assemble {
        pass: usize,
    },
    Ptxas {
        pass: usize,
        command: usize,
    },
    /// A step of a pass whose kernels are compiled in groups.
    Split {
        pass: usize,
        step: SplitStep,
    },
    /// fatbinary, for one image or for all.
    Pack {
        image: Option<usize>,
    },
    /// Makes one fatbin of the images that were packed apart.
    Join,
    HostCompile,
    WholeCall,
    /// Checks the output and its inputs, puts it in place, and stores it.
    Finish,
}

/// What the jobs of a batch share.
pub(crate) struct Context {
    pub(crate) store: Arc<Store>,
    pub(crate) children: Arc<Children>,
    pub(crate) observer: Observer,
    pub(crate) wrapper_failed: AtomicBool,
}

pub(crate) struct Job {
    index: usize,
    pub(crate) request: Request,
    context: Arc<Context>,
    pub(crate) snapshot: Arc<Mutex<Snapshot>>,
    setup: OnceLock<Setup>,
    state: Mutex<State>,
}

/// What [`Step::Begin`] settles for a request that has to be made.
struct Setup {
    invocation: Invocation,
    /// The files that the engine adds to the arguments.
    given: Inputs,
    /// The absolute path of the folder for intermediate files. It needs no quoting.
    scratch: String,
    /// Empty if nvcc's commands could not be had.
    dry_run: DryRun,
    /// The error is the reason to call nvcc whole.
    steps: std::result::Result<Steps, String>,
    /// Whether the output names files as [`Request::naming`] says, and so does not depend on where the folder is.
    is_portable: bool,
}

/// The output of one preprocessor.
#[derive(Clone, Copy)]
struct Text {
    digest: Digest,
    /// See [`PassText::own`](crate::PassText::own).
    own: Digest,
    /// An estimate of cicc's time on it.
    millis: u64,
}

#[derive(Default)]
struct State {
    work: Option<WorkDir>,
    deps: Dependencies,
    /// The part of the account that the host compiler's step depends on.
    host_account: Dependencies,
    /// Whether programs run in the request's folder. If they can, they run in the scratch folder with relative
    /// names, so that no output depends on where either is.
    in_folder: bool,
    /// When nvcc was called whole, if it was.
    called_at: Option<std::time::SystemTime>,
    /// These three are by command.
    texts: Vec<Option<Text>>,
    messages: Vec<Vec<Message>>,
    included: Vec<Included>,
    /// By pass.
    splits: Vec<Split>,
    history: History,
    result: Option<Result<Done>>,
}

impl State {
    fn stop(&mut self, stop: Stop) {
        match (&mut self.result, stop) {
            (Some(Err(Stop::Failed(failures))), Stop::Failed(more)) => failures.extend(more),
            (Some(Err(Stop::Error(_))), _) | (Some(_), Stop::Cancelled) => {}
            (result, stop) => *result = Some(Err(stop)),
        }
    }
}

impl Job {
    pub(crate) fn new(index: usize, request: Request, context: Arc<Context>, snapshot: Arc<Mutex<Snapshot>>) -> Self {
        Self { index, request, context, snapshot, setup: OnceLock::new(), state: Mutex::default() }
    }

    /// Adds the first step, which has the index of the request.
    pub(crate) fn add_to(&self, graph: &mut Graph<Action>) {
        let source = self.request.call.source().and_then(|source| self.request.folder.join(source).metadata().ok());
        let after: Vec<usize> = self.request.after.iter().copied().filter(|&earlier| earlier < self.index).collect();
        let history = History::read(&self.context.store, &self.request);
        self.add(
            graph,
            Step::Begin,
            Cost::short(history.chain_millis(source.map_or(0, |data| data.len() / 5))),
            &after,
        );
        self.state().history = history;
    }

    fn add(&self, graph: &mut Graph<Action>, step: Step, cost: Cost, after: &[usize]) -> usize {
        graph.add(Action { request: self.index, step }, cost, after)
    }

    pub(crate) fn run(&self, step: Step, allowance: &mut dyn Allowance) -> Ended<Action> {
        let mut more = Graph::new();
        let result = match (step, self.setup.get()) {
            (Step::Begin, _) | (_, None) => self.begin(&mut more),
            (step, Some(setup)) => Task { job: self, request: &self.request, setup }.run(step, &mut more, allowance),
        };
        match result {
            Ok(()) => Ended::Done(more),
            Err(Stop::Failed(failures)) if failures[0].is_for_memory() && !allowance.is_last_try() => {
                let name = self.request.call.source().unwrap_or(&self.request.output).file_name().unwrap_or_default();
                let (tool, name) = (failures[0].message.tool, name.to_string_lossy());
                self.tell(Event::Notice(format!(
                    "{tool} was killed or ran out of memory on {name}, and ran again alone"
                )));
                Ended::OutOfMemory
            }
            Err(stop) => {
                self.state().stop(stop);
                Ended::Failed
            }
        }
    }

    /// Removes the intermediate files, and gives the result.
    pub(crate) fn close(&self) -> Result<Done> {
        let mut state = self.state();
        state.work = None;
        let mut result = state.result.take().unwrap_or(Err(Stop::Cancelled));
        match &mut result {
            Ok(done) => done.messages.iter_mut().for_each(|message| self.request.name_as_given(message)),
            Err(Stop::Failed(failures)) => {
                failures.iter_mut().for_each(|it| self.request.name_as_given(&mut it.message))
            }
            Err(_) => {}
        }
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn tell(&self, event: Event) {
        (self.context.observer)(self.index, event);
    }
}

/// A job whose output has to be made.
#[derive(Clone, Copy)]
struct Task<'a> {
    job: &'a Job,
    request: &'a Request,
    setup: &'a Setup,
}

impl Task<'_> {
    fn run(self, step: Step, more: &mut Graph<Action>, allowance: &mut dyn Allowance) -> Result<()> {
        match (step, &self.setup.steps) {
            (Step::Preprocess { command }, _) => self.preprocess(command),
            (Step::Plan, _) => {
                self.plan(more);
                Ok(())
            }
            (Step::Finish, _) => self.finish(),
            (Step::Begin | Step::WholeCall, _) | (_, Err(_)) => self.whole_call(allowance),
            (Step::Cudafe, Ok(steps)) => self.cudafe(steps),
            (Step::Cicc { pass, agrees }, Ok(steps)) => self.cicc(steps, pass, agrees),
            (Step::Assemble { pass }, Ok(steps)) => self.plan_ptxas(steps, pass, more),
            (Step::Ptxas { pass, command }, Ok(steps)) => self.ptxas(&steps.passes[pass], command, allowance),
            (Step::Split { pass, step }, Ok(steps)) => self.split_step(steps, pass, step, more),
            (Step::Pack { image }, Ok(steps)) => self.pack(steps, image),
            (Step::Join, Ok(steps)) => self.join(steps),
            (Step::HostCompile, Ok(steps)) => self.host_compile(steps),
        }
    }

    /// The path of a file in the scratch folder.
    fn in_scratch(self, name: &str) -> String {
        format!("{}/{name}", self.setup.scratch)
    }

    /// Whether the differential tests hold joined fatbins, and machine code from several threads, equal to nvcc's.
    fn is_tested_release(self) -> bool {
        let version = self.request.toolkit.version();
        matches!((version.major, version.minor), (12, 9) | (13, 0 | 2 | 5))
    }

    /// Where the programs write the output.
    fn made_output(self) -> PathBuf {
        self.in_scratch(&output_name(self.request)).into()
    }
}

fn output_name(request: &Request) -> String {
    let extension = request.output.extension().and_then(|extension| extension.to_str());
    format!("output.{}", extension.filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric())).unwrap_or("o"))
}
