//! Where a script keeps the records of its calls, and what they say of the script.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cuda_build_engine::{SavedInputs, Script};
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Result, files, gpu};

static STARTED: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);
/// What the script has learnt of this machine's GPUs. Any later call may have been chosen by it.
static GPUS: Mutex<Option<SavedInputs>> = Mutex::new(None);

/// Every record of the script with this `OUT_DIR` is below this folder, the launcher's too.
pub fn folder(out_dir: &Path) -> PathBuf {
    out_dir.join("cuda-build")
}

/// Where the processes of the script with this `OUT_DIR` share its jobs and its memory.
pub fn jobs_folder(out_dir: &Path) -> PathBuf {
    folder(out_dir).join("jobs")
}

/// When the script's last run began to build. A [`Build`](crate::Build)'s record with another time is left over.
pub fn last_run(out_dir: &Path) -> Option<SystemTime> {
    let nanos = std::fs::read_to_string(folder(out_dir).join("started")).ok()?.parse().ok()?;
    Some(UNIX_EPOCH + Duration::from_nanos(nanos))
}

/// Whether the script has run for more than one checkout, so that Cargo may have compiled it from either.
pub fn has_changed_checkout(out_dir: &Path) -> bool {
    files::children(&folder(out_dir).join("checkouts")).len() > 1
}

pub(crate) fn begin_run(package: &Path, out_dir: &Path) -> Result<()> {
    let checkout = Key::lasting("checkout").path(package).finish().short();
    files::write(&folder(out_dir).join("checkouts").join(checkout), b"")?;
    let nanos = STARTED.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    files::write(&folder(out_dir).join("started"), nanos.to_string().as_bytes())
}

pub(crate) fn script(package: &Path, out_dir: &Path) -> Script {
    let inputs = lock(&GPUS).clone().unwrap_or_default();
    Script { package: package.to_owned(), out_dir: out_dir.to_owned(), started: *STARTED, inputs }
}

pub(crate) fn local_gpus(nvcc: Option<&Path>) -> Vec<Arch> {
    let gpus = gpu::local_gpus(nvcc);
    *lock(&GPUS) = nvcc.map(|nvcc| SavedInputs::of_gpus(nvcc, &gpus));
    gpus
}
