//! The bindings of a build: from the compilers, from the cache, or from the crate's copy.

mod probe;

use std::path::PathBuf;

use cuda_build_engine::Done;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::{Error, Memo, Result, files};

use super::{Pipeline, Reply};
use crate::bindings::copy::{HOW_TO_UPDATE, Saved};
use crate::bindings::merge::{self, Source};
use crate::bindings::read::{Wanted, exported_functions, handles};
use crate::bindings::{Interface, ItemKind, kernel_paths, render};
use crate::directive::Directive;
use crate::manifest::{BuildRecord, PlainCall, Product};
use crate::plan::{Plan, Unit};
use crate::tools::Tools;
use crate::{cpp, engine};

keywords! {
    /// What a real build does with the crate's copy.
    enum CopyMode {
        Verify = "verify",
        Update = "update",
    }
}

/// One source, as the build has just compiled it.
struct Compiled<'a> {
    unit: &'a Unit,
    done: &'a Done,
    call: &'a PlainCall,
    wanted: Wanted,
}

impl Compiled<'_> {
    /// The probes read nothing that the build did not, so this covers them. `None` if the inputs are not all known.
    fn key(&self, tools: &Tools, constants: &[String]) -> Option<Digest> {
        let mut key = Key::new("interface of a source");
        key.texts(constants);
        key.digest(tools.toolkit.identity()).texts(&self.call.arguments).digest(self.done.inputs.fingerprint());
        self.call.variables.iter().for_each(|(name, value)| _ = key.text(name).text(value));
        Some(key.finish()).filter(|_| self.done.inputs.uncacheable.is_none())
    }
}

