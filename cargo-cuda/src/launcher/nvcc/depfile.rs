//! Writing the Make rule that nvcc's `-MD` would.

use std::path::PathBuf;

use cuda_build_engine::{Included, Request};
use cuda_build_formats::options::Role;

use super::call::{Call, Phase};

pub struct Depfile {
    pub path: PathBuf,
    target: String,
    has_system_headers: bool,
    has_phony_targets: bool,
}

impl Depfile {
    /// The error is for a call whose file or target nvcc would name by rules of its own.
    pub fn of(call: &Call) -> Result<Option<Self>, String> {
        if call.with_role(Role::Depfile).next().is_none() {
            return Ok(None);
        }
        let all = call.has("--generate-dependencies-with-compile");
        let own = call.has("--generate-nonsystem-dependencies-with-compile");
        let object = call.value("--output-file").filter(|_| call.phase() == Some(Phase::Object));
        let is_plain = all != own && !call.has("--output-directory");
        match (call.value("--dependency-output"), call.value("--dependency-target-name").or(object)) {
            (Some(path), Some(target)) if is_plain && !target.contains(' ') => Ok(Some(Self {
                path: path.into(),
                target: target.to_owned(),
                has_system_headers: all,
                has_phony_targets: call.has("--generate-dependency-targets"),
            })),
            _ => Err("its dependency file is not named in full".to_owned()),
        }
    }

    pub fn text(&self, source: &str, included: &Included, request: &Request) -> String {
        // nvcc escapes spaces, and neither `#` nor `$`.
        let escape = |path: &str| path.replace(' ', "\\ ");
        let headers = included.paths(self.has_system_headers).into_iter().map(|path| request.path_as_given(path));
        let headers: Vec<String> = headers.filter(|path| path != source).map(|path| escape(&path)).collect();
        let mut text = format!("{} : {}", self.target, escape(source));
        text.extend(headers.iter().map(|header| format!(" \\\n    {header}")));
        text.push('\n');
        text.extend(headers.iter().filter(|_| self.has_phony_targets).map(|header| format!("\n{header}:\n")));
        text
    }
}
