//! A foreign script's build, in the form in which cuda-build records its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cuda_build::manifest::{BuildRecord, Outcome, Product, SourceRecord, ToolkitRecord};
use cuda_build::{Archs, DebugInfo, Kernel, Report, kernel_lines};

use super::code;
use super::script::Outputs;
use crate::files::package::has_extension;
use crate::launcher::environment::Launcher;
use crate::launcher::record::Served;
use crate::ui::columns::joined;
use crate::ui::words::count;

/// How many files a warning names.
const MOST_NAMED: usize = 3;

impl Outputs {
    /// `None` if the script made no device code.
    pub fn build_record(&self, launcher: &Launcher, report: Report) -> Option<BuildRecord> {
        let origin = launcher.archs.as_ref().map_or("its build script", Archs::origin);
        let archs = code::archs(&Vec::from_iter(self.units()), origin)?;
        let (version, kernels, sources) = (launcher.toolkit.version().to_string(), self.kernels(), self.sources());

        let (total, lines) = kernel_lines(&kernels, report);
        let mut figures = count(total, "kernel");
        if self.units().any(|unit| unit.machine_code.is_empty()) {
            figures.push_str(", and PTX that has no resource usage until `cargo cuda report`");
        }
        let title = format!("CUDA {version} for {archs} (from {origin}); {figures}");
        let levels: Vec<_> = self.calls().filter(|it| it.source.is_some()).map(|it| it.debug_info).collect();
        Some(BuildRecord {
            bound_kernels: Default::default(),
            name: "nvcc".to_owned(),
            product: Product::Library,
            toolkit: Some(ToolkitRecord { version, nvcc: launcher.toolkit.nvcc().to_owned() }),
            archs,
            debug_info: [DebugInfo::Full, DebugInfo::None, DebugInfo::Lines].into_iter().find(|it| levels.contains(it)),
            rdc: self.units().any(|unit| unit.is_relocatable),
            files: self.final_files(),
            kernels,
            report: [title].into_iter().chain(lines).filter(|_| report != Report::Off).collect(),
            warnings: Some(self.compiler_messages()),
            warning_lines: None,
            skipped_by: None,
            runtime_dirs: Vec::new(),
            compile_commands: None,
            wall_ms: self.wall_ms(),
            sources,
        })
    }

    /// What each call printed, if anything.
    pub fn compiler_messages(&self) -> Vec<String> {
        self.calls().map(|call| call.messages.clone()).filter(|text| !text.is_empty()).collect()
    }

    /// The script's own choices that the user should know of.
    pub fn warnings(&self) -> Vec<String> {
        let names = |is_meant: fn(&Served) -> bool| {
            let sources = self.calls().filter(|call| is_meant(call)).filter_map(|it| it.source.as_ref());
            let names: BTreeSet<_> = sources.filter_map(|it| Some(it.path.file_name()?.to_string_lossy())).collect();
            let first = joined(names.iter().take(MOST_NAMED), ", ");
            match names.len() {
                0 => None,
                1..=MOST_NAMED => Some(first),
                all => Some(format!("{first} and {} more", all - MOST_NAMED)),
            }
        };
        let debug = names(|call| call.keeps_device_debug).map(|files| {
            format!(
                "its script compiles {files} with `-G`, so those kernels are not optimised and run many times slower; \
                 CUDA_BUILD_DEBUG=lines builds without it"
            )
        });
        let pins = Vec::from_iter(self.calls().flat_map(|call| &call.pins).collect::<BTreeSet<_>>());
        let pinned = names(|call| !call.pins.is_empty())
            .map(|files| format!("its script pins {} for {files}, and that is kept", joined(&pins, " ")));
        debug.into_iter().chain(pinned).collect()
    }

    fn sources(&self) -> Vec<SourceRecord> {
        let mut sources = Vec::new();
        for call in self.calls() {
            let Some(mut source) = call.source.clone() else { continue };
            if self.has_run() && !self.is_new(call) {
                (source.outcome, source.steps) = (Outcome::Fresh, Vec::new());
            }
            source.reason.get_or_insert_with(|| "its script asked for it".to_owned());
            sources.push(source);
        }
        sources.sort_by(|one, other| one.path.cmp(&other.path));
        sources
    }

    /// From the start of the first call to the end of the last.
    fn wall_ms(&self) -> u64 {
        let has_run = self.has_run();
        let calls = self.calls().filter(|call| !has_run || self.is_new(call));
        let times: Vec<_> = calls.flat_map(|call| call.time).collect();
        let span = || times.iter().max()?.duration_since(*times.iter().min()?).ok();
        span().unwrap_or_default().as_millis() as u64
    }

    /// Each kernel once for each architecture, with the figures of the device link if there is one.
    fn kernels(&self) -> Vec<Kernel> {
        let mut units = Vec::from_iter(self.units());
        units.sort_by_key(|unit| unit.is_relocatable);
        let mut kernels = BTreeMap::new();
        for kernel in units.into_iter().flat_map(|unit| &unit.kernels) {
            kernels.entry((&kernel.symbol, kernel.arch)).or_insert(kernel);
        }
        kernels.into_values().cloned().collect()
    }

    /// The files with device code. Objects count only where no library holds them.
    fn final_files(&self) -> Vec<PathBuf> {
        let files = self.files.iter().filter(|(_, code)| !code.units.is_empty()).map(|(path, _)| path.clone());
        let mut files: Vec<PathBuf> = files.collect();
        if files.iter().any(|path| has_extension(path, &["a", "so"])) {
            files.retain(|path| !has_extension(path, &["o", "obj"]));
        }
        files
    }
}
