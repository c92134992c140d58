//! Handing a plan's steps to the scheduler.

use std::sync::Arc;

use cuda_build_toolkit::files;

use super::action::{Action, Report, Step};
use super::execute::execute;
use crate::event::Result;
use crate::graph::Cost;
use crate::nvcc::tools::Tool;
use crate::run::site::Site;
use crate::scheduler::tasks::{Edge, Next, Tasks};

/// How fast ptxas goes, for a source that has no history.
pub(crate) const PTX_BYTES_PER_MILLI: u64 = 500;

/// Runs `steps`, each as soon as its inputs are there, and gives their reports after `earlier`.
pub(crate) fn schedule(site: &Arc<Site>, steps: &[Step], earlier: Report) -> Next<Report> {
    let (mut tasks, mut reports) = (Tasks::new(), Vec::new());
    for (at, step) in steps.iter().enumerate() {
        let (site, after) = (Arc::clone(site), Vec::from_iter(step.after(&steps[..at])));
        reports.push(match step.clone() {
            Step::Own { millis, work, .. } => tasks.add(Cost::short(millis), &after, move |_| work(&site)),
            // Whether it is needed, or how long it takes, is known only from its inputs.
            Step::Run(action) if action.unless_equal.is_some() || action.tool == Tool::Ptxas => {
                let millis = if action.unless_equal.is_some() {
                    0
                } else {
                    site.cost(action.tool, action.arch, action.millis).millis
                };
                tasks.add(Cost::short(millis), &after, move |_| size_up(&site, (*action).clone()))
            }
            Step::Run(action) => add(&mut tasks, site, *action, &after),
        });
    }
    gather(tasks, earlier, reports)
}

fn add(tasks: &mut Tasks, site: Arc<Site>, action: Action, after: &[usize]) -> Edge<Report> {
    tasks.add(site.cost(action.tool, action.arch, action.millis), after, move |_| {
        execute(&site, &action).map(Next::Done)
    })
}

fn size_up(site: &Arc<Site>, mut action: Action) -> Result<Next<Report>> {
    match &action.unless_equal {
        Some([one, other]) if files::read(one.as_ref())? == files::read(other.as_ref())? => {
            return Ok(Next::Done(Report::default()));
        }
        Some(_) => {}
        None => action.millis = std::fs::metadata(&action.inputs[0]).map_or(0, |data| data.len()) / PTX_BYTES_PER_MILLI,
    }
    let mut tasks = Tasks::new();
    let report = add(&mut tasks, Arc::clone(site), action, &[]);
    Ok(Next::Then(tasks, report))
}

/// Runs `tasks`, and merges their `reports` in order.
pub(crate) fn gather(tasks: Tasks, earlier: Report, reports: Vec<Edge<Report>>) -> Next<Report> {
    tasks.finally(0, move || {
        let mut all = earlier.clone();
        reports.iter().try_for_each(|report| report.get().map(|report| all.merge(report)))?;
        Ok(Next::Done(all))
    })
}
