//! `build --verify`: holds what the build scripts made against what plain nvcc makes of the same calls.

mod compare;
mod plain;
mod render;
mod shipped;
mod verdict;

use std::path::Path;

use cuda_build::manifest::{BuildRecord, PlainCall};
use cuda_build_engine::variables;
use cuda_build_formats::programs::PartKind;
use rayon::prelude::*;

use self::plain::Substitutes;
use self::verdict::{Status, Verdict};
use crate::cargo::{Built, Script};
use crate::failure::{Exit, Failure, Result};
use crate::process;
use crate::ui::words::count;
use crate::ui::{self, Format};

/// One nvcc call to repeat.
struct Job<'a> {
    script: &'a Script,
    build: &'a BuildRecord,
    source: &'a Path,
    nvcc: &'a Path,
    call: &'a PlainCall,
}

pub fn run(built: &Built, job_count: usize, format: Format) -> Result<Exit> {
    let (mut jobs, mut verdicts) = (Vec::new(), Vec::new());
    for (script, build) in built.builds().filter(|(script, _)| !script.is_foreign) {
        let Some(toolkit) = &build.toolkit else { continue };
        if !build.files.iter().all(|file| is_below(file, &script.out_dir)) {
            let file = build.files.first().unwrap_or(&script.out_dir);
            let cause = "it was built in another target folder; run `cargo clean -p` on it";
            verdicts.push(Verdict::new(script, build, file, Status::Unverified, Some(cause.to_owned())));
            continue;
        }
        let calls = build.sources.iter().filter_map(|source| Some((&source.path, source.call.as_ref()?)));
        jobs.extend(calls.map(|(source, call)| Job { script, build, source, nvcc: &toolkit.nvcc, call }));
        let unrecorded = shipped::unrecorded(build).into_iter();
        verdicts.extend(unrecorded.map(|(file, status, why)| Verdict::new(script, build, file, status, Some(why))));
    }

    if !jobs.is_empty() {
        ui::status("Verifying", format_args!("{} against plain nvcc", count(jobs.len(), "file")));
    }
    verdicts.splice(..0, check_all(&jobs, job_count)?);
    match format {
        Format::Human => render::human(&verdicts, &built.root),
        Format::Json => verdicts.iter().for_each(|verdict| ui::json("verify", verdict)),
    }
    conclude(&verdicts)
}

/// LTO IR cannot be read, and holds the folder that it was compiled in. So the links come second, and are made from
/// plain nvcc's IR: if that gives the machine code of the build, the sources are right too.
fn check_all<'a>(jobs: &[Job<'a>], job_count: usize) -> Result<Vec<Verdict<'a>>> {
    let bar = ui::progress("Verifying", Some(jobs.len() as u64));
    let pool = process::thread_pool(job_count.min(jobs.len()))?;
    let check_each = |jobs: &[&Job<'a>], substitutes: &Substitutes<'_>| {
        let check = |job: &&Job<'a>| {
            process::stop_if_interrupted()?;
            job.check(substitutes).inspect(|_| bar.inc(1))
        };
        pool.install(|| jobs.par_iter().with_max_len(1).map(check).collect::<Result<Vec<_>>>())
    };
    let (sources, links): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.call.inputs.is_empty());
    let (mut verdicts, objects): (Vec<_>, Vec<_>) = check_each(&sources, &Substitutes::new())?.into_iter().unzip();
    let objects = sources.iter().zip(objects).filter_map(|(job, object)| Some((&*job.call.output, object?)));
    let substitutes: Substitutes<'_> = objects.collect();
    for (link, (linked, _)) in links.iter().zip(check_each(&links, &substitutes)?) {
        for (job, verdict) in sources.iter().zip(&mut verdicts).filter(|(job, _)| std::ptr::eq(job.build, link.build)) {
            let output = &job.call.output;
            if linked.status == Status::Same && substitutes.contains_key(&**output) && link.call.inputs.contains(output)
            {
                (verdict.status, verdict.detail) = (Status::Same, None);
            }
        }
        verdicts.push(linked);
    }
    Ok(verdicts)
}

