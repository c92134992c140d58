//! Steps as functions, whose results pass along the graph's edges.

use std::sync::{Arc, OnceLock};

use super::Allowance;
use crate::event::{Result, Stop};
use crate::graph::{Cost, Graph};

/// It gives the further work that it has found. It may be called twice, if it runs out of memory.
pub(crate) struct Work(pub(crate) Box<Function>);
type Function = dyn Fn(&mut dyn Allowance) -> Result<Tasks> + Send + Sync;
pub(crate) type Tasks = Graph<Work>;

/// How a task ends.
pub(crate) enum Next<T> {
    Done(T),
    /// With further tasks, one of which gives its result.
    Then(Tasks, Edge<T>),
}

/// The result of a task, for those that wait for it.
pub(crate) struct Edge<T> {
    /// The task's, in its graph.
    pub(crate) index: usize,
    value: Arc<OnceLock<Value<T>>>,
}

enum Value<T> {
    Own(T),
    Of(Edge<T>),
}

impl<T> Edge<T> {
    pub(crate) fn get(&self) -> Result<&T> {
        match self.value.get().ok_or(Stop::Cancelled)? {
            Value::Own(value) => Ok(value),
            Value::Of(edge) => edge.get(),
        }
    }
}

impl Tasks {
    pub(crate) fn add<T: Send + Sync + 'static>(
        &mut self,
        cost: Cost,
        after: &[usize],
        work: impl Fn(&mut dyn Allowance) -> Result<Next<T>> + Send + Sync + 'static,
    ) -> Edge<T> {
        let value = Arc::new(OnceLock::new());
        let place = Arc::clone(&value);
        let task = move |allowance: &mut dyn Allowance| {
            let (value, more) = match work(allowance)? {
                Next::Done(value) => (Value::Own(value), Tasks::new()),
                Next::Then(more, edge) => (Value::Of(edge), more),
            };
            place.get_or_init(|| value);
            Ok(more)
        };
        Edge { index: self.push(Work(Box::new(task)), cost, after), value }
    }

    /// These tasks, and when all are done, `work`. It is short, and `millis` is the time of the chain that it adds.
    pub(crate) fn finally<T: Send + Sync + 'static>(
        mut self,
        millis: u64,
        work: impl Fn() -> Result<Next<T>> + Send + Sync + 'static,
    ) -> Next<T> {
        let last = self.add(Cost::short(millis), &Vec::from_iter(0..self.steps.len()), move |_| work());
        Next::Then(self, last)
    }
}

impl<T: Send + Sync + 'static> Next<T> {
    /// Goes on with the result, when it is there.
    pub(crate) fn and_then<U: Send + Sync + 'static>(
        self,
        work: impl Fn(&T) -> Result<Next<U>> + Send + Sync + 'static,
    ) -> Result<Next<U>> {
        match self {
            Self::Done(value) => work(&value),
            Self::Then(tasks, edge) => Ok(tasks.finally(0, move || work(edge.get()?))),
        }
    }
}
