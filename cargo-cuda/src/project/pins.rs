//! The toolkit, parts and architectures that a project pins in Cargo.toml.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Once;

use cargo_metadata::Metadata;
use clap::ValueEnum;
use cuda_build::lock::Lock;
use cuda_build::pins::{archs_are_outranked, as_locked, installed, is_of, toolkit_override};
use cuda_build::{ArchList, Toolkit};
use cuda_build_toolkit::Env;
use serde_json::Value;

use super::parts::{Part, Release, with_parts};
use super::table::{checked_table, text, words};
use crate::failure::{Failure, Result};
use crate::ui;
use crate::ui::suggestions::near_names;

const KEYS: [&str; 4] = ["toolkit", "with", "archs", "matrix"];

/// A variable's name and value.
pub type Variable = (&'static str, OsString);

#[derive(Clone, Debug, Default)]
pub struct Pins {
    pub toolkit: Option<Release>,
    /// Whether only its major number was given.
    pub takes_any_minor: bool,
    pub with: Vec<Part>,
    /// A valid list, as it was written.
    pub archs: Option<String>,
    /// Why the workspace's pins, if it has any, are not known.
    pub unread: Option<Failure>,
    pub(super) manifest: PathBuf,
    /// The workspace's.
    pub lock: Lock,
}

impl Pins {
    /// The workspace's pins, or those of its only package.
    pub(super) fn of(metadata: &Metadata) -> Result<Self> {
        let read = |table: &Value, heading: &str, manifest: PathBuf| {
            let place = format!("in [{heading}.metadata.cuda] of {}", manifest.display());
            let pins = table.get("cuda").map_or_else(|| Ok(Self::default()), Self::of_table);
            pins.map(|pins| Self { manifest, ..pins }).map_err(|failure| failure.note(place))
        };
        let mut pins =
            read(&metadata.workspace_metadata, "workspace", metadata.workspace_root.join("Cargo.toml").into())?;
        for package in &metadata.packages {
            match read(&package.metadata, "package", package.manifest_path.clone().into())? {
                own if own.is_empty() => {}
                own if pins.is_empty() && metadata.packages.len() == 1 => pins = own,
                own => ui::warning(format_args!(
                    "the pins in {} are not used: a workspace has one set, in [workspace.metadata.cuda]",
                    own.manifest.display()
                )),
            }
        }
        Ok(pins)
    }

    /// With `cuda.lock` as it is now, since `--setup` may write that in the middle of a verb.
    pub(super) fn with_lock(mut self) -> Result<Self> {
        if self.toolkit.is_some() {
            self.lock = Lock::beside(&self.manifest)?;
        }
        Ok(self)
    }

    fn of_table(table: &Value) -> Result<Self> {
        let table = checked_table(table, &KEYS)?;
        let release = |text: String| {
            let wrong = Failure::bad_input(format!("`toolkit = {text:?}` is not a release"));
            text.trim().parse().map_err(|help: String| wrong.help(help))
        };
        // As a number, 13.10 would be read as 13.1.
        let toolkit = text(table, "toolkit").map_err(|failure| failure.help("write it as `toolkit = \"13.2\"`"))?;
        let with = words(table, "with")?;
        let archs = Some(words(table, "archs")?.join(",")).filter(|list| !list.trim().is_empty());
        archs.as_deref().map(str::parse::<ArchList>).transpose()?;
        Ok(Self {
            takes_any_minor: toolkit.as_ref().is_some_and(|text| !text.contains('.')),
            toolkit: toolkit.map(release).transpose()?,
            with: with.iter().flat_map(|list| list.split(',')).map(|name| part(name.trim())).collect::<Result<_>>()?,
            archs,
            ..Self::default()
        })
    }

    fn is_empty(&self) -> bool {
        self.toolkit.is_none() && self.with.is_empty() && self.archs.is_none()
    }

    /// The release and the parts to install, unless builds find all that is pinned.
    pub fn to_install(&self, env: &Env) -> Option<(Option<Release>, Vec<Part>)> {
        if toolkit_override(env).is_none() {
            let is_installed = self.installed(env).iter().any(|toolkit| self.is_complete(toolkit, env));
            return (!is_installed).then(|| (self.toolkit, self.with.clone()));
        }
        // The toolkit that a variable names stays in use, and only add-ons can be given to it.
        let named = Toolkit::find_in(env).ok()?;
        let add_ons: Vec<Part> = self.missing_from(&named, env).filter(|part| part.is_add_on()).collect();
        (!add_ons.is_empty()).then(|| (Some(Release::of(&named).max(Release::OLDEST)), add_ons))
    }

    /// The pinned parts that a build with `toolkit` does not find.
    pub fn missing_from(&self, toolkit: &Toolkit, env: &Env) -> impl Iterator<Item = Part> {
        self.with.iter().copied().filter(|part| !part.is_in(toolkit, env))
    }

    /// The variable that leads build scripts to the pinned toolkit, if they need one and `env` does not outrank it.
    pub fn toolkit_variable(&self, env: &Env) -> Result<Option<Variable>> {
        static PRINTED: Once = Once::new();
        if let (Some(pinned), Some(variable)) = (self.release(), toolkit_override(env))
            && let Some(named) = Toolkit::find_in(env).ok().filter(|named| !is_of(named, &pinned))
        {
            PRINTED.call_once(|| {
                ui::warning(format_args!("{variable} chooses {named}, and outranks the pinned {pinned}"))
            });
        }
        Ok(self.root(env)?.map(|root| self.announced("CUDA_PATH", root.into(), &PRINTED)))
    }

    /// The variable for the pinned architectures, unless `env` outranks them.
    pub fn archs_variable(&self, env: &Env) -> Option<Variable> {
        static PRINTED: Once = Once::new();
        let list = self.archs.as_ref().filter(|_| !archs_are_outranked(env))?;
        Some(self.announced("CUDA_ARCHS", list.into(), &PRINTED))
    }

    /// Later messages name the variable, which the user never set.
    fn announced(&self, name: &'static str, value: OsString, printed: &Once) -> Variable {
        let text = format!("{name}={}, by {}", value.display(), self.manifest.display());
        printed.call_once(|| ui::status("Pinned", ui::plain(&text)));
        (name, value)
    }

    /// The root of the pinned toolkit, unless a build script would find that one by itself.
    fn root(&self, env: &Env) -> Result<Option<PathBuf>> {
        if toolkit_override(env).is_some() || (self.toolkit.is_none() && self.with.is_empty()) {
            return Ok(None);
        }
        let installed = self.installed(env);
        // A part that is missing is an error only where it is used.
        match (installed.iter().find(|toolkit| self.is_complete(toolkit, env)).or(installed.first()), self.release()) {
            (Some(toolkit), _) => Ok(toolkit.is_explicit().then(|| toolkit.root().to_owned())),
            (None, None) => Ok(None),
            (None, Some(release)) => Err(Failure::unavailable(format!(
                "the pinned CUDA {release}{} is not installed{}",
                with_parts(&self.with),
                as_locked(&self.lock, &release)
            ))
            .note(format!("it is pinned in {}", self.manifest.display()))
            .help("run `cargo cuda setup`, or set CUDA_PATH to use another toolkit")),
        }
    }

    /// Whether cuda-build, which knows nothing of parts, comes to the toolkit in `root` too.
    pub fn is_found_by_scripts(&self, root: &Path, env: &Env) -> bool {
        self.toolkit.is_some() && self.installed(env).first().is_some_and(|toolkit| toolkit.root() == root)
    }

    /// As it was written.
    pub fn release(&self) -> Option<String> {
        self.toolkit.map(|release| if self.takes_any_minor { release.0.to_string() } else { release.to_string() })
    }

    /// The toolkits that fit the pin.
    pub fn installed(&self, env: &Env) -> Vec<Toolkit> {
        installed(env, self.release().as_deref(), &self.lock)
    }

    pub fn lock_path(&self) -> PathBuf {
        self.manifest.with_file_name(cuda_build::lock::FILE)
    }

    fn is_complete(&self, toolkit: &Toolkit, env: &Env) -> bool {
        self.missing_from(toolkit, env).next().is_none()
    }
}

fn part(name: &str) -> Result<Part> {
    // `link` spells the static libraries with an underscore.
    Part::from_str(&name.replace('_', "-"), true).map_err(|_| {
        let known: Vec<String> = Part::value_variants().iter().map(Part::to_string).collect();
        Failure::bad_input(format!("`with` names the unknown part `{}`", ui::plain(name)))
            .note(format!("the parts are: {}", known.join(", ")))
            .help(format!("did you mean `{}`?", near_names(name, known)[0]))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_are_written_as_text_or_as_arrays() {
        for table in [
            json!({ "toolkit": "13.2", "with": ["cuBLAS", "cufft_static"], "archs": [80, "90a"] }),
            json!({ "toolkit": "13.2", "with": "cublas, cufft-static", "archs": "80,90a", "matrix": [] }),
        ] {
            let pins = Pins::of_table(&table).unwrap();
            assert_eq!((pins.toolkit, pins.archs.as_deref()), (Some(Release(13, 2)), Some("80,90a")));
            assert_eq!(pins.with, [Part::Cublas, Part::CufftStatic]);
        }
    }

    #[test]
    fn a_mistake_says_how_to_correct_it() {
        for (table, expected) in [
            (json!({ "tookit": "13.2" }), "did you mean `toolkit`?"),
            (json!({ "arch": "90" }), "did you mean `archs`?"),
            (json!({ "with": ["cutlas"] }), "did you mean `cutlass`?"),
            (json!({ "toolkit": 13.2 }), "`toolkit = \"13.2\"`"),
            (json!({ "toolkit": "newest" }), "such as 13.2"),
            (json!({ "archs": "9x" }), "not a GPU architecture"),
            (json!("13.2"), "is not a table"),
        ] {
            let failure = Pins::of_table(&table).unwrap_err();
            assert!(format!("{} {}", failure.message, failure.helps.concat()).contains(expected), "{failure:?}");
        }
    }
}
