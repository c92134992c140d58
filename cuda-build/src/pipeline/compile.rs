//! The part of a build that needs a toolkit: plan, run and link.

use std::path::{Path, PathBuf};

use cuda_build_engine::{Call, Done, Message, Mode};
use cuda_build_formats::usage::{Assembled, parse_ptxas};
use cuda_build_toolkit::arch::Archs;
use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::{Result, Toolkit};

use super::batch::{Batch, Item};
use super::{Pipeline, Reply, families, images};
use crate::engine;
use crate::link::device::Link;
use crate::link::exports::{DeviceCode, Exports};
use crate::link::libraries::Libraries;
use crate::manifest::{BuildRecord, Product, ToolkitRecord};
use crate::plan::{self, Compiler, Context, Plan};
use crate::report::messages;
use crate::settings::{DebugInfo, Language, Source};
use crate::tools::Tools;

const DEVICE_LINK: &str = "device-link";
const CUFFT_LINK: &str = "cufft-link";

impl Pipeline<'_> {
    /// Adds what was imported, and the build's own device code if it is exported, to `exports`.
    pub(super) fn compile(
        &self,
        reply: &mut Reply,
        toolkit: Toolkit,
        archs: Archs,
        debug_info: DebugInfo,
        sources: &[(Source, Archs)],
        exports: &mut Exports,
    ) -> Result<BuildRecord> {
        let settings = self.settings;
        let store = engine::get(self.env)?.store();
        let tools = Tools::find(self.env, toolkit, &self.platform, &settings.common.flags, store)?;
        reply.watch.host(&tools.host);
        if let Some(reason) = &tools.host_reason {
            reply.warnings.push(format!("{}: using {}, because {reason}", self.name, tools.host.path.display()));
        }
        for (name, _, flags) in plan::raw::variables_without_archs(self.env) {
            reply.warnings.push(format!(
                "{}: `{}` in {name} is left out of this build; CUDA_ARCHS chooses its architectures",
                self.name,
                flags.join(" ")
            ));
        }
        let is_wrapped = matches!(engine::mode(self.env)?, Mode::Wrapper(_));
        if is_wrapped && debug_info != DebugInfo::None && self.env.unwatched("SCCACHE_BASEDIRS").is_some() {
            let text = "with SCCACHE_BASEDIRS, line information can name another checkout's files; unset it, or set \
                        CUDA_BUILD_WRAPPER=off";
            reply.warnings.push(text.to_owned());
        }
        let imports = Exports::import(self.env, &settings.imports)?;
        let mut record = BuildRecord::new(self.name, self.product, archs);
        record.toolkit =
            Some(ToolkitRecord { version: tools.toolkit.version().to_string(), nvcc: tools.toolkit.nvcc().to_owned() });
        let plan = self.plan(&tools, &mut record, debug_info, sources, &imports)?;
        if plan.device_link.is_some() {
            imports.check_linkable(&record.archs, settings.lto)?;
        }

        let _work = WorkDir::new(plan.folder.join("work"))?;
        let lists: Vec<&Archs> = sources.iter().map(|(_, list)| list).collect();
        let result = match self.is_check() {
            true => self.check(reply, &tools, &plan, &mut record).map(|()| None),
            false => self.make(reply, &tools, &plan, &lists, &imports, &mut record),
        };
        reply.warnings.extend(store.trouble());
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
        let add_on_includes = Libraries::new(self.env, self.settings, tools, &self.platform).headers(self.product)?;
        let context = Context {
            name: self.name,
            product: self.product,
            settings: self.settings,
            debug_info,
            archs: &record.archs,
            package_name: &self.package_name,
            package_version: &self.env.unwatched("CARGO_PKG_VERSION").unwrap_or_default().to_string_lossy(),
            is_shipped: self.env.os(cuda_build_engine::variables::SHIPPED).is_some(),
            package_dir: &self.package_dir,
            root: self.root.as_deref(),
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
            imported_includes: &[&imports.includes[..], &add_on_includes].concat(),
            variable_flags: &super::batch::environment(self.env, tools).with_nvcc_flags(&[]),
            is_file: &|path| path.is_file(),
        };
        let (mut built, lists): (Vec<_>, Vec<_>) = sources.iter().cloned().unzip();
        let own = self.settings.includes.iter().chain(&self.settings.exported_includes).map(|it| self.absolute(it));
        families::assign(&self.settings.families, &mut built, &Vec::from_iter(own.chain(imports.includes.clone())))?;
        let lists = lists.into_iter().map(|list| self.narrow(list));
        let plan = plan::plan(&context, &Vec::from_iter(built.into_iter().zip(lists)))?;
        for unit in plan.units.iter().filter(|unit| !unit.instances.is_empty()) {
            files::write(&unit.compiled, unit.instances_source().as_bytes())?;
        }

        // Written before compiling: an editor is most needed when the build fails.
        let (headers, commands) = (plan.folder.join("editor"), plan.folder.join("compile_commands.json"));
        plan::EDITOR_HEADERS.iter().try_for_each(|(name, text)| files::write(&headers.join(name), text.as_bytes()))?;
        files::write_json(&commands, &plan::compile_commands(&context, &plan, &headers))?;
        record.compile_commands = Some(commands);
        Ok(plan)
    }

    /// Adds every call of the build to `batch`: the units, the links, and then any runs of ptxas alone.
    /// Returns the index of the first of those.
    fn add_calls(&self, batch: &mut Batch<'_>, tools: &Tools, plan: &Plan, link: Option<&Link<'_>>) -> usize {
        let (mut relocatable, mut count) = (Vec::new(), 0);
        for unit in &plan.units {
            let (id, path) = (&unit.id, &unit.source);
            let call = match unit.language.is_image() {
                true => Call::Pack { input: images::staged(plan, unit) },
                false => Call::Compile { source: unit.compiled.clone() },
            };
            let (archs, arguments, output) = (unit.archs.as_ref(), &unit.arguments, &unit.output);
            relocatable.extend(unit.relocatable.then_some(count));
            count = 1 + batch.add(Item { id, path, archs, call, arguments, output, after: Vec::new() });
        }
        if let Some(link) = link {
            let (call, arguments, output) =
                (Call::Link { inputs: link.inputs() }, &link.plan.arguments, &link.plan.output);
            count = 1 + batch.add(Item {
                id: DEVICE_LINK,
                path: output,
                archs: None,
                call,
                arguments,
                output,
                after: relocatable,
            });
        }
        // If the toolkit lacks the library, the link lines say so.
        if let (Some(link), Some(path)) = (&plan.cufft_link, &tools.folders.find("libcufft_static.a")) {
            let (call, arguments, output) = (Call::Link { inputs: vec![path.clone()] }, &link.arguments, &link.output);
            count =
                1 + batch.add(Item { id: CUFFT_LINK, path, archs: None, call, arguments, output, after: Vec::new() });
        }
        // A budget needs resource usage, and PTX has none until ptxas has made machine code of it.
        let assembles = self.product == Product::Ptx && !self.settings.budgets.is_empty();
        for (index, unit) in plan.units.iter().enumerate().filter(|_| assembles) {
            let arguments = &mut vec!["-v".to_owned()];
            arguments.extend(unit.archs.iter().flat_map(Archs::iter).map(|arch| format!("-arch={arch}")));
            arguments.extend(unit.relocatable.then(|| "--compile-only".to_owned()));
            let (id, call) = (&format!("{}.usage", unit.id), Call::Assemble { input: unit.output.clone() });
            let output = &plan.folder.join("objects").join(format!("{id}.cubin"));
            batch.add(Item { id, path: &unit.source, archs: None, call, arguments, output, after: vec![index] });
        }
        // nvcc packs a PTX source unread where it makes no machine code of it.
        for unit in plan.units.iter().filter(|unit| unit.language == Language::Ptx) {
            let targets = unit.archs.as_ref().map_or(&[][..], Archs::targets);
            if let Some(first) = targets.first().filter(|_| targets.iter().all(|target| !target.machine_code)) {
                let (id, call) = (&format!("{}.check", unit.id), Call::Assemble { input: images::staged(plan, unit) });
                let (arguments, output) =
                    (&[format!("-arch={}", first.arch)], &plan.folder.join("objects").join(format!("{id}.cubin")));
                batch.add(Item { id, path: &unit.source, archs: None, call, arguments, output, after: Vec::new() });
            }
        }
        count
    }

    /// Returns the build's relocatable code, if it has any. `lists` has each unit's architectures as asked for.
    fn make(
        &self,
        reply: &mut Reply,
        tools: &Tools,
        plan: &Plan,
        lists: &[&Archs],
        imports: &Exports,
        record: &mut BuildRecord,
    ) -> Result<Option<DeviceCode>> {
        let prebuilt: Vec<PathBuf> = self.settings.device_libraries.iter().map(|path| self.absolute(path)).collect();
        let own = plan.units.iter().filter(|unit| unit.relocatable).map(|unit| unit.output.clone()).collect();
        let (imported, lto) = (&imports.device_code[..], self.settings.lto);
        let link = plan.device_link.as_ref().map(|plan| Link { plan, own, imported, prebuilt: &prebuilt, lto });
        record.kernels = images::stage(plan)?;
        let mut batch = Batch::new(self, tools, plan)?;
        let count = self.add_calls(&mut batch, tools, plan, link.as_ref());
        let (done, mut sources) = batch.run(self, reply)?;
        let (done, assembled_ptx) = done.split_at(count);
        sources.truncate(count);
        record.sources = sources;

        let mut relocatable = Assembled::default();
        for (index, unit) in plan.units.iter().enumerate() {
            let mut assembled = match assembled_ptx.get(index).filter(|_| self.product == Product::Ptx) {
                Some(done) => Assembled { kernels: parse_ptxas(&done.messages[0].text()), functions: Vec::new() },
                None => resource_usage(&done[index].messages, unit.relocatable),
            };
            assembled.kernels.iter_mut().for_each(|kernel| kernel.source = Some(unit.source.clone()));
            let is_linked = unit.relocatable && link.is_some();
            if is_linked { &mut relocatable.kernels } else { &mut record.kernels }.extend(assembled.kernels);
            relocatable.functions.extend(assembled.functions);
        }
        let mut device_code = None;
        if let Some(link) = &link {
            let functions = relocatable.functions.clone();
            let kernels = link.kernels(&done[plan.units.len()].messages, relocatable)?;
            device_code = Some(DeviceCode {
                owner: format!("{}/{}", self.package_name, self.name),
                objects: link.own.clone(),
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
        record
            .kernels
            .sort_by(|a, b| (&a.name, &a.symbol, &a.source, a.arch).cmp(&(&b.name, &b.symbol, &b.source, b.arch)));

        self.pass_on_warnings(reply, plan, &done[..plan.units.len() + usize::from(link.is_some())], record)?;
        if self.product == Product::Ptx {
            self.warn_of_lost_kernels(reply, tools, plan, lists, done)?;
        }
        let is_obsolete = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let id = name.split('.').next().unwrap_or_default();
            ![DEVICE_LINK, CUFFT_LINK].contains(&id) && !plan.units.iter().any(|unit| unit.id == id)
        };
        files::remove_others(&plan.folder.join("objects"), &[], is_obsolete);
        let bindings = self.bindings(reply, tools, plan, done, record)?;
        match self.product {
            Product::Library => self.library(reply, tools, plan, link.as_ref(), &bindings, record)?,
            _ => record.files = self.write_module(&plan.modules, false, &bindings)?,
        }
        Ok(device_code)
    }

    pub(super) fn pass_on_warnings(
        &self,
        reply: &mut Reply,
        plan: &Plan,
        done: &[Done],
        record: &mut BuildRecord,
    ) -> Result<()> {
        let mut all = Vec::new();
        done.iter().for_each(|done| all.extend_from_slice(&done.messages));
        let (warnings, full_text) = (messages::distinct(&all), plan.folder.join("warnings.txt"));
        files::write(&full_text, warnings.iter().map(|warning| format!("{warning}\n")).collect::<String>().as_bytes())?;
        record.warnings = Some(warnings.clone());
        reply.warnings.extend_from_slice(record.warning_lines.insert(messages::shortened(warnings, &full_text)));
        Ok(())
    }
}

/// What ptxas said of one source.
fn resource_usage(messages: &[Message], relocatable: bool) -> Assembled {
    let mut all = Assembled::default();
    for message in messages {
        let mut own = Assembled::parse(&message.text(), relocatable);
        own.functions.iter_mut().for_each(|function| function.arch = message.arch.or(function.arch));
        all.kernels.extend(own.kernels);
        all.functions.extend(own.functions);
    }
    all
}
