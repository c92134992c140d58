//! From what was asked for to the exact images to build.

use std::collections::BTreeSet;
use std::fmt;

use cuda_build_formats::{Error, Result};
use serde::{Deserialize, Serialize};

use super::list::{Code, Dialect, Entry, Selector};
use super::{Arch, ArchList, IntoArchList, Variant};
use crate::base::env::Env;

/// The images built for one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// The architecture.
    pub arch: Arch,
    /// Whether machine code (SASS) is built.
    pub machine_code: bool,
    /// Whether PTX is kept, for the driver to compile.
    pub ptx: bool,
}

/// As it would be written in a list, such as `90+PTX`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match (self.machine_code, self.ptx) {
            (true, true) => "+PTX",
            (true, false) => "",
            (false, _) => "-virtual",
        };
        write!(f, "{}{suffix}", self.arch.short_name())
    }
}

/// A resolved list: never empty, in numeric order, and supported by the toolkit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archs {
    targets: Vec<Target>,
    origin: String,
}

impl Archs {
    /// The list that a build turned out to have. `None` if it has no image.
    pub fn of_images(machine_code: &[Arch], ptx: &[Arch], origin: &str) -> Option<Self> {
        let mut targets = Vec::<Target>::new();
        for &arch in machine_code.iter().chain(ptx) {
            if let Err(at) = targets.binary_search_by_key(&arch, |target| target.arch) {
                targets
                    .insert(at, Target { arch, machine_code: machine_code.contains(&arch), ptx: ptx.contains(&arch) });
            }
        }
        (!targets.is_empty()).then(|| Self { targets, origin: origin.to_owned() })
    }

    /// Each architecture, with the kinds of code built for it.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// The architectures alone.
    pub fn iter(&self) -> impl Iterator<Item = Arch> + '_ {
        self.targets.iter().map(|target| target.arch)
    }

    /// Which setting chose the list, in words.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Whether some of its machine code runs on `gpu`.
    pub fn has_machine_code_for(&self, gpu: Arch) -> bool {
        self.targets.iter().any(|target| target.machine_code && target.arch.machine_code_runs_on(gpu))
    }

    /// Whether `gpu` can run it only once the driver has compiled its PTX.
    pub fn needs_jit_on(&self, gpu: Arch) -> bool {
        !self.has_machine_code_for(gpu) && self.targets.iter().any(|target| target.ptx && target.arch.ptx_runs_on(gpu))
    }

    /// The machine code alone.
    pub fn without_ptx(mut self) -> Self {
        self.targets.iter_mut().for_each(|target| target.ptx = false);
        self
    }

    /// PTX for the lowest architecture, and nothing else.
    pub fn lowest_ptx(mut self) -> Self {
        self.targets.truncate(1);
        self.targets.iter_mut().for_each(|target| (target.machine_code, target.ptx) = (false, true));
        self
    }
}

impl fmt::Display for Archs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.targets.iter().map(Target::to_string).collect::<Vec<_>>().join(" "))
    }
}

impl IntoArchList for &Archs {
    fn into_arch_list(self) -> Result<ArchList> {
        let entry = |target: &Target| {
            let code = match (target.machine_code, target.ptx) {
                (true, true) => Code::Both,
                (true, false) => Code::Machine,
                (false, _) => Code::Ptx,
            };
            Entry { selector: Selector::One(target.arch), code, optional: false }
        };
        Ok(ArchList(self.targets.iter().map(entry).collect()))
    }
}

/// What a toolkit and a machine offer.
pub struct Support<'a> {
    /// Such as "CUDA 13.2".
    pub toolkit: String,
    /// In numeric order.
    pub archs: &'a [Arch],
    /// Gives this machine's GPUs.
    pub gpus: &'a dyn Fn() -> Vec<Arch>,
}

/// A list, and who asked for it.
#[derive(Clone, Debug)]
pub struct ListRequest {
    list: ArchList,
    origin: String,
}

