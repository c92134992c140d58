//! From nvcc's commands to steps. Nothing here reads a file or starts a program.

use std::sync::Arc;

use cuda_build_formats::fatbin;
use cuda_build_toolkit::{Error, files};

use super::action::{Action, Order, Report, Step};
use crate::nvcc::dry_run::Command;
use crate::nvcc::tools::{self, MAKES_MODULE_ID, MODULE_ID, Row, STUB, SYNTAX_ONLY, Tool};
use crate::paths::MODULE_PATH;
use crate::run::site::Site;
use crate::scheduler::tasks::Next;

const IMAGE: &str = "--image3=";
const C_FORM: &str = "--embedded-fatbin";

/// What the planner needs to know of a call.
pub(crate) struct Goal<'a> {
    /// The folder of the intermediate files.
    pub(crate) scratch: &'a str,
    /// The file that is wanted.
    pub(crate) output: &'a str,
    /// Whether fatbins that are packed apart and joined are known to be nvcc's own.
    pub(crate) can_join: bool,
}

/// The steps that follow the preprocessors. The error is the reason to call nvcc whole.
pub(crate) fn plan(goal: &Goal<'_>, commands: &[Command]) -> Result<Vec<Step>, String> {
    let (mut steps, mut made) = (Vec::<Step>::new(), Vec::<String>::new());
    let makers = Vec::from_iter(commands.iter().filter(|command| command.has(MAKES_MODULE_ID)));
    let mut first_id = None;
    for (command, number) in commands.iter().zip(1..) {
        let first = steps.len();
        match tools::row(command) {
            None if command.is_preprocessor() => made.push(command.output().to_owned()),
            None if command.is_host_compiler() => steps.push(host_compile(goal, commands, number)?.into()),
            None => return Err(format!("nvcc's step `{}` is not understood", command.name())),
            Some(row) => match action(row, command, (number, 0))? {
                cicc if cicc.tool == Tool::Cicc && makers.iter().all(|maker| maker.name() == "cicc") => {
                    steps.extend(with_own_module_id(goal, cicc, &mut first_id))
                }
                mut cicc if cicc.tool == Tool::Cicc => {
                    cicc.set_module_id(command.value(MODULE_ID).unwrap_or_default(), false);
                    steps.push(cicc.into());
                }
                fatbinary if fatbinary.tool == Tool::Fatbinary => steps.extend(pack(goal, fatbinary)),
                other => steps.push(other.into()),
            },
        }
        for step in &steps[first..] {
            // An option without its value has taken the operand.
            if step.reads().is_empty() {
                return Err(format!("the inputs of {} are not understood", command.name()));
            }
            if let Some(file) = step.reads().into_iter().find(|file| !made.contains(file)) {
                return Err(format!("the inputs of {} are not understood: {file}", command.name()));
            }
            made.extend_from_slice(step.writes());
        }
    }
    let is_first = |maker: &Command| commands.iter().find(|command| command.has(MODULE_ID)) == Some(maker);
    match makers[..] {
        [maker] if is_first(maker) && made.iter().any(|file| file == goal.output) => Ok(steps),
        _ => Err("the order of nvcc's steps is not understood".to_owned()),
    }
}

fn action(row: &Row, command: &Command, order: Order) -> Result<Action, String> {
    let operands = row.options.others(&command.arguments);
    if let Some(option) = operands.iter().find(|word| word.starts_with('-')) {
        return Err(format!("the option `{option}` of {} is not understood", command.name()));
    }
    let files = |options: &[&str]| Vec::from_iter(options.iter().filter_map(|it| command.value(it)).map(str::to_owned));
    let mut action = Action::new(row.tool, command.clone(), order);
    (action.inputs, action.outputs) = (operands.into_iter().map(str::to_owned).collect(), files(row.outputs));
    action.unkeyed = [&action.inputs[..], &action.outputs, &files(row.leftovers)].concat();
    action.in_folder = row.names_sources;
    // A second value replaces nvcc's own, which is an absolute path and would be in the key.
    if command.arguments.iter().any(|argument| argument.starts_with(&format!("{MODULE_PATH}="))) {
        action.command.remove(MODULE_PATH);
    }
    Ok(action)
}

