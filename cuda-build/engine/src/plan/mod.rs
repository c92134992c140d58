//! What is to be done for a call, as values, and doing it.

pub(crate) mod action;
pub(crate) mod execute;
mod planner;
pub(crate) mod schedule;
#[cfg(test)]
mod tests;

pub(crate) use planner::{Goal, plan};