impl ListRequest {
    /// `origin` says in messages who asked.
    pub fn new(list: ArchList, origin: impl Into<String>) -> Self {
        Self { list, origin: origin.into() }
    }

    /// The first setting in the order of precedence. `gpus` is asked only if none is set.
    pub fn choose(env: &Env, script: Option<&ArchList>, gpus: &dyn Fn() -> Vec<Arch>) -> Result<Self> {
        let variable = |name: &str, dialect| {
            let text = env.text(name)?;
            let origin = match env.unwatched(&format!("CARGO_CUDA_PINNED_{name}")) == Some(text.as_ref()) {
                true => format!("the pin {} in Cargo.toml", text.trim()),
                false => format!("{name}={}", text.trim()),
            };
            Some(
                ArchList::parse(&text, dialect)
                    .map_err(|error| error.within(format!("in {origin}")))
                    .map(|list| Self::new(list, origin)),
            )
        };
        variable("CUDA_ARCHS", Dialect::Own)
            .or_else(|| variable("CUDAARCHS", Dialect::CMake))
            .or_else(|| variable("CUDA_COMPUTE_CAP", Dialect::Own))
            .or_else(|| variable("CUDA_ARCH", Dialect::Own))
            .or_else(|| script.map(|list| Ok(Self::new(list.clone(), "build.rs"))))
            .or_else(|| variable("TORCH_CUDA_ARCH_LIST", Dialect::Torch))
            .unwrap_or_else(|| match gpus().is_empty() {
                true => Ok(Self::new("all-major".parse()?, "the default, all-major")),
                false => Ok(Self::new("native".parse()?, "this machine's GPUs")),
            })
    }

    /// Architectures that the list names outright. They stand in for a toolkit where there is none.
    pub fn named(&self) -> impl Iterator<Item = Arch> + '_ {
        self.list.0.iter().filter_map(|entry| match entry.selector {
            Selector::One(arch) => Some(arch),
            _ => None,
        })
    }

    /// The exact images to build, without the architectures below `min`.
    pub fn resolve(&self, support: &Support<'_>, min: u32) -> Result<Archs> {
        let asked = |error: Error| error.within(format!("asked for by {}", self.origin));
        let mut wanted = Vec::new();
        for entry in &self.list.0 {
            for (arch, code) in expand(entry, support).map_err(asked)? {
                match (arch.number() >= min, support.archs.contains(&arch)) {
                    (true, true) => wanted.push((arch, code)),
                    (true, false) => {
                        let is_local = entry.selector == Selector::Native;
                        match nearest(arch, code, support).filter(|(nearest, _)| is_local && nearest.number() >= min) {
                            Some(nearest) => wanted.push(nearest),
                            None if entry.optional => {}
                            None => return Err(asked(unsupported(arch, is_local, support))),
                        }
                    }
                    (false, _) => {}
                }
            }
        }
        if wanted.iter().all(|&(_, code)| code == Code::Unstated) {
            let highest = wanted.iter().map(|&(arch, _)| arch).filter(|arch| arch.variant() == Variant::Plain).max();
            wanted.extend(highest.map(|arch| (arch, Code::Ptx)));
        }
        let mut targets = Vec::new();
        for arch in Vec::from_iter(BTreeSet::from_iter(wanted.iter().map(|&(arch, _)| arch))) {
            let mut target = Target { arch, machine_code: false, ptx: false };
            for &(other, code) in &wanted {
                target.machine_code |= other == arch && code != Code::Ptx;
                target.ptx |= other == arch && matches!(code, Code::Ptx | Code::Both);
            }
            targets.push(target);
        }
        check(&targets, min).map_err(asked)?;
        Ok(Archs { targets, origin: self.origin.clone() })
    }
}

