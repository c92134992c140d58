//! Choosing the toolkit and the architectures.

use std::collections::BTreeSet;

use cuda_build_toolkit::arch::{Arch, Archs, ListRequest, Support};
use cuda_build_toolkit::{Env, Error, ErrorKind, Result, Toolkit};

use crate::calls::local_gpus;
use crate::settings::{Settings, Source, skipped_by};
use crate::watch::Watch;

pub(super) fn find_toolkit(env: &Env, watch: &mut Watch) -> Result<Toolkit> {
    let found = crate::Toolkit::find_in(env).map(|toolkit| toolkit.0);
    match &found {
        // There is no telling what would mend a broken toolkit or setting.
        Err(error) if error.kind() != ErrorKind::ToolkitNotFound => watch.always(),
        found => watch.toolkit(env, found.as_ref().ok()),
    }
    found
}

pub(super) fn is_cross(env: &Env) -> bool {
    env.unwatched("TARGET") != env.unwatched("HOST")
}

/// The toolkit, checked against the script's requirements; `None` in a skipped build.
pub(super) fn toolkit(env: &Env, settings: &Settings, watch: &mut Watch) -> Result<Option<Toolkit>> {
    let requirements = settings.toolkit_versions.iter().cloned().collect::<Result<Vec<_>>>()?;
    if skipped_by(env).is_some() {
        return Ok(None);
    }
    let toolkit = find_toolkit(env, watch)?;
    toolkit.check_release()?;
    match requirements.iter().find(|wanted| !wanted.matches(toolkit.version())) {
        Some(wanted) => {
            Err(Error::toolchain(format!("this crate needs CUDA {wanted}, and the toolkit is {}", toolkit.version()))
                .note(format!("it is in {}, chosen by {}", toolkit.root().display(), toolkit.origin()))
                .help("set CUDA_PATH to a toolkit that fits; `cargo cuda setup --version` installs one"))
        }
        None => Ok(Some(toolkit)),
    }
}

/// Resolves the list of a build and of each of its files.
pub(super) struct Lists<'a> {
    toolkit: Option<&'a Toolkit>,
    request: ListRequest,
    min: u32,
    /// The machine is asked at most once.
    gpus: Gpus<'a>,
}

struct Gpus<'a> {
    toolkit: Option<&'a Toolkit>,
    found: std::cell::OnceCell<Vec<Arch>>,
}

impl Gpus<'_> {
    fn get(&self) -> Vec<Arch> {
        self.found
            .get_or_init(|| self.toolkit.map(|toolkit| local_gpus(Some(toolkit.nvcc()))).unwrap_or_default())
            .clone()
    }
}

impl<'a> Lists<'a> {
    pub(super) fn new(env: &Env, settings: &Settings, toolkit: Option<&'a Toolkit>) -> Result<Self> {
        let script = settings.common.archs.clone().transpose().map_err(|error| error.within("in build.rs"))?;
        let gpus = Gpus { toolkit, found: std::cell::OnceCell::new() };
        let request =
            ListRequest::choose(env, script.as_ref(), &|| if is_cross(env) { Vec::new() } else { gpus.get() })?;
        Ok(Self { toolkit, request, min: settings.common.min_arch, gpus })
    }

    pub(super) fn of_build(&self) -> Result<Archs> {
        self.resolve(&self.request, self.min)
    }

    pub(super) fn of_source(&self, source: &Source) -> Result<Archs> {
        let within = |error: Error| error.within(format!("for {}", source.path.display()));
        match source.options.archs.clone().transpose().map_err(within)? {
            Some(own) => self.resolve(&ListRequest::new(own, "build.rs"), source.options.min_arch),
            None => self.resolve(&self.request, self.min.max(source.options.min_arch)),
        }
        .map_err(within)
    }

    fn resolve(&self, request: &ListRequest, min: u32) -> Result<Archs> {
        match self.toolkit {
            Some(toolkit) => request.resolve(&toolkit.support(&|| self.gpus.get()), min),
            None => {
                // With no toolkit to ask, whatever is named is taken as supported, beside CUDA 13's major architectures.
                let archs = Vec::from_iter(BTreeSet::from_iter(
                    [75, 80, 90, 100, 110, 120].map(Arch::new).into_iter().chain(request.named()),
                ));
                request.resolve(
                    &Support { toolkit: String::new(), archs: &archs, gpus: &|| vec![Arch::new(min.max(120))] },
                    min,
                )
            }
        }
    }
}
