//! The changes that the launcher makes to a call: its architectures, its debug information, `-fPIC` and its threads.

use cuda_build::{Arch, Archs, DebugInfo};
use cuda_build_formats::options::{self, Argument, Role};
use cuda_build_toolkit::Env;

use super::call::{Call, Phase, Purpose};
use super::{archs, macros};
use crate::launcher::record;

const DEVICE_DEBUG: &str = "--device-debug";
const LINE_INFO: &str = "--generate-line-info";
const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

pub struct Rewritten {
    pub call: Call,
    /// The new values of those of nvcc's variables that lost flags.
    pub variables: Vec<(&'static str, String)>,
    /// The flags that they lost.
    pub dropped: Vec<String>,
    /// What is left in them, as a call.
    pub in_variables: Call,
    pub pins: Vec<Arch>,
    /// The call's macros that spell a target which the list replaced.
    pub overruled: Vec<String>,
    pub debug_info: DebugInfo,
    pub keeps_device_debug: bool,
    is_changed: bool,
}

/// What decides a call's architectures besides its own flags.
#[derive(Default)]
pub struct Targets {
    /// The user's.
    pub list: Option<Archs>,
    /// This machine's GPUs, if the call asks for them and there are any.
    pub native: Option<Archs>,
    /// Whether their code is to be compressed for size.
    pub is_for_size: bool,
}

fn flags_of(text: &str) -> Vec<Argument> {
    options::take_from_variable(text, &|_| true).1
}

/// `call` between the flags of nvcc's variables.
pub fn with_variables(call: &Call, env: &Env) -> Call {
    let [before, after] = FLAG_VARIABLES.map(|name| flags_of(&env.text(name).unwrap_or_default()));
    let mut whole = call.clone();
    whole.arguments = [before, whole.arguments, after].concat();
    whole
}

impl Rewritten {
    pub fn new(mut call: Call, purpose: Purpose, env: &Env, targets: &Targets, debug: Option<DebugInfo>) -> Self {
        let (text, whole) = (|name| env.text(name).unwrap_or_default(), with_variables(&call, env));

        // Without a list only `native` is spelt out, so that the cache and the record know the GPUs.
        let is_replaced = |it: &Argument| it.role == Role::Arch && (targets.list.is_some() || it.is_native());
        let own_archs: Vec<_> = whole.arguments.iter().filter(|argument| is_replaced(argument)).cloned().collect();
        let (list, compute_cap) =
            (targets.list.as_ref().or(targets.native.as_ref()), text("CUDA_COMPUTE_CAP").parse().ok());
        let replacement = list.map(|list| archs::replace(&call, &own_archs, list, compute_cap)).unwrap_or_default();
        let replaces_archs = replacement.flags.is_some();
        let chosen = own_archs.iter().flat_map(archs::archs_in).chain(targets.native.iter().flat_map(Archs::iter));
        let built = options::parse(replacement.flags.as_deref().unwrap_or_default());
        let built = Vec::from_iter(built.iter().flat_map(archs::archs_in));
        let overruled = match replaces_archs && targets.list.is_some() && purpose == Purpose::Compile {
            true => macros::overruled(whole.macros(), &Vec::from_iter(chosen), &built),
            false => Vec::new(),
        };
        // nvcc refuses `-dlto` beside `code=lto_90`, which says the same.
        let spells_out_lto = replacement.flags.iter().flatten().any(|flag| flag.contains("code=lto_"));
        let mut added = replacement.flags.unwrap_or_default();

        let debug = debug.filter(|_| ![Purpose::CompilerTest, Purpose::Archive].contains(&purpose));
        let is_understood = purpose == Purpose::Compile && whole.unknown_option().is_none();
        let debug_info = debug.unwrap_or(match () {
            () if whole.has(DEVICE_DEBUG) => DebugInfo::Full,
            () if is_understood || whole.has(LINE_INFO) => DebugInfo::Lines,
            () => DebugInfo::None,
        });
        let (wanted, unwanted): (&[_], &[_]) = match debug_info {
            DebugInfo::None => (&[], &[DEVICE_DEBUG, LINE_INFO]),
            DebugInfo::Lines => (&[(LINE_INFO, "-lineinfo")], &[DEVICE_DEBUG]),
            DebugInfo::Full if debug.is_none() => (&[], &[]),
            DebugInfo::Full => (&[(DEVICE_DEBUG, "-G"), ("--debug", "-g")], &[LINE_INFO]),
        };
        added.extend(wanted.iter().filter(|(name, _)| !whole.has(name)).map(|(_, flag)| (*flag).to_owned()));

        let is_packed = purpose == Purpose::Compile && whole.phase() != Some(Phase::Ptx);
        if targets.is_for_size && is_packed && !whole.words().iter().any(|word| word.contains("-compress")) {
            added.push("--compress-mode=size".to_owned());
        }

        // What a script builds may end up in a shared library.
        let has_host_code = matches!(purpose, Purpose::Compile | Purpose::Link)
            && (whole.phase() == Some(Phase::Object)
                || (whole.phase().is_none() && whole.has("--device-link"))
                || whole.has("--lib"));
        let is_pic = whole.words().iter().any(|word| word.to_lowercase().contains("-fpic"));
        if has_host_code && !is_pic && cfg!(unix) && record::out_dir(env).is_some() {
            added.push("-Xcompiler=-fPIC".to_owned());
        }

        // nvcc's own threads know nothing of Cargo's job limit.
        let drops_threads = whole.unknown_option().is_none() && env.os("NUM_JOBS").is_some();
        let is_taken = |argument: &Argument| {
            (replaces_archs && is_replaced(argument))
                || (drops_threads && argument.role == Role::Threads)
                || unwanted.contains(&argument.name)
                || (spells_out_lto && argument.name == "--dlink-time-opt")
        };
        let is_changed = !added.is_empty() || call.arguments.iter().any(is_taken);
        call.arguments.retain(|argument| !is_taken(argument));
        // In front, so that a last option that lacks its value cannot take one of these.
        call.arguments.splice(..0, options::parse(&added));
        let (mut variables, mut dropped, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for name in FLAG_VARIABLES {
            let (left, taken) = options::take_from_variable(&text(name), &is_taken);
            arguments.extend(flags_of(&left));
            variables.extend((!taken.is_empty()).then_some((name, left)));
            dropped.extend(taken.into_iter().flat_map(|argument| argument.words));
        }
        let keeps_device_debug = debug.is_none() && debug_info == DebugInfo::Full;
        let (in_variables, pins) = (Call::of(arguments), replacement.pins);
        Self { call, variables, dropped, in_variables, pins, overruled, debug_info, keeps_device_debug, is_changed }
    }

    /// The command line to run. If nothing changed it is `given`, with its options files as they were.
    pub fn words(&self, given: &[String]) -> Vec<String> {
        if self.is_changed { self.call.words() } else { given.to_vec() }
    }
}

#[cfg(test)]
mod tests {
    use cuda_build_formats::shell::quoted_words;

