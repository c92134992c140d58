//! One recorded call, made again by nvcc alone.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use cuda_build::manifest::PlainCall;
use cuda_build_engine::variables;
use cuda_build_formats::programs::{Fingerprint, fingerprint};

use super::verdict::Status;
use crate::failure::{At, Result};
use crate::{files, process};

/// What a link gets in place of the build's objects at these paths.
pub type Substitutes<'a> = HashMap<&'a Path, Vec<u8>>;

/// What plain nvcc made, or the verdict on a call that gave nothing to compare with.
type Plain = std::result::Result<(Fingerprint, Vec<u8>), (Status, String)>;

pub fn run(nvcc: &Path, call: &PlainCall, substitutes: &Substitutes<'_>) -> Result<Plain> {
    // Such a failure says nothing about the build.
    let failed = |cause: String| Ok(Err((Status::Unverified, format!("plain nvcc failed: {cause}"))));
    let scratch = files::scratch()?;
    let named =
        |stem: &str, like: &Path| scratch.path().join(stem).with_extension(like.extension().unwrap_or_default());
    let mut command = Command::new(nvcc);
    command.args(&call.arguments).current_dir(&call.folder).env("PWD", &call.folder).env("TMPDIR", scratch.path());
    for name in variables::all() {
        command.env_remove(name);
    }
    // The host compiler may be ccache under another name.
    command.envs(call.variables.iter().cloned()).env("CCACHE_DISABLE", "1");
    // nvcc cannot quote every path, so the inputs of a link get plain names.
    for (number, input) in call.inputs.iter().enumerate() {
        let copy = named(&number.to_string(), input);
        let copied = match substitutes.get(&**input) {
            Some(object) => std::fs::write(&copy, object),
            None => std::fs::copy(input, &copy).map(drop),
        };
        if let Err(cause) = copied {
            return failed(format!("could not copy {}: {cause}", input.display()));
        }
        command.arg(copy);
    }
    let output = named("plain", &call.output);
    let ran = match process::output(command.arg("-o").arg(&output)) {
        Ok(ran) => ran,
        Err(failure) => return process::stop_if_interrupted().and(failed(failure.message)),
    };
    if ran.status.success() {
        let data = std::fs::read(&output).at("read", &output)?;
        let unreadable = |cause| (Status::Unverified, format!("what plain nvcc made cannot be read: {cause}"));
        return Ok(fingerprint(&data).map(|fingerprint| (fingerprint, data)).map_err(unreadable));
    }
    let text = String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat()).into_owned();
    let is_error = |line: &&str| [": error", "fatal error: ", "catastrophic error"].iter().any(|it| line.contains(it));
    let is_this_machine = text.contains("No space left on device") || text.contains("Killed");
    // The source has an error, which the build did not see.
    if let Some(line) = text.lines().find(is_error).filter(|_| call.inputs.is_empty() && !is_this_machine) {
        return Ok(Err((Status::Differs, format!("plain nvcc does not compile it: {}", line.trim()))));
    }
    let last = text.lines().map(str::trim).rfind(|line| !line.is_empty());
    failed(last.map_or_else(|| ran.status.to_string(), str::to_owned))
}