fn expand(entry: &Entry, support: &Support<'_>) -> Result<Vec<(Arch, Code)>> {
    let plain = || support.archs.iter().copied().filter(|arch| arch.variant() == Variant::Plain);
    let archs: Vec<Arch> = match entry.selector {
        Selector::One(arch) => vec![arch],
        Selector::Native => (support.gpus)(),
        Selector::All => plain().collect(),
        Selector::AllMajor => plain().filter(|&arch| arch.minor() == 0 || Some(arch) == plain().next()).collect(),
    };
    if archs.is_empty() && entry.selector == Selector::Native && !entry.optional {
        return Err(Error::setting("`native` needs a GPU, and none was found")
            .help("name the GPUs to build for, such as CUDA_ARCHS=80,90, or use `all-major`"));
    }
    let mut pairs: Vec<_> = archs.iter().map(|&arch| (arch, entry.code)).collect();
    if matches!(entry.selector, Selector::All | Selector::AllMajor) && entry.code == Code::Unstated {
        pairs.extend(archs.iter().rfind(|arch| arch.minor() == 0).map(|&arch| (arch, Code::Ptx)));
    }
    Ok(pairs)
}

/// The best code for a GPU that is newer than the toolkit: machine code of its family, or else PTX.
fn nearest(gpu: Arch, code: Code, support: &Support<'_>) -> Option<(Arch, Code)> {
    let best = |runs_on: fn(Arch, Arch) -> bool| {
        support.archs.iter().copied().rfind(|&arch| arch.variant() == Variant::Plain && runs_on(arch, gpu))
    };
    let with_ptx = if code == Code::Ptx { code } else { Code::Both };
    best(Arch::machine_code_runs_on).map(|arch| (arch, code)).or_else(|| Some((best(Arch::ptx_runs_on)?, with_ptx)))
}

/// `is_local` says that `arch` is a GPU of this machine.
fn unsupported(arch: Arch, is_local: bool, support: &Support<'_>) -> Error {
    let known =
        support.archs.iter().filter(|known| known.variant() == Variant::Plain || arch.variant() != Variant::Plain);
    let other = match support.archs {
        [lowest, ..] if arch < *lowest => match arch.number() {
            50.. => ", or use CUDA 12.9",
            35.. => ", or use CUDA 11.8",
            _ => "",
        },
        [.., highest] if arch.number() > highest.number() => ", or use a newer toolkit",
        _ if arch.number() == 101 => ", or write 110, its name from CUDA 13 on",
        _ if arch.number() == 110 => ", or write 101, its name before CUDA 13",
        _ => "",
    };
    let help = match is_local {
        true => "name other GPUs to build for in CUDA_ARCHS".to_owned(),
        false => format!("write `{}?` to skip it where it is unsupported", arch.short_name()),
    };
    Error::setting(format!("{} cannot build {arch}", support.toolkit))
        .note(format!("it supports: {}", known.map(|known| known.short_name()).collect::<Vec<_>>().join(" ")))
        .help(help + other)
}

fn check(targets: &[Target], min: u32) -> Result<()> {
    if targets.is_empty() {
        return Err(match min {
            0 => Error::setting("no architecture is left to build")
                .help("add one that this toolkit supports, without `?`"),
            _ => Error::setting(format!("min_arch({min}) leaves no architecture to build")).help(format!(
                "add {min} or later to the list, or let build.rs leave these sources out by asking `resolve_archs()`"
            )),
        });
    }
    let machine: Vec<Arch> = targets.iter().filter(|target| target.machine_code).map(|target| target.arch).collect();
    match machine.iter().find(|arch| arch.variant() == Variant::Family && machine.contains(&Arch::new(arch.number()))) {
        Some(family) => {
            Err(Error::setting(format!("nvcc cannot build machine code for both sm_{} and {family}", family.number()))
                .help(format!("keep {}: it runs on the same GPUs", family.short_name())))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
#[path = "resolve_tests.rs"]
mod tests;