    use super::*;

    #[test]
    fn the_variable_overrides_a_script_both_ways() {
        for (line, appended, debug, expected) in [
            ("-c k.cu", "", None, "-lineinfo -c k.cu"),
            ("-c k.cu -G", "", None, "-c k.cu -G"),
            ("-c k.cu", "-G", None, "-c k.cu"),
            ("-c k.cu --new-option", "", None, "-c k.cu --new-option"),
            ("-c k.cu -G", "", Some(DebugInfo::Lines), "-lineinfo -c k.cu"),
            ("-c k.cu", "-G -DA", Some(DebugInfo::Lines), "-lineinfo -c k.cu, then -DA"),
            ("-c k.cu -lineinfo", "", Some(DebugInfo::Full), "-G -g -c k.cu"),
            ("-c k.cu -lineinfo -G", "", Some(DebugInfo::None), "-c k.cu"),
        ] {
            let (given, env) = (quoted_words(line), [("NVCC_APPEND_FLAGS", appended)].into_iter().collect());
            let new =
                Rewritten::new(Call::parse(&given, &|_| None), Purpose::Compile, &env, &Targets::default(), debug);
            let variables: String = new.variables.iter().map(|(_, value)| format!(", then {value}")).collect();
            assert_eq!(new.words(&given).join(" ") + &variables, expected);
        }
    }
}