impl Pipeline<'_> {
    /// The Rust text of the bindings. `done` starts with the result of each unit, as do the record's sources.
    pub(super) fn bindings(
        &self,
        reply: &mut Reply,
        tools: &Tools,
        plan: &Plan,
        done: &[Done],
        record: &mut BuildRecord,
    ) -> Result<String> {
        if !self.settings.bindings {
            return Ok(String::new());
        }
        let sources = record.sources.clone();
        let calls = sources.iter().map(|source| source.call.as_ref());
        let compiled = plan.units.iter().zip(done).zip(calls).filter(|((unit, _), _)| !unit.language.is_image());
        let compiled = compiled
            .filter_map(|((unit, done), call)| Some(Compiled { unit, done, call: call?, wanted: Wanted::default() }));
        let mut compiled = Vec::from_iter(compiled);
        let (store, copy) = (engine::get(self.env)?.store(), self.copy_to_keep(reply)?);
        let mut keys = Vec::from_iter(compiled.iter().map(|own| own.key(tools, &self.settings.constants)));
        let images = Vec::from_iter(plan.modules.iter().map(|module| module.item.as_str()));
        // It covers the copy, so a hit means that this copy was verified or written for these sources.
        let whole_key = |keys: &[Option<Digest>]| {
            let mut key = Key::new("text of bindings");
            key.text(&images.join(" ")).text(&format!("{} {:?}", record.archs, self.settings.mapped_types));
            if let Some((path, mode)) = &copy {
                key.text(&mode.to_string()).digest(Digest::of_file(path).ok()?);
            }
            keys.iter().try_fold(&mut key, |key, own| Some(key.digest((*own)?))).map(|key| key.finish())
        };

        let recalled = whole_key(&keys).and_then(|key| <[Vec<u8>; 3]>::try_from(store.recall(key)?).ok());
        let [text, warnings, kernels] = match recalled {
            Some(parts) => parts.map(|part| String::from_utf8_lossy(&part).into_owned()),
            None => {
                self.note_what_is_wanted(&mut compiled);
                let interfaces = self.interfaces(reply, tools, plan, &compiled, &mut keys)?;
                let place = |(own, interface): (&Compiled<'_>, _)| self.placed(plan, own.unit, interface, record);
                let interface = merge::sources(&Vec::from_iter(compiled.iter().zip(interfaces).map(place)), &images);
                self.check_constants(&interface)?;
                let parts = self.rendered(&interface);
                let saved = Saved::new(tools.toolkit.version().to_string(), record.archs.iter().collect(), interface);
                match &copy {
                    Some((path, CopyMode::Update)) => saved.write(path)?,
                    Some((path, CopyMode::Verify)) => saved.verify(path)?,
                    None => {}
                }
                if let Some(key) = whole_key(&keys) {
                    store.remember(key, &parts.each_ref().map(String::as_bytes));
                }
                parts
            }
        };
        let bound = kernels.lines().filter_map(|line| line.split_once(' '));
        record.bound_kernels = bound.map(|(path, symbol)| (path.to_owned(), symbol.to_owned())).collect();
        Ok(self.announce(reply, [text, warnings, kernels]))
    }

    /// The Rust text, the warnings, and the kernels' paths.
    fn rendered(&self, interface: &Interface) -> [String; 3] {
        let (text, warnings) = render(interface, &self.settings.mapped_types);
        [text, [&interface.warnings[..], &warnings].concat().join("\n"), kernel_paths(interface).join("\n")]
    }

    /// Gives the text.
    fn announce(&self, reply: &mut Reply, [text, warnings, kernels]: [String; 3]) -> String {
        reply.warnings.extend(warnings.lines().map(|line| format!("{}: {line}", self.name)));
        let kernels = kernels.lines().map(|line| line.split(' ').next().map(str::to_owned));
        reply.directives.extend([None].into_iter().chain(kernels).map(Directive::Kernel));
        text
    }

    fn note_what_is_wanted(&self, compiled: &mut [Compiled<'_>]) {
        for Compiled { unit, done, wanted, .. } in &mut *compiled {
            let headers = done.included.paths(false).into_iter().map(|path| self.package_dir.join(path));
            let is_users = |path: &PathBuf| {
                !path.with_file_name("cuda_runtime.h").exists() && !path.with_file_name("host_config.h").exists()
            };
            let paths = [unit.source.clone()].into_iter().chain(headers.filter(is_users));
            wanted.texts = paths.map(|path| cpp::read(&path)).collect();
            wanted.templates = unit.instances.iter().map(|instance| instance.template().to_owned()).collect();
            wanted.templates.dedup();
        }
        // Each source that is asked in vain is compiled once more, so only those are that name a constant.
        for constant in &self.settings.constants {
            let words =
                Vec::from_iter(constant.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()));
            let names_it = |own: &Compiled<'_>| {
                let texts = own.wanted.texts.iter().chain(&own.unit.preprocessor);
                words.last().is_some_and(|word| texts.into_iter().any(|text| text.contains(word)))
            };
            let is_named = compiled.iter().any(names_it);
            for own in compiled.iter_mut().filter(|own| !is_named || names_it(own)) {
                own.wanted.constants.push(constant.clone());
            }
        }
    }

    fn check_constants(&self, interface: &Interface) -> Result<()> {
        let is_bound =
            |name: &&String| interface.items.iter().any(|it| it.kind == ItemKind::Constant && it.symbol == **name);
        let Some(name) = self.settings.constants.iter().find(|name| !is_bound(name)) else { return Ok(()) };
        Err(Error::setting(format!("constants([{name:?}]) names nothing that is a constant at the end of a .cu file"))
            .help("check its name and namespace; it must be a macro or `constexpr`, and hold no address"))
    }

    /// For a build that has no toolkit.
    pub(super) fn bindings_from_copy(&self, reply: &mut Reply) -> Result<String> {
        match self.copy_path(reply) {
            _ if !self.settings.bindings => Ok(String::new()),
            Some(path) => Ok(self.announce(reply, self.rendered(&Saved::read(&path)?.bindings))),
            None => {
                let name = self.name;
                reply.warnings.push(format!(
                    "{name}: its bindings are empty without a toolkit; add bindings_copy(\"{name}.bindings.json\"), {HOW_TO_UPDATE}"
                ));
                let [text, _, kernels] = self.rendered(&Interface::default());
                Ok(self.announce(reply, [text, String::new(), kernels]))
            }
        }
    }

    fn copy_path(&self, reply: &mut Reply) -> Option<PathBuf> {
        let path = self.absolute(self.settings.bindings_copy.as_ref()?);
        reply.watch.path(&path);
        Some(path)
    }

    fn copy_to_keep(&self, reply: &mut Reply) -> Result<Option<(PathBuf, CopyMode)>> {
        // Cargo adds this file to a package that it publishes. Its users cannot mend the copy, and do not need it.
        let is_published = self.package_dir.join("Cargo.toml.orig").exists();
        let Some(path) = self.copy_path(reply).filter(|_| !is_published) else { return Ok(None) };
        Ok(Some((path, self.env.parsed("CUDA_BUILD_BINDINGS")?.unwrap_or(CopyMode::Verify))))
    }

    /// One for each source. A source that changed meanwhile loses its key.
    fn interfaces(
        &self,
        reply: &mut Reply,
        tools: &Tools,
        plan: &Plan,
        compiled: &[Compiled<'_>],
        keys: &mut [Option<Digest>],
    ) -> Result<Vec<Interface>> {
        let store = engine::get(self.env)?.store();
        let recall = |key: &Option<Digest>| serde_json::from_slice::<Interface>(store.recall((*key)?)?.first()?).ok();
        let mut interfaces = Vec::from_iter(keys.iter().map(recall));
        let missing = Vec::from_iter((0..compiled.len()).filter(|&at| interfaces[at].is_none()));
        let probed = probe::run(self, tools, plan, &Vec::from_iter(missing.iter().map(|&at| &compiled[at])))?;
        for (at, interface) in missing.into_iter().zip(probed) {
            if compiled[at].done.inputs.changed(&self.package_dir).is_some() {
                keys[at] = None;
                reply.watch.always();
            }
            if let (Some(key), Ok(json)) = (keys[at], serde_json::to_vec(&interface)) {
                store.remember(key, &[&json]);
            }
            interfaces[at] = Some(interface);
        }
        Ok(interfaces.into_iter().flatten().collect())
    }

    /// Adds where the build has put the source's kernels and variables.
    fn placed(&self, plan: &Plan, unit: &Unit, mut interface: Interface, record: &BuildRecord) -> Source {
        // A source that has no file of its own is in the linked one.
        let module = plan.modules.iter().find(|module| module.path == unit.output).or(plan.modules.first());
        let object = (self.product == Product::Library).then(|| files::read(&unit.output).ok()).flatten();
        let stubs = object.as_deref().and_then(exported_functions).unwrap_or_default();
        let handles = object.as_deref().filter(|_| !unit.instances.is_empty()).map(handles).unwrap_or_default();
        for item in interface.items.iter_mut().filter(|item| matches!(item.kind, ItemKind::Kernel | ItemKind::Variable))
        {
            item.handle = handles.get(&item.signature).cloned();
            // A private symbol has the module's name in it, which is that of the build's first pass.
            let is_private =
                |symbol: &str| ["_GLOBAL__N_", "_INTERNAL_", "__nv_static_"].iter().any(|mark| symbol.contains(mark));
            let shipped = record.kernels.iter().filter(|_| is_private(&item.symbol));
            let shipped =
                shipped.filter(|kernel| kernel.source.as_ref() == Some(&unit.source)).map(|kernel| &kernel.symbol);
            let twins =
                Vec::from_iter(shipped.filter(|symbol| cuda_build_formats::names::signature(symbol) == item.signature));
            if let Some(symbol) = twins.first().filter(|_| !twins.contains(&&item.symbol)) {
                item.symbol.clone_from(symbol);
            }
            item.has_stub = item.kind == ItemKind::Kernel && stubs.contains(&item.symbol);
            item.image = module.map(|module| module.item.clone());
        }
        let own = module.filter(|module| module.path == unit.output).map(|module| module.item.to_lowercase());
        let name = own.unwrap_or_else(|| unit.source.file_stem().unwrap_or_default().to_string_lossy().into_owned());
        Source { interface, name }
    }
}
