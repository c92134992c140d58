//! The one place where an action is keyed, looked up, run, checked and stored.

use std::sync::Arc;

use cuda_build_formats::bytes::replaced;
use cuda_build_formats::ptx::lines::with_files;
use cuda_build_formats::recorded_path::in_ptx;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use super::action::{Action, Keyed, Report, Stored};
use crate::event::{Event, Message, Result};
use crate::inputs::lookups::Lookups;
use crate::inputs::{Dependencies, Inputs, generated};
use crate::nvcc::tools::Tool;
use crate::nvcc::variables;
use crate::run::site::Site;
use crate::store::Kind;
use crate::store::entry::text;
use crate::store::remote::Operation;

/// Stands for a stub's own name in the store, since that name depends on the list of architectures.
const OWN_NAME: &[u8] = b"\0own name\0";

/// Where an action's result is in the store, and what it depends on.
pub(crate) struct Address {
    kind: Kind,
    key: Digest,
    /// What a shortcut has left out of the key.
    rest: Vec<u8>,
    deps: Dependencies,
    inputs: Inputs,
}

impl Address {
    /// The action's inputs must be there.
    pub(crate) fn of(site: &Site, action: &Action) -> Result<Self> {
        let (tool, job, mut deps) = (action.tool, &site.job, action.deps.clone());
        let (mut key, rest) = key(site, action, &mut deps)?;
        site.add_program(&mut deps, &action.command.program);
        let (inputs, folders) = (lock(&job.snapshot).inputs(&deps), &job.request.naming.folders);
        let lookups = Lookups::of(&lock(&job.snapshot), &deps, folders).0;
        // The toolkit's programs do not say where they are.
        if tool == Tool::HostCompiler && job.request.naming.hidden.is_empty() {
            folders.add_paths(&mut key, [lookups.as_bytes(), &[]]);
        }
        let (key, kind) = (key.text(&lookups).finish(), tool.to_string().parse().unwrap_or(Kind::Step));
        Ok(Self { kind, key, rest, deps, inputs })
    }

    /// The other steps are quick, and their inputs name paths.
    fn is_shared(&self) -> bool {
        [Kind::Cicc, Kind::Ptxas].contains(&self.kind)
    }

    /// The part of [`execute`] that would wait for the remote store, if there is one.
    pub(crate) fn transfer(&self, site: &Arc<Site>) -> Option<impl Fn() + use<>> {
        let (store, site, kind, key) = (site.job.store(), Arc::clone(site), self.kind, self.key);
        let is_needed = self.is_shared() && self.inputs.uncacheable.is_none() && store.can_prefetch();
        (is_needed && !store.has(kind, key)).then_some(move || drop(site.job.store().fetch(kind, key)))
    }
}

/// Puts the action's outputs in the scratch folder, from the store or by running it.
pub(crate) fn execute(site: &Site, action: &Action, address: &Address) -> Result<Report> {
    let &Address { kind, key, ref rest, ref deps, ref inputs } = address;
    let (tool, arch, job) = (action.tool, action.arch, &site.job);
    let (store, is_shared) = (job.store(), address.is_shared());
    let deliver = |stored| {
        let report = deliver(site, action, stored, deps.clone())?;
        Ok(Report { entries: Vec::from_iter(is_shared.then_some((kind, key))), ..report })
    };

    let find = || store.get(kind, key).or_else(|| is_shared.then(|| store.fetch(kind, key))?);
    let mut parts = inputs.uncacheable.is_none().then(find).flatten().unwrap_or_default();
    parts.truncate(if parts.len() == action.outputs.len() + 3 { parts.len() } else { 0 });
    if let (Some(old), Some(stderr), Some(stdout)) = (parts.pop(), parts.pop(), parts.pop()) {
        let message = Message { tool, arch, stdout: text(&stdout), stderr: text(&stderr) };
        let mut stored = Stored { message, files: parts };
        let shortcut = action.shortcut.as_ref();
        if shortcut.map_or(Ok(true), |shortcut| shortcut.adapt(site, action, &old, rest, &mut stored))? {
            job.tell(Event::StepFinished { tool, arch, run: None });
            is_shared.then(|| store.offer(kind, key));
            return deliver(stored);
        }
    }

    let message = site.run(tool, arch, &mut site.command(&action.command, action.in_folder))?;
    let files = action.outputs.iter().map(|name| read_output(site, action, name)).collect::<Result<Vec<_>>>()?;
    let is_sound = inputs.uncacheable.is_none() && inputs.changed(&job.request.folder).is_none();
    if is_sound && !files::is_nearly_full(site.scratch.as_ref()) {
        let said = [message.stdout.as_bytes(), message.stderr.as_bytes(), rest];
        let parts = Vec::from_iter(files.iter().map(Vec::as_slice).chain(said));
        store.put(kind, key, &parts);
        (is_shared && store.shares()).then(|| store.upload(Operation::Put, key, &parts));
    }
    deliver(Stored { message, files })
}

