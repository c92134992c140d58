//! Running nvcc's own steps as a graph, with the long ones cached by the content of their inputs.

mod host;
mod packing;
mod recipe;
mod sharing;

use std::sync::atomic::Ordering;

pub(super) use recipe::Recipe;
use recipe::{MAKES_MODULE_ID, Pass, Step};

use super::tokens::Urgency;
use super::tools::{Session, Stop};
use super::whole::KEEP;
use crate::cache::Kind;
use crate::plan::Unit;
use cuda_build_toolkit::Error;
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::sync::{Once, lock};
use cuda_build_toolkit::usage::with_target;
use cuda_build_toolkit::{files, process};

type Result<T> = std::result::Result<T, Stop>;

const MODULE_ID: &str = "--module_id_file_name";
const STUB: &str = "--stub_file_name";
/// Options whose values only say where a file goes, and so are left out of keys.
const PLACES: [&str; 5] = ["-o", "-olto", MODULE_ID, "--gen_device_file_name", "--gen_c_file_name"];

impl Recipe {
    /// The inner error is the reason to call nvcc whole.
    pub(super) fn of(session: &Session<'_>, unit: &Unit) -> Result<std::result::Result<Self, String>> {
        if let Err(reason) = recipe::check_flags(&unit.raw_flags) {
            return Ok(Err(reason));
        }
        let tools = session.runner.tools;
        let mut command = session.command(tools.toolkit.nvcc());
        command
            .arg("--dryrun")
            .args(&unit.arguments)
            .args(["-o", &session.output])
            .args(KEEP)
            .args(session.hide_folder()?);
        let _token = session.token(Urgency::Unblock)?;
        Ok(match process::run(&mut command)? {
            dry_run if dry_run.status.success() => Self::parse(&dry_run.log(), &tools.host.path),
            _ => Err("`nvcc --dryrun` failed".to_owned()),
        })
    }

    pub(super) fn run(&self, session: &Session<'_>, weight: u64) -> Result<()> {
        let graph = Graph { recipe: self, session, weight, fronts: Once::default(), shared: Once::default() };
        let chain = |at: usize| match self.passes.get(at) {
            Some(pass) => graph.noting_failure(graph.pass(pass)),
            None => graph.noting_failure(graph.host().map(|front| front.log)),
        };
        let mut log = self.log.clone() + &in_parallel(self.passes.len() + usize::from(self.host.is_some()), &chain)?;
        if let Some(step) = &self.fatbinary {
            log += &graph.fatbinary(step)?;
        }
        if let Some(step) = &self.host_compile {
            log += &graph.host_compile(step)?;
        }
        lock(&session.trace).log = log;
        Ok(())
    }
}

/// Runs `count` tasks at once. Returns their logs joined, or else every failure among them.
fn in_parallel(count: usize, task: &(dyn Fn(usize) -> Result<String> + Sync)) -> Result<String> {
    let results: Vec<Result<String>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|at| scope.spawn(move || task(at))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let (mut log, mut failures, mut stop) = (String::new(), Vec::new(), None);
    for result in results {
        match result {
            Ok(own) => log += &own,
            Err(Stop::Failed(own)) => failures.extend(own),
            Err(error @ Stop::Error(_)) => return Err(error),
            Err(Stop::Cancelled) => stop = Some(Stop::Cancelled),
        }
    }
    if failures.is_empty() { stop.map_or(Ok(log), Err) } else { Err(Stop::Failed(failures)) }
}

/// What a front end gave besides its files.
#[derive(Clone)]
struct Front {
    log: String,
    /// The name that this source's private symbols are made unique with. All passes must agree on it.
    module_id: Vec<u8>,
}

struct Graph<'a> {
    recipe: &'a Recipe,
    session: &'a Session<'a>,
    weight: u64,
    /// Steps that several chains wait for. Whichever chain needs one first runs it.
    fronts: Once<Result<Front>>,
    /// The log of each distinct run of cicc, by key. Its files are in the folder, named after the key.
    shared: Once<Result<String>>,
}

