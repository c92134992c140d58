//! Whether a script's device code covers the architectures that were asked for.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build::{Arch, Archs, Target, Variant};
use cuda_build_formats::programs::Kind;
use cuda_build_toolkit::Toolkit;
use cuda_build_toolkit::gpu::Driver;

use super::code::{Unit, archs, images};
use super::script::Outputs;
use crate::device_code::coverage::{is_excepted, serves};
use crate::launcher::record::Served;
use crate::ui::columns::joined;

/// What the code has to cover.
pub struct Request<'a> {
    pub archs: &'a Archs,
    /// Files and kernels that may lack code.
    pub except: &'a [String],
    /// An entry is named after its list, so PTX for an older GPU does not count there, though it would run.
    pub is_matrix_entry: bool,
}

impl Request<'_> {
    /// PTX counts only where PTX is all that a file can hold, or all that was asked for. Otherwise a build that
    /// ignored the list would pass by the PTX that nvcc adds for its oldest GPU.
    fn is_covered(&self, group: &[&Unit], target: &Target) -> bool {
        let is_too_narrow =
            |arch: Arch| (arch.variant(), target.arch.variant()) == (Variant::Specific, Variant::Family);
        let is_listed =
            |arch: Arch| !self.is_matrix_entry || self.archs.iter().any(|own| own.number() == arch.number());
        let takes_ptx = group[0].is_bare || !target.machine_code;
        let counted = images(group).into_iter().filter(|it| it.kind == Kind::Sass || (takes_ptx && is_listed(it.arch)));
        counted.filter(|it| !is_too_narrow(it.arch)).any(|it| serves(it, Arch::new(target.arch.number())))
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
    pub fn driver_error(&self, driver: &Driver, toolkit: &Toolkit) -> Option<String> {
        // Prebuilt code may be of any release.
        self.calls().next()?;
        driver.refusal(toolkit.version(), &Vec::from_iter(self.modules(|_| true).iter().filter_map(|it| archs(it, ""))))
    }

    /// A line for each module that lacks code.
    pub fn uncovered(&self, request: &Request<'_>) -> BTreeSet<String> {
        let line = |group: Vec<&Unit>| {
            let lacks = |target: &&Target| !request.is_covered(&group, target);
            let missing: Vec<Arch> = request.archs.targets().iter().filter(lacks).map(|target| target.arch).collect();
            let has = Some(joined(images(&group), " ")).filter(|text| !text.is_empty());
            let (name, has) = (&group[0].name, has.unwrap_or("no image".to_owned()));
            (!missing.is_empty()).then(|| format!("{name} has {has}, and lacks {}", joined(&missing, " ")))
        };
        let unreadable = self.unreadable.iter().map(|failure| failure.message.clone());
        let modules = self.modules(|unit| !is_excepted(request.except, [&*unit.name], &unit.symbols));
        modules.into_iter().filter_map(line).chain(unreadable).collect()
    }

    /// A line for each source whose macros still spell a target that the list replaced.
    pub fn wrong_arch_macros(&self) -> BTreeSet<String> {
        let line = |call: &Served| {
            let name = call.source.as_ref()?.path.file_name()?.to_string_lossy();
            let macros = Vec::from_iter(call.overruled.iter().map(|it| format!("-D{it}"))).join(" ");
            (!macros.is_empty()).then(|| format!("{name} is compiled with {macros}"))
        };
        self.calls().filter_map(line).collect()
    }

    /// What the user can do about missing code.
    pub fn help(&self) -> &'static str {
        match () {
            () if self.calls().any(|call| !call.pins.is_empty()) => {
                "its script pins an `a` or `f` target, which runs on no other GPU: ask for that one, or leave the crate out"
            }
            () if self.calls().next().is_none() => {
                "the launcher saw no call of nvcc from it: its code is prebuilt, or its script has its own way to nvcc, \
                 or keeps files from another build, which you can delete"
            }
            () => "`--verbose` shows each call of nvcc as given and as run; a cubin holds only one architecture",
        }
    }
}