/// nvcc has the first cicc make the module's name while the others wait. Here each makes its own, so that all start at
/// once under keys that do not depend on the list. One whose name is not the first's runs again, which is rare.
fn with_own_module_id(goal: &Goal<'_>, mut cicc: Action, first: &mut Option<String>) -> Vec<Step> {
    let (own, mut again) = (format!("{}/pass-{}.module_id", goal.scratch, cicc.order.0), cicc.clone());
    cicc.set_module_id(&own, true);
    // With `-ptx` there is one pass and no host stub, and cicc does not write the name down.
    if !cicc.command.has(STUB) {
        cicc.outputs.pop();
    }
    let first = first.get_or_insert_with(|| own.clone());
    again.set_module_id(first, false);
    let may_differ = *first != own && !cicc.command.has(SYNTAX_ONLY);
    again.unless_equal = Some([own, first.clone()]);
    [cicc].into_iter().chain(may_differ.then_some(again)).map(Step::from).collect()
}

/// Compressing for size can take a third as long as ptxas. So where the fatbin itself is the output, each image is
/// packed by itself: in parallel, and a new architecture packs only its own.
fn pack(goal: &Goal<'_>, fatbinary: Action) -> Vec<Step> {
    let is_image = |argument: &String| argument.starts_with(IMAGE);
    let with_files = |mut action: Action| {
        let images = action.command.arguments.iter().filter(|argument| is_image(argument));
        action.inputs = images.map(|image| image.split_once(",file=").unwrap_or_default().1.to_owned()).collect();
        action.unkeyed.extend_from_slice(&action.inputs);
        // A library needs only the fatbin's C form.
        action.outputs.truncate(1);
        action
    };
    if !goal.can_join || fatbinary.command.value("--create") != Some(goal.output) {
        let mut whole = with_files(fatbinary);
        whole.outputs.extend(whole.command.value("--create").filter(|it| *it == goal.output).map(str::to_owned));
        whole.outputs.dedup();
        return vec![whole.into()];
    }
    let (mut steps, mut parts) = (Vec::<Step>::new(), Vec::new());
    for image in fatbinary.command.arguments.iter().filter(|argument| is_image(argument)) {
        let (mut action, part) = (fatbinary.clone(), format!("{}/image-{}.fatbin", goal.scratch, parts.len()));
        action.command.arguments.retain(|it| !is_image(it) && !it.starts_with("--create") && !it.starts_with(C_FORM));
        action.command.arguments.extend([format!("--create={part}"), image.clone()]);
        (action.outputs, action.unkeyed, action.order.1) = (vec![part.clone()], vec![part.clone()], parts.len());
        steps.push(with_files(action).into());
        parts.push(part);
    }
    let (inputs, outputs) = (parts.clone(), vec![goal.output.to_owned()]);
    let work = Arc::new(move |site: &Arc<Site>| {
        join(site, &parts).map(|()| Next::Done(Report::default())).map_err(Into::into)
    });
    steps.push(Step::Own { inputs, outputs, millis: 0, work });
    steps
}

fn join(site: &Site, parts: &[String]) -> Result<(), Error> {
    let mut entries = Vec::new();
    for part in parts {
        let content = files::read(part.as_ref())?;
        let own = fatbin::entries(&content).ok().filter(|own| own.len() + fatbin::HEADER_BYTES == content.len());
        let strange = || Error::toolchain("fatbinary's output is not understood").help("set CUDA_BUILD_STEPS=off");
        entries.extend_from_slice(own.ok_or_else(strange)?);
    }
    files::write(site.output().as_ref(), &fatbin::of_entries(&entries))
}

/// Its source is cudafe++'s output, which includes the stub, and the stub the fatbin's C form.
fn host_compile(goal: &Goal<'_>, commands: &[Command], number: usize) -> Result<Action, String> {
    let command = &commands[number - 1];
    let value = |program: &str, option: &str| {
        let value = commands.iter().find(|command| command.name() == program).and_then(|it| it.value(option));
        value.ok_or_else(|| format!("nvcc's step `{}` is not understood", command.name()))
    };
    let stub = format!("{}/{}", goal.scratch, value("cudafe++", STUB)?);
    let mut action = Action::new(Tool::HostCompiler, command.clone(), (number, 0));
    action.inputs = vec![command.source().to_owned(), stub, value("fatbinary", C_FORM)?.to_owned()];
    (action.outputs, action.in_folder, action.millis) = (vec![command.output().to_owned()], true, 300);
    action.command.arguments.push(format!("-fdebug-prefix-map={}=.", goal.scratch));
    Ok(action)
}