impl Graph<'_> {
    fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        self.session.runner.failed.fetch_or(result.is_err(), Ordering::Relaxed);
        result
    }

    fn execute(&self, tool: &str, arch: Option<Arch>, step: &Step) -> Result<String> {
        self.session.run(
            tool,
            arch,
            self.session.command(&step.program).args(&step.arguments).envs(&self.recipe.variables),
        )
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(files::read(&self.session.folder().join(name))?)
    }

    /// The hash and size of a file in the folder.
    fn measure(&self, name: &str) -> Result<(Digest, u64)> {
        let path = self.session.folder().join(name);
        let measured = Digest::of_file(&path).and_then(|digest| Ok((digest, path.metadata()?.len())));
        Ok(measured.map_err(|cause| Error::io("read", &path, &cause))?)
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        Ok(files::write(&self.session.folder().join(name), content)?)
    }

    /// Runs a preprocessor, and gives its text to `examine` while the token still bounds how many are in memory.
    fn preprocess<T>(&self, step: &Step, arch: Option<Arch>, examine: impl FnOnce(&[u8]) -> T) -> Result<(String, T)> {
        let depfile = format!("{}.d", step.output());
        let mut step = step.clone();
        step.arguments.extend(["-MD", "-MT", "output", "-MF", &depfile].map(String::from));
        let _token = self.session.token(Urgency::Unblock)?;
        let log = self.noting_failure(self.execute("preprocess", arch, &step))?;
        self.session.read_depfile(&depfile)?;
        Ok((log, examine(&self.read(step.output())?)))
    }

    /// The start of a step's key: the toolkit and the arguments, without the names in `input` and after `places`.
    fn key(&self, step: &Step, input: &str, places: &[&str]) -> Key {
        let mut key = Key::new("step");
        key.digest(self.session.runner.tools.toolkit.identity());
        for (at, argument) in step.arguments.iter().enumerate() {
            let is_place = argument == input || (at > 0 && places.contains(&step.arguments[at - 1].as_str()));
            key.text(if is_place { "" } else { argument });
        }
        key
    }

    /// Puts the step's `outputs` in the folder, from the cache or by running it, and returns its log.
    fn cached(
        &self,
        kind: Kind,
        key: Digest,
        urgency: Urgency,
        arch: Option<Arch>,
        step: &Step,
        outputs: &[&str],
    ) -> Result<String> {
        let (cache, tool) = (&self.session.runner.tools.cache, kind.to_string());
        let _token = self.session.token(urgency)?;
        if let Some((log, contents)) = cache.get(kind, key).as_deref().and_then(<[_]>::split_first) {
            outputs.iter().zip(contents).try_for_each(|(name, content)| self.write(name, content))?;
            self.session.spared(&tool, arch);
            return Ok(String::from_utf8_lossy(log).into_owned());
        }
        let log = self.noting_failure(self.execute(&tool, arch, step))?;
        let contents = outputs.iter().map(|name| self.read(name)).collect::<Result<Vec<_>>>()?;
        cache.put(
            kind,
            key,
            &[log.as_bytes()].into_iter().chain(contents.iter().map(Vec::as_slice)).collect::<Vec<_>>(),
        );
        Ok(log)
    }

    fn host(&self) -> Result<Front> {
        let Some((preprocess, step)) = &self.recipe.host else { return Err(Stop::Cancelled) };
        self.fronts.get("host", || {
            let (log, text) = self.preprocess(preprocess, None, Digest::of)?;
            let key = self.key(step, preprocess.output(), &[]).digest(text).finish();
            let outputs = ["--gen_c_file_name", MODULE_ID].map(|option| step.value(option).unwrap_or_default());
            let own = self.cached(Kind::Front, key, Urgency::Unblock, None, step, &outputs)?;
            Ok(Front { log: log + &own, module_id: self.read(outputs[1])? })
        })
    }

    /// From the source to the PTX of one pass.
    fn ptx(&self, pass: &Pass) -> Result<Front> {
        self.fronts.get(&pass.arch.to_string(), || {
            let version = self.session.runner.tools.toolkit.version();
            let examine =
                |text: &[u8]| (Digest::of(text), sharing::representative(pass.arch, &pass.cicc, text, version));
            let (log, (text, representative)) = self.preprocess(&pass.preprocess, Some(pass.arch), examine)?;
            let cicc = |module_id| self.cicc(pass, text, representative, module_id);
            let front = match self.recipe.passes.iter().find(|pass| pass.cicc.has(MAKES_MODULE_ID)) {
                None => cicc(Some(self.host()?.module_id))?,
                Some(maker) if maker.arch == pass.arch => cicc(None)?,
                // nvcc has one pass make the name while the others wait. Each making its own lets them
                // all start at once, under keys that do not depend on the list. They nearly always agree.
                Some(maker) => match (cicc(None)?, self.ptx(maker)?.module_id) {
                    (own, agreed) if own.module_id == agreed => own,
                    (_, agreed) => cicc(Some(agreed))?,
                },
            };
            Ok(Front { log: log + &front.log, ..front })
        })
    }

    /// Runs cicc with the given module name, or has it make one.
    ///
    /// It writes to files named after its key, which serve every pass that has that key.
    fn cicc(&self, pass: &Pass, text: Digest, representative: Arch, module_id: Option<Vec<u8>>) -> Result<Front> {
        let mut step = pass.cicc.clone();
        step.arguments.retain(|argument| argument != MAKES_MODULE_ID);
        let mut key = self.key(&step, pass.preprocess.output(), &[&PLACES[..], &[STUB, "-arch"]].concat());
        let key = key.digest(text).text(&format!("{representative} {module_id:?}")).finish();

        let shared = |option: &str| format!("{}.{}", key.short(), option.trim_start_matches('-'));
        let results: Vec<&str> = ["-o", STUB, "-olto"].into_iter().filter(|option| step.has(option)).collect();
        results.iter().chain(&[MODULE_ID]).for_each(|option| step.set(option, shared(option)));
        step.arguments.extend(module_id.is_none().then(|| MAKES_MODULE_ID.to_owned()));
        // With `-ptx` there is one pass and no host stub, and cicc does not write the module's name down.
        let id_file = step.has(STUB).then(|| shared(MODULE_ID));
        let outputs: Vec<String> = results.iter().map(|option| shared(option)).chain(id_file.clone()).collect();

        let mut is_mine = false;
        let log = self.shared.get(&key.to_string(), || {
            is_mine = true;
            module_id.iter().try_for_each(|id| self.write(&shared(MODULE_ID), id))?;
            let outputs: Vec<&str> = outputs.iter().map(String::as_str).collect();
            self.cached(Kind::Cicc, key, Urgency::Compile(self.weight), Some(pass.arch), &step, &outputs)
        })?;
        if !is_mine {
            self.session.spared("cicc", Some(pass.arch));
        }
        let _token = self.session.token(Urgency::Unblock)?;
        for option in results {
            let (content, own_name) = (self.read(&shared(option))?, pass.cicc.value(option).unwrap_or_default());
            let content = match option {
                "-o" => sharing::retarget(content, pass.arch),
                // A stub names itself in its line markers.
                STUB => sharing::replace(&content, &shared(STUB), own_name),
                _ => content,
            };
            self.write(own_name, &content)?;
        }
        Ok(Front { log, module_id: id_file.map(|name| self.read(&name)).transpose()?.unwrap_or_default() })
    }

    fn pass(&self, pass: &Pass) -> Result<String> {
        let mut log = self.ptx(pass)?.log;
        for step in &pass.assemble {
            let (ptx, size) = self.measure(pass.cicc.output())?;
            let (key, urgency) =
                (self.key(step, pass.cicc.output(), &PLACES).digest(ptx).finish(), Urgency::Assemble(size));
            // For a target that is PTX alone, ptxas only checks it, and has no output.
            let outputs: Vec<&str> = step.value("-o").into_iter().collect();
            log += &with_target(&self.cached(Kind::Ptxas, key, urgency, Some(pass.arch), step, &outputs)?, pass.arch);
        }
        Ok(log)
    }
}
