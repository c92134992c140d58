//! nvcc's arguments for one source, and for the device link.

use std::path::PathBuf;

use cuda_build_formats::flags;
use cuda_build_toolkit::arch::{Archs, Target};
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{Error, Family, Result};

use super::{Context, DeviceLink, Unit, host_flags, raw};
use crate::manifest::Product;
use crate::settings::{DebugInfo, Language, Source};

pub(super) fn unit(
    context: &Context<'_>,
    source: &Source,
    archs: &Archs,
    relocatable: bool,
    id: String,
    [compiled, output]: [PathBuf; 2],
) -> Result<Unit> {
    let instances = source.instances.clone();
    let (settings, shell) = (context.settings, context.shell());
    let script_flags = raw::anchored(
        &[&settings.common.flags[..], &source.options.flags].concat(),
        context.package_dir,
        context.is_file,
    );
    let raw_flags = [context.variable_flags, &script_flags].concat();
    raw::refuse_managed(&raw_flags)?;
    let own_flags = raw::nvccs_own(&raw_flags);
    let is_cuda = source.language == Language::Cuda;

    let mut arguments = vec![match context.product {
        Product::Library => "-c".to_owned(),
        Product::Ptx => "-ptx".to_owned(),
        Product::Fatbin => "-fatbin".to_owned(),
    }];
    let mut preprocessor = Vec::new();
    if source.language.is_image() {
        arguments.extend(gencodes(archs.targets(), false));
        arguments.extend(settings.max_registers.map(|count| format!("-maxrregcount={count}")));
        // With these two nvcc would record the name of the engine's copy.
        let for_ptxas =
            |flag: String| if flag == "-lineinfo" || flag == "-G" { "-Xptxas=-lineinfo".into() } else { flag };
        arguments.extend(device_arguments(context, &own_flags)?.into_iter().map(for_ptxas));
        arguments.extend(host_arguments(context, &own_flags, true)?);
        arguments.extend(script_flags);
        let (source, language, archs) = (source.path.clone(), source.language, Some(archs.clone()));
        return Ok(Unit {
            id,
            source,
            compiled,
            instances,
            language,
            archs,
            relocatable,
            arguments,
            preprocessor,
            output,
        });
    }
    if is_cuda {
        arguments.extend(gencodes(archs.targets(), settings.lto && relocatable));
        arguments.extend(relocatable.then(|| "-rdc=true".to_owned()));
        arguments.extend(settings.max_registers.map(|count| format!("-maxrregcount={count}")));
        arguments.extend(settings.cutlass.then(|| "--expt-relaxed-constexpr".to_owned()));
        arguments.extend(device_arguments(context, &own_flags)?);
        // The name of a relocatable module must differ from that of the same file in another library.
        let library = if relocatable { format!("{} {}", context.package_name, context.name) } else { String::new() };
        let (file, copy) = (context.lasting_name(&source.path), format!("{library} {}", source.variant));
        let takes_seed = (context.compiler.has_option)("frandom-seed");
        // Without a seed nvcc makes the name unique at random, which two hits in the cache would undo.
        let module = match relocatable && !takes_seed {
            true => Some(file.join(&copy)),
            false => compiled.starts_with(context.out_dir).then(|| file.clone()),
        };
        arguments
            .extend(module.filter(|_| !context.platform.is_msvc()).as_deref().map(cuda_build_engine::module_argument));
        if takes_seed {
            // Without a seed, a file that has no external symbol gets a new module name each time.
            let seed = Key::new("seed").path(&file).text(&copy).finish();
            arguments.push(format!("--frandom-seed=0x{}", &seed.short()[..8]));
        }
    }
    arguments.extend(host_arguments(context, &own_flags, is_cuda)?);
    if settings.per_thread_default_stream {
        arguments.push("--default-stream=per-thread".into());
    }
    // The host compiler's standard must be nvcc's, so one in CXXFLAGS goes to nvcc.
    let inherited =
        || flags::values(context.compiler.host_flags, &["-std"]).pop().map(|std| std.replace("gnu++", "c++"));
    let is_given = !flags::values(&own_flags, &["-std", "--std"]).is_empty();
    if let Some(std) =
        settings.std.clone().or_else(|| inherited().filter(|_| !is_given)).filter(|_| source.language != Language::C)
    {
        if !std.chars().all(|c| c.is_ascii_alphanumeric() || c == '+') {
            return Err(Error::setting(format!("`{std}` is not a C++ standard")).help("write std(\"c++17\")"));
        }
        arguments.push(format!("-std={std}"));
        preprocessor.push(format!("-std={std}"));
    }

    let own_dirs = settings.includes.iter().chain(&settings.exported_includes).map(|folder| context.absolute(folder));
    let search_dirs: Vec<PathBuf> = own_dirs.chain(context.imported_includes.iter().cloned()).collect();
    arguments.extend(shell.includes(&search_dirs)?);
    preprocessor.extend(search_dirs.iter().map(|folder| format!("-I{}", folder.display())));
    let is_replaced = |name: &String| source.options.defines.iter().any(|(own, _)| own == name);
    for (name, value) in
        settings.common.defines.iter().filter(|(name, _)| !is_replaced(name)).chain(&source.options.defines)
    {
        arguments.push(shell.define(name, value.as_deref())?);
        preprocessor.push(value.as_ref().map_or_else(|| format!("-D{name}"), |value| format!("-D{name}={value}")));
    }
    for (names, prefix) in [(&raw::SEARCH_OPTIONS[..], "-I"), (&["-D"], "-D"), (&["-std", "--std"], "-std=")] {
        preprocessor.extend(flags::values(&raw_flags, names).iter().map(|value| format!("{prefix}{value}")));
    }
    arguments.extend(script_flags);
    // nvcc knows an extension only in lower case.
    if source.path.extension().is_some_and(|extension| *extension != extension.to_ascii_lowercase()) {
        arguments.push(if is_cuda { "-x=cu" } else { "-x=c++" }.to_owned());
    }
    if compiled != source.path {
        arguments.push(shell.folder("--pre-include=", &source.path)?);
    }
    arguments.push(shell.source(&compiled)?);

    let (source, language, archs) = (source.path.clone(), source.language, is_cuda.then(|| archs.clone()));
    Ok(Unit { id, source, compiled, instances, language, archs, relocatable, arguments, preprocessor, output })
}