/// All of the key but `deps`, to which it may add, and what a shortcut has left out of it.
fn key(site: &Site, action: &Action, deps: &mut Dependencies) -> Result<(Key, Vec<u8>)> {
    let (request, is_host) = (&site.job.request, action.command.is_host_compiler());
    let (mut key, mut command, mut rest) = (Key::new("step"), action.command.clone(), Vec::new());
    let variables = if is_host { variables::all() } else { variables::of_steps() };
    key.digest(request.toolkit.identity()).bytes(&variables::values(&request.env, &variables));
    for (at, name) in action.inputs.iter().enumerate() {
        let content = files::read(name.as_ref())?;
        if is_host {
            generated::check(deps, &content);
        }
        match action.shortcut.as_ref().filter(|_| at == 0).and_then(|it| it.keyed(site, action, &content)) {
            Some(keyed) => {
                key.text("in part").digest(keyed.input);
                Keyed { command, rest, .. } = keyed;
            }
            None => _ = key.digest(Digest::of(&content)),
        }
    }
    for argument in &command.arguments {
        let before_file = |file: &String| argument.strip_suffix(file).filter(|it| it.is_empty() || it.ends_with('='));
        key.text(&action.unkeyed.iter().find_map(before_file).unwrap_or(argument).replace(&site.scratch, "."));
    }
    match is_host && site.is_portable {
        true => key.text(&request.naming.describe()),
        false => key.path(site.recorded_folder(action.in_folder)),
    };
    key.text(&format!("{} {}", action.tool, action.outputs.len()));
    Ok((key, rest))
}

/// An output that the action has just written, as it is stored.
pub(crate) fn read_output(site: &Site, action: &Action, name: &str) -> Result<Vec<u8>> {
    let content = site.read_complete(name.as_ref())?;
    let as_named = name.replace(&site.scratch, site.place(action.in_folder).1);
    Ok(if name.ends_with(".stub.c") { replaced(&content, as_named.as_bytes(), OWN_NAME) } else { content })
}

fn deliver(site: &Site, action: &Action, stored: Stored, deps: Dependencies) -> Result<Report> {
    for (name, mut content) in action.outputs.iter().zip(stored.files) {
        if name.ends_with(".stub.c") {
            content = replaced(&content, OWN_NAME, name.replace(&site.scratch, ".").as_bytes());
        } else if site.is_portable && name.ends_with(".fatbin.c") {
            content = cuda_build_formats::fatbin::c_form_without_size(content);
        } else if site.is_portable && action.tool == Tool::Cicc && name == action.command.output() {
            content = with_files(&content, &|path| site.job.request.naming.shown(path).map(|it| in_ptx(it.as_bytes())));
        }
        files::write(name.as_ref(), &content)?;
    }
    Ok(Report::of(action.order, stored.message, deps))
}
