//! One build from end to end: settings → toolkit and architectures → plan → run → link → report → directives.

mod batch;
#[cfg_attr(not(feature = "bindings"), path = "bindings_off.rs")]
mod bindings;
mod check;
mod choose;
mod compile;
mod families;
mod images;
mod library;
mod lost_kernels;
mod output;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use cuda_build_engine::{Paths, interrupt, variables};
use cuda_build_toolkit::arch::Archs;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, Error, Platform, Result, TOO_MUCH_CODE, files};
pub use output::{Output, local_gpus};

use crate::calls;
use crate::cargo::CargoVariables;
use crate::check::{Depth, Setting};
use crate::directive::{self, Directive};
use crate::link::exports::Exports;
use crate::link::{archive, module, placeholder};
use crate::manifest::{ANNOUNCEMENT, BuildRecord, Manifest, Product};
use crate::plan::{self, Module};
use crate::report::{check_budgets, kernel_lines, machine};
use crate::settings::family::is_more_than_an_expression;
use crate::settings::{DebugInfo, Report, Settings, Source, skipped_by};
use crate::watch::Watch;

/// How many missing folders of headers get a warning each.
const MISSING_NAMED: usize = 3;

/// Code reaches its data with 32-bit offsets, across the device code that lies between them.
const MOST_BYTES_IN_A_PROGRAM: u64 = 1 << 31;

/// What the builds of this script share. It is never held while a compiler runs.
static SCRIPT: Mutex<Script> = Mutex::new(Script {
    has_begun: false,
    has_notice: false,
    outputs: Vec::new(),
    builds: Vec::new(),
    exports: Exports::new(Vec::new()),
});

struct Script {
    has_begun: bool,
    /// Whether the notice of placeholders is linked.
    has_notice: bool,
    /// The libraries and modules of the builds that run or have succeeded.
    outputs: Vec<PathBuf>,
    builds: Vec<BuildRecord>,
    exports: Exports,
}

/// What is settled before a build begins. Its stages only read this.
struct Pipeline<'a> {
    env: &'a Env,
    settings: &'a Settings,
    name: &'a str,
    product: Product,
    package_name: String,
    package_dir: PathBuf,
    out_dir: PathBuf,
    paths: Paths,
    /// `None` unless the package is in the workspace, and its files are named from there.
    root: Option<PathBuf>,
    splits_kernels: bool,
    platform: Platform,
    /// Less than whole in a build for `cargo cuda check`.
    depth: Depth,
}

/// What a build has to tell Cargo.
struct Reply {
    watch: Watch,
    /// Whether the toolkit and the architectures are settled. What would mend an earlier error is watched already.
    has_chosen: bool,
    /// Lines for the user. They are shown even if the build fails.
    warnings: Vec<String>,
    /// Printed only if the build succeeds.
    directives: Vec<Directive>,
}

impl<'a> Pipeline<'a> {
    fn new(env: &'a Env, settings: &'a Settings, name: &'a str, product: Product, script: &Path) -> Result<Self> {
        plan::check_name(name)?;
        let out_dir = PathBuf::from(env.cargo("OUT_DIR")?);
        let package_dir = PathBuf::from(env.cargo("CARGO_MANIFEST_DIR")?);
        let paths = env.parsed("CUDA_BUILD_PATHS")?.or(settings.paths).unwrap_or(Paths::Relative);
        Ok(Self {
            depth: Setting::of_script(env).map_or(Depth::Whole, |setting| setting.get()),
            out_dir,
            root: crate::workspace::root(env, paths, &package_dir, script),
            paths,
            package_dir,
            package_name: env.cargo("CARGO_PKG_NAME")?,
            splits_kernels: variables::switch(env, variables::SPLIT)?.unwrap_or(settings.split_kernels),
            platform: env.platform()?,
            env,
            settings,
            name,
            product,
        })
    }

