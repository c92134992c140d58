//! Putting the user's list in the place of a call's own.

use cuda_build::{Arch, Archs, Target, Variant};
use cuda_build_formats::options::Argument;

use super::call::{Call, Phase};

/// What happens to the architectures of one call.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Replacement {
    /// The flags to use; `None` if the call's own stay.
    pub flags: Option<Vec<String>>,
    /// The call's `a` and `f` targets that stay, though the list does not have them.
    pub pins: Vec<Arch>,
}

/// Each name in the value of `-gencode`, `-arch` or `-code`, such as `compute_90a` or `lto_80`.
fn names(argument: &Argument) -> impl Iterator<Item = &str> {
    argument.value.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

pub fn archs_in(argument: &Argument) -> impl Iterator<Item = Arch> {
    names(argument).filter_map(|name| name.split_once('_')?.1.parse().ok())
}

fn is_pin(arch: &Arch) -> bool {
    arch.variant() != Variant::Plain
}

/// `given` has the call's architecture flags, with those of nvcc's variables.
/// `compute_cap` is the value of `CUDA_COMPUTE_CAP`.
pub fn replace(call: &Call, given: &[Argument], list: &Archs, compute_cap: Option<u32>) -> Replacement {
    let own: Vec<Arch> = given.iter().flat_map(archs_in).collect();
    let mut pins: Vec<Arch> = own.iter().copied().filter(is_pin).collect();
    pins.sort();
    pins.dedup();
    let pinned: Vec<&Argument> = given.iter().filter(|argument| archs_in(argument).any(|arch| is_pin(&arch))).collect();
    let unlisted = || pins.iter().copied().filter(|pin| list.iter().all(|arch| arch != *pin)).collect();

    // From 90 on, cudaforge adds a suffix to the number that it was told. That is no reason to drop the rest of a list.
    let is_echo = call.is_from_cudaforge()
        && pins.iter().all(|pin| Some(pin.number()) == compute_cap)
        && list.iter().any(|arch| Some(arch.number()) != compute_cap || (is_pin(&arch) && !pins.contains(&arch)));
    // `-arch` and `-code` are one target in two flags.
    let is_all_pinned = pinned.len() == given.len() || pinned.iter().any(|argument| argument.name == "--gpu-code");
    if !pins.is_empty() && is_all_pinned && !is_echo {
        return Replacement { flags: None, pins: unlisted() };
    }

    let mut archs = list.iter();
    let is_ptx_like = call.has("--optix-ir") || call.has("--ltoir");
    let flags = match if is_ptx_like { Some(Phase::Ptx) } else { call.phase() } {
        // These hold one architecture. PTX runs on later GPUs, and a script may ask for a cubin of each.
        Some(Phase::Ptx) => archs.next().map(|lowest| format!("-arch={}", lowest.virtual_name())),
        Some(Phase::Cubin) => {
            let arch = list.iter().find(|arch| own.iter().any(|own| own.number() == arch.number())).or(archs.next());
            arch.map(|arch| format!("-gencode=arch={},code={arch}", arch.virtual_name()))
        }
        _ => None,
    };
    if let Some(flag) = flags {
        return Replacement { flags: Some(vec![flag]), pins: Vec::new() };
    }

    let (pinned, pins) = match is_echo && list.iter().any(|arch| is_pin(&arch) && Some(arch.number()) == compute_cap) {
        true => (Vec::new(), Vec::new()),
        false => (pinned, unlisted()),
    };
    let is_served = |target: &&Target| {
        let kept = pinned.iter().flat_map(|argument| archs_in(argument));
        kept.filter(is_pin)
            .any(|pin| pin == target.arch || (pin.number() == target.arch.number() && !is_pin(&target.arch)))
    };
    let gives_lto = |argument: &Argument| names(argument).any(|name| name.starts_with("lto_"));
    let is_lto = !call.sources().is_empty() && (call.has("--dlink-time-opt") || given.iter().any(gives_lto));
    // nvcc cannot compile and optimise at link time for a list in one call, so one that links gets machine code too.
    let kinds = [("lto", is_lto), ("sm", !is_lto || call.phase().is_none())];
    let mut flags: Vec<String> = pinned.iter().flat_map(|argument| argument.words.clone()).collect();
    for target in list.targets().iter().filter(|target| !is_served(target)) {
        let (name, source) = (target.arch.short_name(), target.arch.virtual_name());
        let wanted = kinds.iter().filter(|(_, is_wanted)| *is_wanted && target.machine_code);
        let codes = wanted.map(|(kind, _)| format!("{kind}_{name}")).chain(target.ptx.then(|| source.clone()));
        flags.extend(codes.map(|code| format!("-gencode=arch={source},code={code}")));
    }
    Replacement { flags: Some(flags), pins }
}

#[cfg(test)]
mod tests {
    use cuda_build_formats::options::Role;
    use cuda_build_formats::shell::quoted_words;
    use cuda_build_toolkit::arch::{ListRequest, Support};

    use super::*;

    /// The codes that the call gets, or "kept", and its pins.
    fn replaced(line: &str, list: &str) -> String {
        let request = ListRequest::new(list.parse().unwrap(), "the test");
        let archs: Vec<Arch> = request.named().collect();
        let list = request.resolve(&Support { toolkit: String::new(), archs: &archs, gpus: &Vec::new }, 0).unwrap();
        let call = Call::parse(&quoted_words(line), &|_| None);
        let given: Vec<_> = call.with_role(Role::Arch).cloned().collect();
        let Replacement { flags, pins } = replace(&call, &given, &list, Some(archs[0].number()));
        let flags = flags.unwrap_or(vec!["kept".into()]);
        let codes = flags.iter().filter_map(|flag| flag.rsplit('=').next()).map(str::to_owned);
        Vec::from_iter(codes.chain(pins.iter().map(|pin| format!("({pin})")))).join(" ")
    }

    #[test]
    fn each_kind_of_call_gets_what_it_can_hold() {
        let forge = "-gencode=arch=compute_90a,code=sm_90a --default-stream per-thread";
        for (line, list, expected) in [
            ("-c k.cu", "80,90", "sm_80 sm_90 compute_90"),
            ("-c k.cu -arch=native -gencode arch=compute_35,code=sm_35", "90a", "sm_90a"),
            ("-ptx k.cu -arch=sm_90", "80,90", "compute_80"),
            ("-cubin k.cu -arch=sm_90", "80,90", "sm_90"),
            ("-cubin k.cu -arch=sm_70", "80,90", "sm_80"),
            ("-dc k.cu --generate-code=arch=compute_75,code=[lto_75]", "80-real", "lto_80"),
            ("-dlink -dlto k.o -arch=sm_75", "80-real", "sm_80"),
            ("-c k.cu -arch=sm_90a", "80", "kept (sm_90a)"),
            ("-c k.cu -arch=sm_90a", "90a", "kept"),
            ("-c k.cu -arch=compute_100 -code=sm_100f", "80", "kept (sm_100f)"),
            ("-c k.cu -arch=sm_75 -gencode=arch=compute_90a,code=sm_90a", "86,90", "sm_90a sm_86 (sm_90a)"),
            (&format!("{forge} -c k.cu"), "90", "kept (sm_90a)"),
            (&format!("{forge} -c k.cu"), "80,90", "kept (sm_90a)"),
            (&format!("{forge} -c k.cu"), "90,100", "sm_90a sm_100 compute_100 (sm_90a)"),
            (&format!("{forge} --ptx k.cu"), "90,100", "compute_90"),
            (&format!("{} -c k.cu", forge.replace("90", "100")), "100f", "sm_100f"),
        ] {
            assert_eq!(replaced(line, list), expected, "{line} for {list}");
        }
    }
}
