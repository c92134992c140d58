//! Pure functions, from the tools' records to what they mean.

pub mod checkup;
pub mod coverage;
pub mod driver_need;
pub mod figures;
pub mod findings;
pub mod instruction_mix;
pub mod inventory;
pub mod near;
pub mod occupancy;
pub mod profile;
pub mod pruning;
pub mod regressions;
