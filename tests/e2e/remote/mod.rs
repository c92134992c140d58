//! The remote cache.

mod stores;
mod travel;

use cuda_tests::{Script, cargo_cuda_path};

type Variables = Vec<(&'static str, String)>;

/// `store`'s variables, for a script that is run without a verb.
fn with_mode(store: &[(&'static str, String)], mode: &str) -> Variables {
    let program = cargo_cuda_path().display().to_string();
    [store, &[("CUDA_BUILD_REMOTE_MODE", mode.to_owned()), ("CARGO_CUDA_PROGRAM", program)]].concat()
}

fn forget_all(script: &Script) -> &Script {
    let _ = std::fs::remove_dir_all(&script.cache);
    script.clean()
}
