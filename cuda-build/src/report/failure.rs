//! Why a build failed, with help where the cause is known.

use std::collections::BTreeSet;
use std::path::Path;

use cuda_build_engine::{Message, Stop, Tool};
use cuda_build_formats::bytes;
use cuda_build_formats::usage::split_target;
use cuda_build_toolkit::{Env, Error, ErrorKind, FULL_DISK, TargetFolders, files};

use super::drop_foreign_warnings;
use super::messages::distinct;
use super::targets::Failed;
use crate::plan::Plan;
use crate::settings::family::as_written;
use crate::tools::Tools;

/// One error for all that went wrong. `place` is the environment and folder of the calls, if they were the plan's own.
pub(crate) fn explain(tools: &Tools, plan: &Plan, place: Option<(&Env, &Path)>, stops: Vec<(&Path, Stop)>) -> Error {
    let (mut names, mut failures, mut first) = (Vec::new(), Vec::new(), None);
    for (path, stop) in stops {
        match stop {
            Stop::Error(error) => return error,
            Stop::Cancelled => {}
            Stop::Failed(own) => {
                names.push(path.display().to_string());
                first = first.or(Some((path, own.len())));
                failures.extend(own);
            }
        }
    }
    let Some((first_source, first_count)) = first.filter(|_| !failures.is_empty()) else {
        return Error::new(ErrorKind::Compile, "the build was interrupted");
    };
    failures.iter_mut().for_each(|failure| drop_foreign_warnings(&mut failure.message, &tools.folders.include_dirs));
    let is_link = failures.iter().all(|failure| failure.message.tool == Tool::DeviceLink);
    let headline =
        if is_link { "the device link failed".to_owned() } else { format!("could not compile {}", names.join(", ")) };
    let messages: Vec<Message> = failures.iter().map(|failure| failure.message.clone()).collect();
    let text = distinct(&messages).join("\n");
    let mut places = names.clone();
    for place in text.lines().filter_map(|line| Some(line.split_once(':')?.0.to_owned())) {
        places.extend((!places.contains(&place)).then_some(place));
    }
    if let Some(file) = places.iter().find(|place| !is_link && is_utf16(place.as_ref())) {
        return Error::new(ErrorKind::Compile, format!("{file} is UTF-16, which nvcc cannot read: save it as UTF-8"));
    }
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_refused =
        says(&["unsupported GNU version", "unsupported clang version", "unsupported Microsoft Visual Studio"]);
    let clashes_with_glibc = says(&["exception specification"]) && says(&["crt/math_functions.h"]);
    if let Some((cause, help)) = tools.host.misfit(&tools.toolkit).filter(|_| is_refused || clashes_with_glibc) {
        return Error::toolchain(format!("{cause}: {help}")).note(format!(
            "the host compiler is {}, and nvcc is {}",
            tools.host.path.display(),
            tools.toolkit.nvcc().display()
        ));
    }
    let unit = plan.units.iter().find(|unit| unit.source == first_source);
    let lack = unit.zip(place).and_then(|(unit, (env, folder))| {
        let lack = Failed { toolkit: &tools.toolkit, unit, env, folder }.lack(&failures[..first_count])?;
        Some((lack, unit.archs.as_ref()?.origin()))
    });
    let mut error = match &lack {
        Some((lack, origin)) => {
            let archs = Vec::from_iter(lack.archs.iter().map(ToString::to_string)).join(" ");
            let archs = format!("{archs} (asked for by {origin})");
            // An editor shows the help alone.
            let help = format!("it fails for {archs}: {}", lack.help);
            Error::new(ErrorKind::Compile, format!("{headline} for {archs}")).note(&text).help(help)
        }
        None => Error::new(ErrorKind::Compile, headline).note(&text),
    };

    if let Some(instance) = plan.units.iter().find_map(|unit| unit.instance_in(&text)) {
        error = error.help(format!("check the arguments in {}", as_written(&instance.family)));
    }
    if let Some(failure) = failures.iter().find(|failure| failure.is_for_memory()) {
        error = error.note(format!("{} was killed or ran out of memory ({})", failure.message.tool, failure.status));
        error =
            error.help("run fewer compilers at once with CUDA_BUILD_JOBS=1, or give the machine more memory or swap");
    } else if text.is_empty() {
        error = error.note(format!("{} failed without a message ({})", failures[0].message.tool, failures[0].status));
    }
    if says(&["No space left on device", "Disk quota exceeded"]) || files::is_nearly_full(&plan.folder) {
        error = error.help(FULL_DISK);
    }
    if is_refused {
        let host = tools.host.path.display();
        error = error.help(format!("set NVCC_CCBIN to another compiler than {host}, or use another toolkit"));
    }
    if lack.is_none() && says(&["Unresolved extern function", "requires separate compilation mode"]) {
        error = error.help(match plan.device_link.is_some() {
            true => "a file with `archs` of its own stays out of the device link: use `min_arch` for it, or make it self-contained",
            false => "device code calls into another file or launches kernels: add `.rdc(true)` to the build",
        });
    }
    if says(&["elfLink linker library load error"]) {
        error = error.help(
            "this toolkit's nvlink cannot find libnvvm.so, which `lto` needs: build without `lto`, or use a toolkit from \
             `cargo cuda setup`",
        );
    }
    if says(&["Skipping incompatible"]) && tools.folders.lib_dirs.is_empty() {
        error = error.help(TargetFolders::HELP);
    } else if says(&["Undefined reference to '__cudaCDP"]) {
        let log: String = messages.iter().map(Message::text).collect();
        let lines = log.lines().filter(|line| line.contains("__cudaCDP"));
        let archs: Vec<String> =
            Vec::from_iter(BTreeSet::from_iter(lines.filter_map(|line| Some(split_target(line).1?.to_string()))));
        let archs = if archs.is_empty() { "this architecture".to_owned() } else { archs.join(" ") };
        error = error.help(format!(
            "the toolkit's device runtime has no code for {archs}: leave it out, or use a newer toolkit"
        ));
    } else if says(&["Undefined reference to"]) {
        error = error.help(
            "add the source that defines it, or `import(…)` the crate that exports it with `export_device_code(true)`",
        );
    }
    if lack.is_none() && says(&["not supported on .target", "requires .target"]) {
        error = error.help(
            "give that file the architectures it needs: `.file_with(path, |f| f.archs(\"90a\"))` or `f.min_arch(80)`",
        );
    }
    error
}

/// Compilers take such a file for garbage, and say so in hundreds of lines.
fn is_utf16(path: &Path) -> bool {
    let is_image = path.extension().is_some_and(|extension| extension == "cubin");
    !is_image && std::fs::read(path).is_ok_and(|content| bytes::text(&content[..content.len().min(64)]).is_none())
}
