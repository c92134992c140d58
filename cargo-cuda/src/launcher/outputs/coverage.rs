//! Whether a script's device code covers the architectures that were asked for.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build::{Arch, Archs, Target, Variant};
use cuda_build_formats::glob::glob_matches;
use cuda_build_formats::names::kernel_matches;
use cuda_build_toolkit::Toolkit;
use cuda_build_toolkit::gpu::Driver;

use super::code::Unit;
use super::script::Outputs;
use crate::launcher::record::Served;
use crate::ui::columns::joined;

/// What the code has to cover.
pub struct Request<'a> {
    pub archs: &'a Archs,
    /// Files and kernels that may lack code.
    pub except: &'a [String],
    /// Whether the result is named after the list. PTX for an older GPU then does not do, though it would run.
    pub is_label: bool,
}

impl Request<'_> {
    /// PTX counts only where PTX is all that a file can hold, or all that was asked for. Otherwise a build that
    /// ignored the list would pass by the PTX that nvcc adds for its oldest GPU.
    fn is_covered(&self, unit: &Unit, target: &Target) -> bool {
        let gpu = Arch::new(target.arch.number());
        let is_too_narrow =
            |arch: &Arch| arch.variant() == Variant::Specific && target.arch.variant() == Variant::Family;
        let is_listed = |arch: &Arch| !self.is_label || self.archs.iter().any(|own| own.number() == arch.number());
        let takes_ptx = unit.is_bare || !target.machine_code;
        unit.machine_code.iter().any(|arch| arch.machine_code_runs_on(gpu) && !is_too_narrow(arch))
            || (takes_ptx
                && unit.ptx.iter().any(|arch| arch.ptx_runs_on(gpu) && !is_too_narrow(arch) && is_listed(arch)))
    }

    fn excuses(&self, unit: &Unit) -> bool {
        let is_named = |symbol: &String| self.except.iter().any(|pattern| kernel_matches(pattern, symbol));
        self.except.iter().any(|pattern| glob_matches(pattern, &unit.name))
            || (!unit.symbols.is_empty() && unit.symbols.iter().all(is_named))
    }
}

impl Outputs {
    /// The units that `is_meant`, in groups of which a GPU needs one. A script may make a bare file of the same kernels
    /// for each architecture, and choose when the program runs.
    fn modules(&self, is_meant: impl Fn(&Unit) -> bool) -> Vec<Vec<&Unit>> {
        let (mut groups, mut bare) = (Vec::new(), BTreeMap::<BTreeSet<&String>, Vec<&Unit>>::new());
        for unit in self.units().filter(|unit| is_meant(unit)) {
            match unit.is_bare && !unit.symbols.is_empty() {
                true => bare.entry(unit.symbols.iter().collect()).or_default().push(unit),
                false => groups.push(vec![unit]),
            }
        }
        groups.extend(bare.into_values());
        groups
    }

    /// Why `driver` would refuse this code, which `toolkit` made.
    pub fn refusal(&self, driver: &Driver, toolkit: &Toolkit) -> Option<String> {
        let list = |group: Vec<&Unit>| {
            let machine_code = Vec::from_iter(group.iter().flat_map(|unit| unit.machine_code.clone()));
            Archs::of_images(&machine_code, &Vec::from_iter(group.iter().flat_map(|unit| unit.ptx.clone())), "")
        };
        // Prebuilt code may be of any release.
        self.records().next()?;
        driver.refusal(toolkit.version(), &Vec::from_iter(self.modules(|_| true).into_iter().filter_map(list)))
    }

    /// A line for each module that lacks code.
    pub fn gaps(&self, request: &Request<'_>) -> BTreeSet<String> {
        let line = |group: Vec<&Unit>| {
            let lacks = |target: &&Target| !group.iter().any(|unit| request.is_covered(unit, target));
            let missing: Vec<Arch> = request.archs.targets().iter().filter(lacks).map(|target| target.arch).collect();
            let machine_code = group.iter().flat_map(|unit| &unit.machine_code).map(Arch::to_string);
            let ptx = group.iter().flat_map(|unit| &unit.ptx).map(|arch| arch.virtual_name());
            let has = Some(Vec::from_iter(machine_code.chain(ptx)).join(" ")).filter(|text| !text.is_empty());
            let (name, has) = (&group[0].name, has.unwrap_or("no image".to_owned()));
            (!missing.is_empty()).then(|| format!("{name} has {has}, and lacks {}", joined(&missing, " ")))
        };
        let unreadable = self.unreadable.iter().map(|failure| failure.message.clone());
        self.modules(|unit| !request.excuses(unit)).into_iter().filter_map(line).chain(unreadable).collect()
    }

    /// A line for each source whose macros still spell a target that the list replaced.
    pub fn overruled(&self) -> BTreeSet<String> {
        let line = |call: &Served| {
            let name = call.source.as_ref()?.path.file_name()?.to_string_lossy();
            let macros = Vec::from_iter(call.overruled.iter().map(|it| format!("-D{it}"))).join(" ");
            (!macros.is_empty()).then(|| format!("{name} is compiled with {macros}"))
        };
        self.records().filter_map(line).collect()
    }

    /// What the user can do about the gaps.
    pub fn help(&self) -> &'static str {
        match () {
            () if self.records().any(|record| !record.pins.is_empty()) => {
                "its script pins an `a` or `f` target, which runs on no other GPU: ask for that one, or leave the crate out"
            }
            () if self.records().next().is_none() => {
                "the launcher saw no call of nvcc from it: its code is prebuilt, or its script has its own way to nvcc, \
                 or keeps files from another build, which you can delete"
            }
            () => "`--verbose` shows each call of nvcc as given and as run; a cubin holds only one architecture",
        }
    }
}
