//! The steps of a plan. A step waits for the last earlier one that writes a file which it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::Digest;

use crate::event::{Message, Result};
use crate::inputs::Dependencies;
use crate::nvcc::dry_run::Command;
use crate::nvcc::tools::{MAKES_MODULE_ID, MODULE_ID, Tool};
use crate::run::site::Site;
use crate::scheduler::tasks::Next;
use crate::store::Kind;

/// One run of a program. Its key follows from this value and the content of its inputs.
#[derive(Clone)]
pub(crate) struct Action {
    pub(crate) tool: Tool,
    pub(crate) arch: Option<Arch>,
    pub(crate) command: Command,
    /// The files that it reads in the scratch folder, the main one first.
    pub(crate) inputs: Vec<String>,
    /// What else it reads, besides its own program.
    pub(crate) deps: Dependencies,
    /// The files that it writes, and that are stored.
    pub(crate) outputs: Vec<String>,
    /// The files whose names do not show in the outputs, and so stay out of the key.
    pub(crate) unkeyed: Vec<String>,
    /// Whether it runs in the request's folder, and not in the scratch folder.
    pub(crate) in_folder: bool,
    /// It is left out if these two files have the same content.
    pub(crate) unless_equal: Option<[String; 2]>,
    pub(crate) shortcut: Option<Arc<dyn Shortcut>>,
    /// The place of its messages among the others.
    pub(crate) order: Order,
    /// A guess at its time.
    pub(crate) millis: u64,
}

/// A command of the dry run, counted from 1, and a part of its work.
pub(crate) type Order = (usize, usize);

#[derive(Clone)]
pub(crate) enum Step {
    Run(Box<Action>),
    /// Work of the engine's own, which may run further actions.
    Own {
        inputs: Vec<String>,
        outputs: Vec<String>,
        millis: u64,
        work: Arc<OwnWork>,
    },
}

pub(crate) type OwnWork = dyn Fn(&Arc<Site>) -> Result<Next<Report>> + Send + Sync;

/// What a step hands on besides its files.
#[derive(Clone, Default)]
pub(crate) struct Report {
    pub(crate) messages: BTreeMap<Order, Message>,
    pub(crate) deps: Dependencies,
    /// When nvcc was called whole, if it was.
    pub(crate) called_at: Option<SystemTime>,
    /// The stored results that serve another machine where the whole output does not.
    pub(crate) entries: Vec<(Kind, Digest)>,
    /// Why the output holds only for this machine's paths, if a preprocessed text shows that.
    pub(crate) not_portable: Option<String>,
}

/// A way to use the stored result of an action whose main input was a little different.
pub(crate) trait Shortcut: Send + Sync {
    /// `None` if all of the input has to be in the key.
    fn keyed(&self, site: &Site, action: &Action, input: &[u8]) -> Option<Keyed>;
    /// Turns the result for the `old` rest into that for the `new` one, which may be the same, and returns whether it could.
    fn adapt(&self, site: &Site, action: &Action, old: &[u8], new: &[u8], result: &mut Stored) -> Result<bool>;
}

/// What stands for an action in its key.
pub(crate) struct Keyed {
    pub(crate) command: Command,
    pub(crate) input: Digest,
    /// What those leave out. It is stored with the result.
    pub(crate) rest: Vec<u8>,
}

/// An action's result, with the content of each of its outputs.
pub(crate) struct Stored {
    pub(crate) message: Message,
    pub(crate) files: Vec<Vec<u8>>,
}

impl Action {
    /// One that names no file yet.
    pub(crate) fn new(tool: Tool, command: Command, order: Order) -> Self {
        Self {
            tool,
            arch: command.value("-arch").and_then(|arch| arch.parse().ok()),
            command,
            inputs: Vec::new(),
            deps: Dependencies::default(),
            outputs: Vec::new(),
            unkeyed: Vec::new(),
            in_folder: false,
            unless_equal: None,
            shortcut: None,
            order,
            millis: 0,
        }
    }

    /// Has it read or write the file `new` in place of `old`.
    pub(crate) fn rename(&mut self, old: &str, new: &str) {
        let lists = [&mut self.command.arguments, &mut self.inputs, &mut self.outputs, &mut self.unkeyed];
        lists.into_iter().flatten().filter(|name| *name == old).for_each(|name| new.clone_into(name));
    }

    /// Has cicc take the module's name from `file`, or else make one there.
    pub(crate) fn set_module_id(&mut self, file: &str, makes_it: bool) {
        let old = self.command.value(MODULE_ID).unwrap_or_default().to_owned();
        [&mut self.inputs, &mut self.outputs].into_iter().for_each(|files| files.retain(|name| *name != old));
        self.command.arguments.retain(|argument| argument != MAKES_MODULE_ID);
        self.command.arguments.extend(makes_it.then(|| MAKES_MODULE_ID.to_owned()));
        self.command.set(MODULE_ID, file.to_owned());
        self.unkeyed.push(file.to_owned());
        if makes_it { &mut self.outputs } else { &mut self.inputs }.push(file.to_owned());
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self::Run(action.into())
    }
}

impl Step {
    pub(crate) fn action(&mut self) -> Option<&mut Action> {
        if let Self::Run(action) = self { Some(action) } else { None }
    }

    pub(crate) fn reads(&self) -> Vec<&String> {
        match self {
            Self::Run(action) => action.inputs.iter().chain(action.unless_equal.iter().flatten()).collect(),
            Self::Own { inputs, .. } => inputs.iter().collect(),
        }
    }

    pub(crate) fn writes(&self) -> &[String] {
        match self {
            Self::Run(action) => &action.outputs,
            Self::Own { outputs, .. } => outputs,
        }
    }

    /// The indices of those of the `earlier` steps that it waits for.
    pub(crate) fn after(&self, earlier: &[Self]) -> BTreeSet<usize> {
        self.reads().into_iter().filter_map(|file| earlier.iter().rposition(|it| it.writes().contains(file))).collect()
    }
}

/// Every file that one of `steps` reads.
pub(crate) fn read_by(steps: &[Step]) -> BTreeSet<String> {
    steps.iter().flat_map(Step::reads).cloned().collect()
}

impl Report {
    pub(crate) fn of(order: Order, message: Message, deps: Dependencies) -> Self {
        Self { messages: [(order, message)].into(), deps, ..Self::default() }
    }

    /// Work that was done again replaces the messages of the first time.
    pub(crate) fn merge(&mut self, later: &Self) {
        self.messages.extend(later.messages.clone());
        self.deps.merge(&later.deps);
        self.entries.extend_from_slice(&later.entries);
        self.not_portable = self.not_portable.take().or_else(|| later.not_portable.clone());
        self.called_at = self.called_at.or(later.called_at);
    }
}