    fn run(&self, reply: &mut Reply) -> Result<BuildRecord> {
        let _deferred = interrupt::defer();
        let library = (self.product == Product::Library).then(|| archive::file_name(self.name, &self.platform));
        let outputs = Vec::from_iter(library.map(|name| self.out_dir.join(name)).into_iter().chain(self.module_path()));
        self.begin(&outputs)?;
        Setting::of_script(self.env).iter().for_each(|setting| reply.watch.path(&setting.0));
        let result = self.build(reply);
        if result.is_err() {
            lock(&SCRIPT).outputs.retain(|other| !outputs.contains(other));
            reply.directives.clear();
            if reply.has_chosen {
                reply.watch.always();
            }
        }
        result
    }

    fn is_check(&self) -> bool {
        self.depth != Depth::Whole
    }

    fn begin(&self, outputs: &[PathBuf]) -> Result<()> {
        let mut script = lock(&SCRIPT);
        if !script.has_begun {
            // What an earlier run of the script recorded no longer holds.
            Manifest::write(&self.out_dir, Vec::new())?;
            calls::begin_run(&self.package_dir, &self.out_dir)?;
            directive::print(&[Directive::Variable(ANNOUNCEMENT)]);
            script.has_begun = true;
        }
        if outputs.iter().any(|output| script.outputs.contains(output)) {
            return Err(Error::setting(format!("two builds of this script are named `{}`", self.name))
                .help("give each its own name"));
        }
        script.outputs.extend_from_slice(outputs);
        // A library that no longer has bindings must not leave the old ones to be included.
        let module = self.out_dir.join(format!("{}.rs", self.name));
        if !script.outputs.contains(&module) && files::read(&module).is_ok_and(|text| module::is_generated(&text)) {
            let _ = std::fs::remove_file(module);
        }
        Ok(())
    }

    /// The part of a list that this kind of output is built for.
    fn narrow(&self, archs: Archs) -> Archs {
        if self.product == Product::Ptx { archs.lowest_ptx() } else { archs }
    }

    fn build(&self, reply: &mut Reply) -> Result<BuildRecord> {
        let (env, settings, started) = (self.env, self.settings, Instant::now());
        self.check_settings()?;
        let report = env.parsed("CUDA_BUILD_REPORT")?.or(settings.report).unwrap_or(Report::Summary);
        let debug_info = env.parsed("CUDA_BUILD_DEBUG")?.or(settings.debug_info).unwrap_or(DebugInfo::Lines);
        let toolkit = choose::toolkit(env, settings, &mut reply.watch)?;
        toolkit.iter().try_for_each(|_| self.platform.check_can_load_driver())?;
        let lists = choose::Lists::new(env, settings, toolkit.as_ref())?;
        let archs = self.narrow(lists.of_build()?);
        reply.has_chosen = true;
        let runs_here = toolkit.as_ref().filter(|_| !self.platform.is_cross() && !self.is_check());
        if runs_here.is_some() {
            machine::ask();
        }
        let sources = self.sources(reply)?;

        let mut exports = Exports::new(settings.exported_includes.iter().map(|folder| self.absolute(folder)).collect());
        let mut record = match &toolkit {
            Some(toolkit) => {
                let with_archs = |source: Source| {
                    self.served_archs(reply, &source, lists.of_source(&source)?).map(|archs| (source, archs))
                };
                let sources = sources.into_iter().map(with_archs).collect::<Result<Vec<_>>>()?;
                self.compile(reply, toolkit.clone(), archs, debug_info, &sources, &mut exports)?
            }
            None => self.placeholders(reply, archs, &sources)?,
        };
        self.report(reply, &record, report, debug_info)?;
        let unfit = runs_here.and_then(|toolkit| machine::warning(toolkit, &record, report != Report::Off));
        reply.warnings.extend(unfit.map(|warning| format!("{}: {warning}", self.name)));

        let mut script = lock(&SCRIPT);
        let files = script.builds.iter().chain([&record]).flat_map(|build| &build.files);
        let bytes: u64 = files.filter_map(|path| Some(path.metadata().ok()?.len())).sum();
        if bytes >= MOST_BYTES_IN_A_PROGRAM {
            let size = bytes as f64 / 1e9;
            reply.warnings.push(format!("{}: this script has built {size:.1} GB, and {TOO_MUCH_CODE}", self.name));
        }
        if env.unwatched("CARGO_MANIFEST_LINKS").is_some() {
            script.exports.add(exports);
            // Cargo keeps the last value of each key, so they are printed in the order that they grow.
            directive::print(&script.exports.publish(&self.out_dir)?);
        }
        record.debug_info = Some(debug_info);
        record.report.clone_from(&reply.warnings);
        record.wall_ms = started.elapsed().as_millis() as u64;
        script.builds.push(record.clone());
        Manifest::write(&self.out_dir, script.builds.clone())?;
        Ok(record)
    }