fn is_below(file: &Path, folder: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    file.starts_with(folder) || real(file).starts_with(real(folder))
}

fn conclude(verdicts: &[Verdict<'_>]) -> Result<Exit> {
    let with = |status| verdicts.iter().filter(move |verdict| verdict.status == status);
    if let Some(Verdict { package, .. }) = with(Status::Differs).next() {
        return Err(Failure::new(Exit::Findings, "the build is not what plain nvcc makes of these sources")
            .help(format!("run `cargo clean -p {package}` with the same profile and target, and verify again"))
            .help("if it still differs, run `cargo cuda cache clear` too, and report a bug in cuda-build"));
    }
    match (with(Status::Same).count(), with(Status::Unverified).count()) {
        (0, 0) => Err(Failure::unavailable("nothing was verified: no build script compiled anything with cuda-build")
            .help("select a package that builds kernels")),
        (0, _) => Err(Failure::unavailable("nothing could be verified")),
        (_, 0) => Ok(Exit::Clean),
        _ => Err(Failure::unavailable("part of the build could not be verified")),
    }
}

impl<'a> Job<'a> {
    /// Also gives plain nvcc's object, if that differs from the build's in its LTO IR alone.
    fn check(&self, substitutes: &Substitutes<'_>) -> Result<(Verdict<'a>, Option<Vec<u8>>)> {
        let verdict = |status, detail| Verdict::new(self.script, self.build, self.source, status, detail);
        let ended = |status, cause: String| Ok((verdict(status, Some(cause)), None));
        let copies = match shipped::copies(self.build, self.call) {
            Ok(copies) => copies,
            Err(cause) => return ended(Status::Differs, cause),
        };
        let (plain, object) = match plain::run(self.nvcc, self.call, substitutes)? {
            Ok(plain) => plain,
            Err((status, cause)) => return ended(status, cause),
        };
        let mut changed = compare::changed(&copies, &plain);
        if changed.is_empty() {
            return Ok((verdict(Status::Same, None), None));
        }
        if changed.iter().all(|part| part.kind == PartKind::Opaque) {
            let cause =
                "its LTO IR or non-ELF object has other bytes, and cannot be read to see whether the code differs";
            let is_device_code = changed.iter().all(|part| part.image.is_some());
            return Ok((verdict(Status::Unverified, Some(cause.into())), is_device_code.then_some(object)));
        }
        let is_split = self.call.variables.iter().any(|(name, value)| name == variables::SPLIT && value == "on");
        if is_split && changed.iter().all(|part| part.image.is_some()) {
            let cause = "split kernels need not have nvcc's code; verify a build with CUDA_BUILD_SPLIT=off";
            return ended(Status::Unverified, cause.into());
        }
        // Only where the steps could be run one by one do the toolkit's headers have a relative `__FILE__`.
        let mut named = self.call.clone();
        let root = self.nvcc.ancestors().nth(2).map(Path::display);
        named.arguments.extend(root.map(|root| format!("-Xcompiler=-fmacro-prefix-map={root}/=cuda/")));
        if plain::run(self.nvcc, &named, substitutes)?.is_ok_and(|(it, _)| compare::changed(&copies, &it).is_empty()) {
            return Ok((verdict(Status::Same, None), None));
        }
        // What nvcc makes differently each time, such as `__TIME__`, is no evidence against the build.
        let again = match plain::run(self.nvcc, self.call, substitutes)? {
            Ok((again, _)) => again,
            Err((status, cause)) => return ended(status, cause),
        };
        changed.retain(|part| again == plain || again.get(part).is_some_and(|hash| plain.get(part) == Some(hash)));
        let differences = compare::differences(changed);
        if differences.is_empty() {
            return ended(Status::Unverified, "nvcc gives another result each time".into());
        }
        Ok((Verdict { differences, ..verdict(Status::Differs, None) }, None))
    }
}