pub(super) fn device_link(context: &Context<'_>, units: &[Unit], output: PathBuf) -> Result<DeviceLink> {
    let (settings, shell) = (context.settings, context.shell());
    let linked = || units.iter().filter(|unit| unit.relocatable).filter_map(|unit| unit.archs.as_ref());
    let mut targets = context.archs.targets().to_vec();
    targets.retain(|target| linked().any(|archs| archs.iter().any(|arch| arch == target.arch)));
    if context.product == Product::Fatbin || settings.lto {
        if let Some(target) = targets.iter().find(|target| !target.machine_code && context.product == Product::Fatbin) {
            return Err(Error::setting(format!("a linked fatbin holds no PTX, so {target} would yield no kernels"))
                .help("ask for machine code, or use compile(…), whose library keeps the PTX"));
        }
        targets.retain(|target| target.machine_code);
        targets.iter_mut().for_each(|target| target.ptx = false);
    }
    if targets.is_empty() {
        return Err(
            Error::setting("lto(true) needs an architecture with machine code").help("add one, or use rdc(true) alone")
        );
    }

    let script_flags = raw::anchored(&settings.common.flags, context.package_dir, context.is_file);
    let raw_flags = [context.variable_flags, &script_flags].concat();
    raw::refuse_libraries(&raw_flags)?;
    let own_flags = raw::nvccs_own(&raw_flags);
    let mut arguments = vec!["-dlink".to_owned()];
    arguments.extend((context.product == Product::Fatbin).then(|| "-fatbin".to_owned()));
    arguments.extend(settings.lto.then(|| "-dlto".to_owned()));
    arguments.extend(gencodes(&targets, false));
    arguments.extend(device_arguments(context, &own_flags)?);
    arguments.extend(host_arguments(context, &own_flags, true)?);
    // nvlink would drop each kernel that no C++ launches, though Rust may.
    arguments.push("-Xnvlink=-v,--dump-callgraph,--ignore-host-info".into());
    if linked().any(|archs| archs.targets().len() < context.archs.targets().len()) {
        arguments.push("-Xnvlink=--suppress-arch-warning".into());
    }
    for folder in &context.folders.lib_dirs {
        arguments.push(shell.folder("-L", folder)?);
    }
    arguments.extend(script_flags);
    Ok(DeviceLink { arguments, targets, output })
}

/// The link of a toolkit library's device code alone, for the whole list.
pub(super) fn library_link(context: &Context<'_>, output: PathBuf) -> Result<DeviceLink> {
    let targets = context.archs.targets().to_vec();
    let mut arguments = vec!["-dlink".to_owned()];
    arguments.extend(gencodes(&targets, false));
    arguments.extend(host_arguments(context, &[], true)?);
    for folder in &context.folders.lib_dirs {
        arguments.push(context.shell().folder("-L", folder)?);
    }
    Ok(DeviceLink { arguments, targets, output })
}

/// One `-gencode` per image. `-arch` would add passes and images that nobody asked for.
fn gencodes(targets: &[Target], lto: bool) -> Vec<String> {
    let images = targets.iter().flat_map(|target| {
        let machine = target.machine_code.then_some(if lto { "lto" } else { "sm" });
        machine.into_iter().chain(target.ptx.then_some("compute")).map(|kind| (kind, target.arch.short_name()))
    });
    images.map(|(kind, arch)| format!("-gencode=arch=compute_{arch},code={kind}_{arch}")).collect()
}