    fn check_settings(&self) -> Result<()> {
        let (settings, is_library) = (self.settings, self.product == Product::Library);
        if (settings.export_device_code || !settings.exported_includes.is_empty())
            && self.env.unwatched("CARGO_MANIFEST_LINKS").is_none()
        {
            return Err(Error::setting(format!(
                "{} exports headers or device code, but has no `links` key",
                self.package_name
            ))
            .help(format!("add `links = \"{}\"` to [package] in its Cargo.toml", self.package_name)));
        }
        let texts = settings.constants.iter().chain(settings.mapped_types.iter().map(|(cpp, _)| cpp));
        if let Some(text) = texts.into_iter().find(|text| text.is_empty() || is_more_than_an_expression(text)) {
            return Err(Error::setting(format!("{text:?} is not a name of C++")).help("give one name in each string"));
        }
        if settings.bindings && !cfg!(feature = "bindings") {
            return Err(Error::setting("bindings(true) needs the Cargo feature `bindings` of cuda-build")
                .help("add `features = [\"bindings\"]` to cuda-build in [build-dependencies]"));
        }
        if settings.export_device_code && !is_library {
            return Err(Error::setting("only a library can export device code").help("end that build with compile(…)"));
        }
        Ok(())
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        files::tidy(&self.package_dir.join(path))
    }

    fn sources(&self, reply: &mut Reply) -> Result<Vec<Source>> {
        for folder in self.settings.sources.dirs.iter().map(|folder| self.absolute(folder)).collect::<Vec<_>>() {
            if reply.watch.holds_the_target_folder(&folder) && folder != self.out_dir {
                reply.warnings.push(format!(
                    "{} holds Cargo's target folder, so this script runs on every build; keep the sources in a folder of their own",
                    folder.display()
                ));
            }
            reply.watch.path(&folder);
        }
        let mut listing = self.settings.sources.list(&self.package_dir, &self.out_dir)?;
        reply.warnings.append(&mut listing.warnings);
        listing.searched.iter().for_each(|folder| reply.watch.folder(folder));
        let includes = self.settings.includes.iter().chain(&self.settings.exported_includes);
        let missing: Vec<&PathBuf> = includes.filter(|folder| !self.absolute(folder).is_dir()).collect();
        for folder in missing.iter().take(MISSING_NAMED) {
            let path = self.absolute(folder);
            reply.warnings.push(format!("include({folder:?}) matches nothing: {} is not a folder", path.display()));
        }
        if missing.len() > MISSING_NAMED {
            reply.warnings.push(format!("  and {} more folders of headers are missing", missing.len() - MISSING_NAMED));
        }
        let sources = listing.sources;
        // A crate of headers, or one that only links the toolkit's libraries, has no sources.
        let has_other_purpose =
            !self.settings.exported_includes.is_empty() || !self.settings.libraries.is_empty() || self.settings.rpath;
        if sources.is_empty()
            && !(has_other_purpose && self.product == Product::Library && self.settings.sources.dirs.is_empty())
        {
            return Err(Error::setting(format!("the build `{}` has no sources", self.name))
                .help("add some with file(…) or dir(…), and check the patterns of exclude(…)"));
        }
        Ok(sources)
    }

    fn module_path(&self) -> Option<PathBuf> {
        (self.product != Product::Library || self.settings.bindings)
            .then(|| self.out_dir.join(format!("{}.rs", self.name)))
    }

