//! The end of `compile`: from a build's objects to its archive and its link lines.

use std::path::{Path, PathBuf};

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files::WorkDir;
use cuda_build_toolkit::{Error, Result};

use super::{Pipeline, Reply};
use crate::cargo::CargoVariables;
use crate::directive::Directive;
use crate::link::device::Link;
use crate::link::instances::Instances;
use crate::link::libraries::Libraries;
use crate::link::{archive, cxx_library};
use crate::link_folder;
use crate::manifest::BuildRecord;
use crate::plan::Plan;
use crate::tools::Tools;

impl Pipeline<'_> {
    pub(super) fn library(
        &self,
        reply: &mut Reply,
        tools: &Tools,
        plan: &Plan,
        link: Option<&Link<'_>>,
        bindings: &str,
        record: &mut BuildRecord,
    ) -> Result<()> {
        let version = self.env.cargo("CARGO_PKG_VERSION").unwrap_or_default();
        let tag = Key::new("library").text(&self.package_name).text(&version).text(self.name).finish().short();
        let compiled: Vec<PathBuf> = plan.units.iter().map(|unit| unit.output.clone()).collect();
        let instances = Instances::find(&tools.host, &compiled, &tag)?;
        record.files = self.write_module(&plan.modules, false, &instances.in_bindings(bindings))?;

        let mut extra = Vec::new();
        let private = WorkDir::new(plan.folder.join("work").join("private"))?;
        let member = |object: &PathBuf| instances.member(&tools.host, object, private.path());
        let mut objects = compiled.iter().map(member).collect::<Result<Vec<_>>>()?;
        if let Some(link) = link {
            let (members, needs_runtime) = link.members(tools, &tag, private.path())?;
            objects.extend(members);
            extra.extend(needs_runtime.then_some("cudadevrt"));
        }
        let libraries = Libraries::new(self.env, self.settings, tools, &self.platform);
        if objects.is_empty() && self.settings.libraries.is_empty() {
            reply.directives.extend(libraries.rpath_for_dependencies()?);
            return Ok(());
        }
        for path in link.iter().flat_map(|link| link.prebuilt) {
            reply.directives.extend(prebuilt_lines(path)?);
        }
        // An archive of its own, because GNU ld looks for what cuFFT needs only in the libraries after it.
        let mut after = None;
        if let Some(link) = plan.cufft_link.as_ref().filter(|link| link.output.exists()) {
            let name = after.insert(format!("{}_cufft", self.name));
            let library = self.out_dir.join(archive::file_name(name, &self.platform));
            let objects = std::slice::from_ref(&link.output);
            archive::create(&tools.host, &self.platform, &plan.folder, objects, &library)?;
            reply.directives.push(Directive::LinkSearch(self.out_dir.clone()));
        }
        let links = link_folder::get(&self.out_dir).join(format!("lib-{}", self.name));
        let lines = libraries.lines(&links, after, &extra)?;
        reply.directives.extend(lines.directives);
        record.runtime_dirs = lines.runtime_dirs;
        if !objects.is_empty() {
            let (name, warning) = archive::name(self.name, &reply.directives, &tools.folders);
            let library = self.out_dir.join(archive::file_name(&name, &self.platform));
            if name != self.name {
                // One from an earlier run would still hide the other library.
                let _ = std::fs::remove_file(self.out_dir.join(archive::file_name(self.name, &self.platform)));
            }
            archive::create(&tools.host, &self.platform, &plan.folder, &objects, &library)?;
            let lines = [Directive::LinkSearch(self.out_dir.clone()), Directive::LinkLibrary(format!("static={name}"))];
            let cxx = cxx_library::directive(self.env, &tools.host, &library, &links.join("cxx"))?;
            reply.directives.splice(..0, lines.into_iter().chain(cxx));
            reply.warnings.extend(warning);
            record.files.push(library);
        }
        Ok(())
    }
}

fn prebuilt_lines(path: &Path) -> Result<[Directive; 2]> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name =
        file.strip_prefix("lib").and_then(|rest| rest.strip_suffix(".a")).or(file.strip_suffix(".lib")).ok_or_else(
            || {
                Error::setting(format!("{} is not named as a static library", path.display()))
                    .help("archive it as libNAME.a, or NAME.lib")
            },
        )?;
    Ok([
        Directive::LinkSearch(path.parent().unwrap_or(path).to_owned()),
        Directive::LinkLibrary(format!("static={name}")),
    ])
}
