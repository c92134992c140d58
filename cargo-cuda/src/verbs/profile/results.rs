//! What recording or importing hands on to be shown.

use super::analysis::Profile;
use crate::failure::Failure;

/// What was learnt, and what went wrong on the way. A run that fails may still have much to show.
#[derive(Default)]
pub(super) struct Results {
    pub profiles: Vec<Profile>,
    pub failures: Vec<Failure>,
    /// Whether a program ended early, so that its times cannot be compared with a whole run's.
    pub cut_short: bool,
}
