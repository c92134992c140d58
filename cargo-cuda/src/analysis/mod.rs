//! Pure functions, from the tools' records to what they mean.

pub mod checkup;
pub mod findings;
pub mod profile;