fn device_arguments(context: &Context<'_>, raw_flags: &[String]) -> Result<Vec<String>> {
    let (settings, mut arguments) = (context.settings, Vec::new());
    let has =
        |names: &[&str]| raw_flags.iter().any(|flag| names.iter().any(|name| flag.split('=').next() == Some(name)));
    match context.debug_info {
        _ if has(&["-G", "--device-debug"]) => {}
        DebugInfo::None => {}
        DebugInfo::Lines => arguments.push("-lineinfo".into()),
        DebugInfo::Full => arguments.push("-G".into()),
    }
    arguments.extend(settings.fast_math.then(|| "--use_fast_math".into()));
    if context.product == Product::Ptx {
        return Ok(arguments);
    }
    match settings.compress.or((context.is_shipped && context.compiler.is_13_or_later).then_some(true)) {
        _ if has(&["-compress-mode", "--compress-mode", "-no-compress", "--no-compress"]) => {}
        Some(true) if (context.compiler.has_option)("compress-mode") => arguments.push("--compress-mode=size".into()),
        Some(true) => arguments.push("-Xfatbin=-compress-all".into()),
        Some(false) => arguments.push("--no-compress".into()),
        None => {}
    }
    arguments.push("-Xptxas=-v".into());
    let level = settings.opt_level.filter(|level| *level < 3 && context.debug_info != DebugInfo::Full);
    for flag in level.map(|level| format!("-O{level}")).iter().chain(&settings.ptxas_flags) {
        arguments.push(context.shell().forward("-Xptxas", flag)?);
    }
    Ok(arguments)
}

fn own_host_flags(context: &Context<'_>) -> Vec<String> {
    raw::anchored(&context.settings.host_flags, context.package_dir, context.is_file)
}

fn host_arguments(context: &Context<'_>, raw_flags: &[String], is_cuda: bool) -> Result<Vec<String>> {
    let (settings, compiler, shell) = (context.settings, &context.compiler, context.shell());
    let mut arguments = vec!["-Wno-deprecated-gpu-targets".to_owned()];
    if flags::values(raw_flags, &["-ccbin", "--compiler-bindir"]).is_empty() {
        arguments.push(format!("-ccbin={}", shell.path(compiler.host)?));
    }
    arguments.extend(context.folders.name.iter().map(|name| format!("--target-directory={name}")));
    for folder in &context.folders.further_include_dirs {
        arguments.push(shell.folder("-isystem=", folder)?);
    }

    let mut host: Vec<String> = Vec::new();
    let is_msvc = compiler.family == Family::Msvc;
    if is_msvc {
        // nvcc would run vcvars for each call, which takes seconds and gives the default toolset's headers.
        arguments.push("--use-local-env".to_owned());
        // CCCL needs the conforming preprocessor, and two C runtimes in one program do not link.
        host.extend(
            ["/Zc:preprocessor", "/EHsc", if context.platform.crt_static { "/MT" } else { "/MD" }].map(String::from),
        );
    }
    host.extend(settings.openmp.then(|| if is_msvc { "/openmp" } else { "-fopenmp" }.to_owned()));
    if context.product == Product::Library {
        let level = settings.opt_level.unwrap_or(if context.debug_info == DebugInfo::Full { 0 } else { 3 });
        if level > 3 {
            return Err(Error::setting(format!("opt_level({level}) is not a level")).help("give 0, 1, 2 or 3"));
        }
        if flags::values(raw_flags, &["-O", "--optimize"]).is_empty() {
            arguments.push(format!("-O{level}"));
        }
        match (context.debug_info, is_msvc) {
            (DebugInfo::None, _) => {}
            (_, true) => host.push("/Z7".into()),
            (DebugInfo::Lines, _) => host.push("-g1".into()),
            (DebugInfo::Full, _) => host.push("-g".into()),
        }
        if compiler.family == Family::Gnu && context.debug_info != DebugInfo::None {
            // Otherwise the preprocessed text names the profile's folder, and profiles could not share it.
            host.push("-fno-working-directory".into());
        }
    }
    let is_ours = |flag: &&String| flag.starts_with("-std=") || (is_msvc && matches!(flag.as_str(), "-MD" | "-MT"));
    host.extend(compiler.host_flags.iter().filter(|flag| !is_ours(flag)).cloned());
    host.extend(own_host_flags(context));
    if !is_msvc {
        host = host_flags::adapted(flags::without_depfile_flags(host), compiler.family, is_cuda);
    }
    for flag in host {
        arguments.push(shell.forward("-Xcompiler", &flag)?);
    }
    Ok(arguments)
}
