//! `cargo cuda prune`

mod args;
mod link_line;
mod policy;
mod relink;
mod render;

use std::path::Path;

use cuda_build_formats::programs::{self, Format, Image, Module};

use self::policy::Policy;
use self::relink::Relink;
use crate::cargo::{self, Product, ProductKind};
use crate::device_code::coverage::{Program, capability};
use crate::device_code::gpus;
use crate::device_code::uncovered::missing_modules;
use crate::failure::{At, Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::project::package_name;
use crate::ui::words::count;
use crate::{files, ui};

pub use args::Args;

pub fn run(args: &Args) -> Result<Exit> {
    let gpus = gpus::resolve(&args.archs)?.iter().map(|gpu| gpu.arch).collect();
    let policy = Policy { gpus, keep_ptx: args.keep_ptx, strip_lines: args.strip_lines };
    files::check_replaceable(&args.output)?;
    match &args.file {
        Some(path) => prune_file(args, &policy, path)?,
        None => prune_build(args, &policy)?,
    }
    Ok(Exit::Clean)
}

fn prune_file(args: &Args, policy: &Policy, path: &Path) -> Result<()> {
    files::check_outputs(&args.outputs(), [path])?;
    crate::files::placeholder::refuse(path)?;
    let file = Binary::open(path)?;
    file.modules()?;
    let refuse = |what| Failure::bad_input(format!("{} is {what}", path.display()));
    match file.format() {
        Format::Fatbin | Format::Object | Format::Archive => {}
        Format::Linked => {
            return Err(refuse("already linked, so its device code cannot shrink in place").help(
                "in its project, run `cargo cuda prune --bin NAME` or `--lib`, which links it again from pruned inputs",
            ));
        }
        Format::Cubin | Format::Ptx if policy.strip_lines => {}
        Format::Cubin | Format::Ptx => return Err(refuse("a single image, so there is nothing to prune")),
        Format::Other => return Err(refuse("not an ELF object, an archive, an rlib or a fatbin")),
    }
    check_input(policy, &file)?;
    let pruned = shrink(policy, &file)?;
    verify_and_write(args, policy, &file, pruned.as_deref().unwrap_or(file.data()))
}

fn prune_build(args: &Args, policy: &Policy) -> Result<()> {
    let built = cargo::build(&args.selection)?;
    files::check_outputs(&args.outputs(), built.files())?;
    let product = only_product(&built.products)?;
    if product.kind != ProductKind::Linked {
        return prune_file(args, policy, &product.path);
    }
    check_input(policy, &Binary::open(&product.path)?)?;

    ui::status("Relinking", format_args!("{} from pruned inputs", product.artifact.target.name));
    let relink = Relink::capture(&args.selection, &built, &product.artifact)?;
    let pruned = relink.run(&mut |input| {
        files::check_outputs(&args.outputs(), [input])?;
        // An input that cannot be pruned is linked unchanged; `warn_of_leftovers` reports its size.
        shrink(policy, &Binary::open(input)?).or_else(|failure| {
            ui::warning(format_args!("{} is linked as it is: {}", input.display(), failure.notes.join("; ")));
            Ok(None)
        })
    })?;
    verify_and_write(args, policy, &Binary::open(&relink.original())?, Binary::open(&pruned)?.data())
}

fn only_product(products: &[Product]) -> Result<&Product> {
    let flag = |Product { artifact, .. }: &Product| {
        let kind = artifact.target.kind.first().map(ToString::to_string).unwrap_or_default();
        match kind.as_str() {
            "bin" | "example" | "test" | "bench" => format!("--{kind} {}", artifact.target.name),
            _ => format!("-p {} --lib", package_name(&artifact.package_id)),
        }
    };
    let is_unit_test = |Product { artifact, .. }: &Product| {
        artifact.profile.test && !artifact.target.is_test() && !artifact.target.is_bench()
    };
    let products = products.iter().filter(|product| !is_unit_test(product));
    let choices: std::collections::BTreeSet<_> = products.clone().map(flag).collect();
    // A library that is both shared and static has one flag for the two.
    match products.min_by_key(|product| product.kind != ProductKind::Linked) {
        Some(product) if choices.len() == 1 => Ok(product),
        _ => Err(Failure::bad_input(format!("prune writes one file, and {} are selected", choices.len()))
            .note(Vec::from_iter(choices).join("\n"))
            .help("choose one with `--bin`, `--lib`, `--example`, `--test` or `--bench`")),
    }
}

fn shrink(policy: &Policy, file: &Binary) -> Result<Option<Vec<u8>>> {
    policy.apply(file.data()).map_err(|cause| file.malformed(cause))
}

/// Fails if a GPU could run nothing, and warns if it lacks some modules.
fn check_input(policy: &Policy, file: &Binary) -> Result<()> {
    let modules = file.modules()?;
    let program = Program::new(file, &modules)?;
    if modules.is_empty() {
        return Err(Failure::unavailable(format!("{} has no device code", file.path.display())));
    }
    // A library of device functions, or of LTO IR, runs nothing until it is linked.
    let awaits_link =
        program.is_empty() || modules.iter().all(|module| module.linkage == programs::Linkage::Relocatable);
    for &gpu in &policy.gpus {
        let alone = Policy { gpus: vec![gpu], keep_ptx: false, strip_lines: false };
        if awaits_link && modules.iter().all(|module| alone.choose(&module.images).contains(&true)) {
            continue;
        }
        let coverage = program.coverage(gpu, None, &[]);
        let missing = missing_modules(&coverage.missing);
        if coverage.images.is_empty() {
            let message = format!("a {} GPU could run nothing in {}", capability(gpu), file.path.display());
            return Err(Failure::new(Exit::Findings, message)
                .note(missing.join("\n"))
                .help(format!("build with {} among the architectures; nothing was written", gpu.number())));
        }
        if coverage.machine_code_modules == 0 && coverage.jit_modules > 0 {
            ui::warning(format_args!(
                "a {} GPU gets no machine code, so its driver has to compile; `--build-archs {}` builds some",
                capability(gpu),
                gpu.number()
            ));
        }
        if !missing.is_empty() {
            let lacking = count(coverage.missing.len(), "module");
            ui::warning(format_args!(
                "{lacking} had no code for {} before pruning:\n  {}",
                capability(gpu),
                missing.join("\n  ")
            ));
        }
    }
    Ok(())
}

fn verify_and_write(args: &Args, policy: &Policy, original: &Binary, pruned: &[u8]) -> Result<()> {
    let refuse = |cause: String| {
        Failure::new(Exit::Findings, format!("the pruned copy is wrong: {cause}"))
            .help("nothing was written; please report this, and ship the unpruned file")
    };
    let unreadable = |cause: cuda_build_formats::Malformed| refuse(cause.to_string());
    let (before, after) = (original.modules()?, programs::modules(pruned).map_err(unreadable)?);
    if let Some(gpu) = policy.first_changed_gpu(&before, &after) {
        return Err(refuse(format!("a {} GPU would lose a module that it ran before", capability(gpu))));
    }
    warn_of_leftovers(policy, &after);
    let permissions = original.path.metadata().at("read", &original.path)?.permissions();
    files::replace(&args.output, pruned, Some(permissions))?;

    let sizes = policy::sizes(&before, &after);
    let whole = policy::Change { bytes_before: original.data().len() as u64, bytes_after: pruned.len() as u64 };
    match args.message_format {
        ui::Format::Human => render::human(&args.output, &sizes, whole),
        ui::Format::Json => render::json(&args.output, &sizes, whole),
    }
    Ok(())
}

fn warn_of_leftovers(policy: &Policy, modules: &[Module<'_>]) {
    for (embedded, reason) in [
        (true, "it is embedded with a fixed length, as by `include_bytes!`; `compile_fatbin` avoids that"),
        (false, "it comes from an input that cannot be rewritten, such as a thin archive or LLVM bitcode"),
    ] {
        let modules = modules.iter().filter(|module| module.embedded == embedded);
        if let bytes @ 1.. = modules.map(|module| policy.unneeded_bytes(module)).sum::<u64>() {
            ui::warning(format_args!("{} of unneeded device code stays: {reason}", ui::bytes(bytes)));
        }
    }
    let has_lines = |image: &&Image<'_>| image.contents().is_ok_and(|it| it.is_some_and(|contents| contents.line_info));
    let images = modules.iter().filter(|_| policy.strip_lines).flat_map(|module| &module.images);
    if let with_lines @ 1.. = images.filter(has_lines).count() {
        ui::warning(format_args!(
            "line info stays in {}, embedded with a fixed length or PTX from `-G`; build with CUDA_BUILD_DEBUG=none",
            count(with_lines, "image")
        ));
    }
    let lacks_ptx = |module: &&Module<'_>| {
        module.linkage != programs::Linkage::Linked
            && !module.images.is_empty()
            && policy.forward_compatible_ptx(&module.images).is_none()
    };
    let without_ptx = modules.iter().filter(lacks_ptx).count();
    if policy.keep_ptx && without_ptx > 0 {
        ui::warning(format_args!("{} had no PTX to keep for newer GPUs", count(without_ptx, "module")));
    }
}