    /// Writes the module, and removes the files of sources that are gone.
    fn write_module(&self, modules: &[Module], is_placeholder: bool, bindings: &str) -> Result<Vec<PathBuf>> {
        let Some(path) = self.module_path() else { return Ok(Vec::new()) };
        let paths: Vec<PathBuf> = modules.iter().map(|module| module.path.clone()).collect();
        let is_ours =
            |path: &Path| path.extension().is_some_and(|extension| extension == "ptx" || extension == "fatbin");
        files::remove_others(&self.out_dir.join(self.name), &paths, is_ours);
        let images = module::source(self.product, modules, is_placeholder, self.platform.is_msvc());
        files::write(&path, (images + bindings).as_bytes())?;
        Ok(paths)
    }

    fn placeholders(&self, reply: &mut Reply, archs: Archs, sources: &[Source]) -> Result<BuildRecord> {
        let is_linked = self.settings.relocatable() && self.product == Product::Fatbin;
        let apart =
            sources.iter().filter(|source| !is_linked || source.options.archs.is_some() || source.language.is_image());
        let modules =
            plan::modules(&self.out_dir, self.name, self.product, is_linked, apart.map(|source| source.path.as_path()));
        let variable = skipped_by(self.env).unwrap_or_default();
        modules.iter().try_for_each(|module| files::write(&module.path, module::placeholder().as_bytes()))?;
        if !sources.is_empty() && !std::mem::replace(&mut lock(&SCRIPT).has_notice, true) {
            directive::print(&placeholder::notice(
                self.env,
                &self.platform,
                &self.out_dir,
                &self.package_name,
                variable,
            ));
        }
        let bindings = self.bindings_from_copy(reply)?;
        let files = self.write_module(&modules, true, &bindings)?;
        Ok(BuildRecord {
            files,
            skipped_by: Some(variable.to_owned()),
            ..BuildRecord::new(self.name, self.product, archs)
        })
    }

    fn report(&self, reply: &mut Reply, record: &BuildRecord, report: Report, debug_info: DebugInfo) -> Result<()> {
        let (name, archs) = (self.name, &record.archs);
        let Some(toolkit) = &record.toolkit else {
            let variable = skipped_by(self.env).unwrap_or_default();
            reply
                .warnings
                .push(format!("{name}: not compiled, because {variable} is set; this build has only placeholders"));
            return Ok(());
        };
        if self.is_check() {
            return Ok(());
        }
        if report != Report::Off && !record.sources.is_empty() {
            let (count, lines) = kernel_lines(&record.kernels, report);
            let kernels = match count {
                0 if archs.targets().iter().all(|target| !target.machine_code) => {
                    "PTX has no resource usage until `cargo cuda report`".to_owned()
                }
                1 => "1 kernel".to_owned(),
                count => format!("{count} kernels"),
            };
            let own_list = |source: &crate::manifest::SourceRecord| {
                let own = source
                    .archs
                    .as_ref()
                    .filter(|own| own.iter().any(|arch| !archs.iter().any(|listed| listed == arch)))?;
                Some(format!(", {} for {own}", source.path.file_name()?.to_string_lossy()))
            };
            let exceptions: String = record.sources.iter().filter_map(own_list).take(3).collect();
            reply.warnings.push(format!(
                "{name}: CUDA {} for {archs} (from {}){exceptions}; {kernels}",
                toolkit.version,
                archs.origin()
            ));
            reply.warnings.extend(lines);
        }
        match debug_info {
            DebugInfo::Full if !self.settings.budgets.is_empty() => {
                reply.warnings.push(format!("{name}: budgets are not checked under -G"))
            }
            _ => reply.warnings.extend(check_budgets(&self.settings.budgets, &record.kernels)?),
        }
        Ok(())
    }
}

impl Reply {
    fn new(env: &Env) -> Self {
        Self { watch: Watch::new(env), has_chosen: false, warnings: Vec::new(), directives: Vec::new() }
    }

    /// Tells Cargo. A script that is about to fail is run again anyway, and needs nothing watched.
    fn finish(self, env: &Env, script_goes_on: bool) {
        let mut directives: Vec<Directive> = self.warnings.into_iter().map(Directive::Warning).collect();
        if script_goes_on {
            directives.extend(self.watch.directives(env));
        }
        directives.extend(self.directives);
        directive::print(&directives);
    }
}
