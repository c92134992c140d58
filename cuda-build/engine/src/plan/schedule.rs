//! Handing a plan's steps to the scheduler.

use std::sync::Arc;

use cuda_build_toolkit::files;

use super::action::{Action, Report, Step};
use super::execute::{Address, execute};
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
            Step::Run(action) => {
                let millis = site.cost(action.tool, action.arch, action.millis).millis;
                let cost = Cost::short(if action.unless_equal.is_some() { 0 } else { millis });
                tasks.add(cost, &after, move |_| size_up(&site, (*action).clone()))
            }
        });
    }
    gather(tasks, earlier, reports)
}

/// Whether an action is needed, how long it takes and where its result may be are known only from its inputs.
fn size_up(site: &Arc<Site>, mut action: Action) -> Result<Next<Report>> {
    match &action.unless_equal {
        Some([one, other]) if files::read(one.as_ref())? == files::read(other.as_ref())? => {
            return Ok(Next::Done(Report::default()));
        }
        None if action.tool == Tool::Ptxas => {
            action.millis = std::fs::metadata(&action.inputs[0]).map_or(0, |data| data.len()) / PTX_BYTES_PER_MILLI;
        }
        _ => {}
    }
    let (site, address, mut tasks) = (Arc::clone(site), Address::of(site, &action)?, Tasks::new());
    let fetched = address.transfer(&site).map(|fetch| {
        tasks.add(Cost::transfer(0), &[], move |_| {
            fetch();
            Ok(Next::Done(()))
        })
    });
    let (cost, after) = (site.cost(action.tool, action.arch, action.millis), fetched.map(|edge| edge.index));
    let report = tasks.add(cost, after.as_slice(), move |_| execute(&site, &action, &address).map(Next::Done));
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
