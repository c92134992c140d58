//! The part of a build that needs a toolkit: plan, run and link.

use std::path::{Path, PathBuf};

use super::Pipeline;
use crate::cargo::CargoVariables;
use crate::directive::Directive;
use crate::link::device::Link;
use crate::link::exports::{DeviceCode, Exports};
use crate::link::libraries::Libraries;
use crate::link::{archive, cufft};
use crate::manifest::{BuildRecord, Product, ToolkitRecord};
use crate::plan::{self, Compiler, Context, Plan, Unit};
use crate::run::{self, Done, Job, Runner, Tools};
use crate::settings::{DebugInfo, Source};
use cuda_build_toolkit::Toolkit;
use cuda_build_toolkit::arch::Archs;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::flags;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::usage::{Assembled, Kernel, parse_ptxas};
use cuda_build_toolkit::{Error, Result};

impl Pipeline<'_> {
    /// Adds what was imported, and the build's own device code if it is exported, to `exports`.
    pub(super) fn compile(
        &mut self,
        toolkit: Toolkit,
        archs: Archs,
        debug_info: DebugInfo,
        sources: &[(Source, Archs)],
        exports: &mut Exports,
    ) -> Result<BuildRecord> {
        let settings = self.settings;
        let tools = Tools::find(self.env, toolkit, &self.platform, &settings.common.flags)?;
        self.watch.host(&tools.host);
        let imports = Exports::import(self.env, &settings.imports)?;
        let mut record = BuildRecord::new(self.name, self.product, archs);
        record.toolkit =
            Some(ToolkitRecord { version: tools.toolkit.version().to_string(), nvcc: tools.toolkit.nvcc().to_owned() });
        let plan = self.plan(&tools, &mut record, debug_info, sources, &imports)?;
        if plan.device_link.is_some() {
            imports.check_linkable(&record.archs, settings.lto)?;
        }

        let _work = WorkDir::new(plan.folder.join("work"))?;
        let runner = Runner::new(self.env, &tools, &plan, self.name)?;
        let result = self.make(&runner, &plan, &imports, &mut record);
        self.warnings.append(&mut lock(&runner.warnings));
        tools.cache.trim();
        if let (Some(trouble), Some(folder)) = (tools.cache.trouble(), tools.cache.folder()) {
            self.warnings.push(format!(
                "going on without the cache in {}: {trouble}; set CUDA_BUILD_CACHE to move it or turn it off",
                folder.display()
            ));
        }
        exports.device_code.extend(result?.filter(|_| settings.export_device_code));
        exports.add(imports);
        Ok(record)
    }

    fn plan(
        &self,
        tools: &Tools,
        record: &mut BuildRecord,
        debug_info: DebugInfo,
        sources: &[(Source, Archs)],
        imports: &Exports,
    ) -> Result<Plan> {
        let context = Context {
            name: self.name,
            product: self.product,
            settings: self.settings,
            debug_info,
            archs: &record.archs,
            package_name: &self.package_name,
            package_dir: &self.package_dir,
            out_dir: &self.out_dir,
            platform: &self.platform,
            folders: &tools.folders,
            compiler: Compiler {
                is_13_or_later: tools.toolkit.version().major >= 13,
                has_option: &|name| tools.toolkit.has_option(name),
                host: &tools.host.path,
                family: tools.host.family,
                host_flags: &tools.host.flags,
            },
            imported_includes: &imports.includes,
            variable_flags: &flags::with_nvcc_variables(self.env, &[]),
            is_file: &|path| path.is_file(),
        };
        let plan = plan::plan(&context, sources)?;

        // Written before compiling: an editor is most needed when the build fails.
        let (headers, commands) = (plan.folder.join("editor"), plan.folder.join("compile_commands.json"));
        plan::EDITOR_HEADERS.iter().try_for_each(|(name, text)| files::write(&headers.join(name), text.as_bytes()))?;
        files::write_json(&commands, &plan::compile_commands(&context, &plan, &headers))?;
        record.compile_commands = Some(commands);
        Ok(plan)
    }

    /// Returns the build's relocatable code, if it has any.
    fn make(
        &mut self,
        runner: &Runner<'_>,
        plan: &Plan,
        imports: &Exports,
        record: &mut BuildRecord,
    ) -> Result<Option<DeviceCode>> {
        let mut done = runner.compile()?;
        self.watch_inputs(runner, plan, &done);
        let mut relocatable = Assembled::default();
        for (unit, done) in plan.units.iter().zip(&done) {
            let mut assembled = Assembled::parse(&done.log, unit.relocatable);
            if self.product == Product::Ptx && !self.settings.budgets.is_empty() {
                assembled.kernels = assemble(runner, plan, unit, done)?;
            }
            assembled.kernels.iter_mut().for_each(|kernel| kernel.source = Some(unit.source.clone()));
            let is_linked = unit.relocatable && plan.device_link.is_some();
            if is_linked { &mut relocatable.kernels } else { &mut record.kernels }.extend(assembled.kernels);
            relocatable.functions.extend(assembled.functions);
        }

        let prebuilt: Vec<PathBuf> = self.settings.device_libraries.iter().map(|path| self.absolute(path)).collect();
        prebuilt.iter().for_each(|path| self.watch.path(path));
        let own = plan
            .units
            .iter()
            .zip(&done)
            .filter(|(unit, _)| unit.relocatable)
            .map(|(unit, done)| (unit.output.as_path(), done.digest));
        let own: Vec<_> = own.collect();
        let (imported, lto) = (&imports.device_code[..], self.settings.lto);
        let link = plan.device_link.as_ref().map(|plan| Link { plan, own, imported, prebuilt: &prebuilt, lto });
        let mut device_code = None;
        if let Some(link) = &link {
            done.push(link.run(runner)?);
            let functions = relocatable.functions.clone();
            let kernels = link.kernels(&done[done.len() - 1].log, relocatable)?;
            device_code = Some(DeviceCode {
                owner: format!("{}/{}", self.package_name, self.name),
                objects: link.own.iter().map(|(path, _)| path.to_path_buf()).collect(),
                archs: record.archs.clone(),
                kernels: kernels.iter().map(|kernel| kernel.symbol.clone()).collect(),
                lto,
                functions,
            });
            record.kernels.extend(kernels);
            record.rdc = true;
            if self.product == Product::Fatbin {
                record.archs = record.archs.clone().without_ptx();
            }
        }

        self.warnings.extend(run::messages(done.iter().map(|done| done.log.as_str())));
        record
            .kernels
            .sort_by(|a, b| (&a.name, &a.symbol, &a.source, a.arch).cmp(&(&b.name, &b.symbol, &b.source, b.arch)));
        record.sources = done.into_iter().map(|done| done.record).collect();
        let ids: std::collections::HashSet<&str> =
            plan.units.iter().map(|unit| unit.id.as_str()).chain(["device-link", cufft::ID]).collect();
        let is_obsolete = |path: &Path| {
            path.file_name().and_then(|name| name.to_str()?.split('.').next()).is_none_or(|id| !ids.contains(id))
        };
        files::remove_others(&plan.folder.join("objects"), &[], is_obsolete);
        match self.product {
            Product::Library => self.library(runner, plan, link.as_ref(), record)?,
            _ => record.files = self.write_module(&plan.modules, false)?,
        }
        Ok(device_code)
    }

    fn watch_inputs(&mut self, runner: &Runner<'_>, plan: &Plan, done: &[Done]) {
        let system_dirs = runner.tools.installed_dirs(self.env);
        for (unit, done) in plan.units.iter().zip(done) {
            unit.extra_inputs.iter().for_each(|path| self.watch.path(path));
            match &done.inputs {
                Some(inputs) => self.watch.inputs(inputs, &system_dirs),
                None => self.watch.always(),
            }
        }
    }

    fn library(
        &mut self,
        runner: &Runner<'_>,
        plan: &Plan,
        link: Option<&Link<'_>>,
        record: &mut BuildRecord,
    ) -> Result<()> {
        let mut objects: Vec<PathBuf> = plan.units.iter().map(|unit| unit.output.clone()).collect();
        let mut extra = Vec::new();
        let private = WorkDir::new(plan.folder.join("work").join("private"))?;
        if let Some(link) = link {
            let version = self.env.cargo("CARGO_PKG_VERSION").unwrap_or_default();
            let tag = Key::new("library").text(&self.package_name).text(&version).text(self.name).finish().short();
            let (members, needs_runtime) = link.members(runner, &tag, private.path())?;
            objects.extend(members);
            extra.extend(needs_runtime.then_some("cudadevrt"));
        }
        if objects.is_empty() && self.settings.libraries.is_empty() {
            return Ok(());
        }
        if !objects.is_empty() {
            let library = self.out_dir.join(archive::file_name(self.name, &self.platform));
            archive::create(&runner.tools.host, &self.platform, &plan.folder, &objects, &library)?;
            self.directives.extend([
                Directive::LinkSearch(self.out_dir.clone()),
                Directive::LinkLibrary(format!("static={}", self.name)),
            ]);
            record.files.push(library);
        }
        for path in link.iter().flat_map(|link| link.prebuilt) {
            self.directives.extend(prebuilt_lines(path)?);
        }
        // An archive of its own, because GNU ld looks for what cuFFT needs only in the libraries after it.
        let mut after = None;
        if let Some(link) = &plan.cufft_link {
            record.sources.extend(cufft::link(runner, link)?.map(|done| done.record));
            if link.output.exists() {
                let name = after.insert(format!("{}_cufft", self.name));
                let library = self.out_dir.join(archive::file_name(name, &self.platform));
                let objects = std::slice::from_ref(&link.output);
                archive::create(&runner.tools.host, &self.platform, &plan.folder, objects, &library)?;
                self.directives.push(Directive::LinkSearch(self.out_dir.clone()));
            }
        }
        let libraries = Libraries { tools: runner.tools, platform: &self.platform, folder: plan.folder.join("lib") };
        let lines = libraries.lines(self.env, self.settings, after, &extra)?;
        self.directives.extend(lines.directives);
        record.runtime_dirs = lines.runtime_dirs;
        Ok(())
    }
}

/// A budget needs figures, and PTX has none until ptxas has made machine code of it.
fn assemble(runner: &Runner<'_>, plan: &Plan, unit: &Unit, done: &Done) -> Result<Vec<Kernel>> {
    let archs = unit.archs.iter().flat_map(Archs::iter).map(|arch| format!("-arch={arch}"));
    let arguments: Vec<String> =
        archs.chain(["-v", "input.ptx"].map(String::from)).chain(unit.relocatable.then(|| "-c".into())).collect();
    let id = format!("{}.figures", unit.id);
    let output = plan.folder.join("objects").join(format!("{id}.cubin"));
    let job = Job {
        id: &id,
        subject: &unit.source,
        archs: None,
        arguments: &arguments,
        given: done.digest,
        search_dirs: &[],
        output: &output,
    };
    let ptxas = runner.tools.toolkit.tool("ptxas").unwrap_or_else(|| "ptxas".into());
    let assembled =
        runner.call(&job, 1, |folder| files::link(&unit.output, &folder.join("input.ptx")).map(|()| ptxas))?;
    Ok(parse_ptxas(&assembled.log))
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
