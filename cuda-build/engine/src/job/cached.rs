//! A call's entries in the cache. Its arguments lead to lists of lookups, and the answers to one of those to an output.

use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::sync::lock;

use crate::inputs::Dependencies;
use crate::inputs::lookups::Lookups;
use crate::record::log::{self, Log};
use crate::run::job::Job;
use crate::store::Kind;
use crate::store::entry::text;
use crate::store::remote::Operation;

/// How many lists the cache remembers for one call. Branches may include different headers.
const MOST_LISTS: usize = 8;

/// The call as [`Invocation::portable`](crate::record::invocation::Invocation::portable) gives it.
pub(super) struct Cached<'a> {
    pub(super) job: &'a Job,
    pub(super) call: &'a [u8],
}

/// What a build of the call looked for and found.
pub(super) struct List {
    pub(super) lookups: Lookups,
    /// Why its output holds only for its own paths, if so.
    pub(super) not_portable: Option<String>,
}

/// The content of an entry.
pub(super) struct Stored {
    pub(super) log: Log,
    /// See [`Report::entries`](crate::plan::action::Report::entries).
    pub(super) steps: Vec<(Kind, Digest)>,
    /// The output, or for [`Kind::Portable`] its parts.
    pub(super) files: Vec<Vec<u8>>,
}

pub(super) struct Found {
    pub(super) kind: Kind,
    pub(super) stored: Stored,
    /// With this machine's answers.
    pub(super) list: List,
    pub(super) deps: Dependencies,
}

fn lists(parts: Option<Vec<Vec<u8>>>) -> Vec<List> {
    let list = |it: &[Vec<u8>]| List {
        lookups: Lookups(text(&it[0])),
        not_portable: (!it[1].is_empty()).then(|| text(&it[1])),
    };
    parts.unwrap_or_default().chunks_exact(2).map(list).collect()
}

impl List {
    /// The kind of entry that another machine asks for.
    fn shared_kind(&self) -> Kind {
        if self.not_portable.is_some() { Kind::Output } else { Kind::Portable }
    }

    /// The parts of an entry that has this one before `others`.
    fn before<'a>(&'a self, others: &'a [Self]) -> Vec<&'a [u8]> {
        let others = others.iter().filter(|other| !other.lookups.asks_the_same(&self.lookups));
        let parts = |it: &'a Self| [it.lookups.0.as_bytes(), it.not_portable.as_deref().unwrap_or_default().as_bytes()];
        [self].into_iter().chain(others).take(MOST_LISTS).flat_map(parts).collect()
    }
}

impl Cached<'_> {
    fn lists_key(&self) -> Digest {
        Key::new("lists").bytes(self.call).finish()
    }

    fn key(&self, kind: Kind, list: &List) -> Digest {
        let (mut key, lookups) = (Key::new(&kind.to_string()), list.lookups.0.as_bytes());
        if kind == Kind::Output {
            self.job.request.naming.folders.add_paths(&mut key, [self.call, lookups]);
        }
        key.bytes(self.call).bytes(lookups).finish()
    }

    /// The error has what differs from the last build of this call that the cache knows, if it knows one.
    pub(super) fn find(&self) -> Result<Found, Option<String>> {
        let (store, folders, mut difference) = (self.job.store(), &self.job.request.naming.folders, None);
        for is_remote in [false, true] {
            let known = match is_remote {
                true => store.download(Operation::GetList, self.lists_key()),
                false => store.get(Kind::Inputs, self.lists_key()),
            };
            for old in lists(known) {
                let (lookups, deps) = old.lookups.ask_again(&mut lock(&self.job.snapshot), folders);
                let list = List { lookups, not_portable: old.not_portable };
                let get = |kind| Some((kind, store.get(kind, self.key(kind, &list))?));
                let fetch = |kind| Some((kind, store.fetch(kind, self.key(kind, &list))?));
                let entry = if is_remote {
                    fetch(list.shared_kind())
                } else {
                    get(Kind::Output).or_else(|| get(Kind::Portable))
                };
                if let Some((kind, stored)) = entry.and_then(|(kind, parts)| Some((kind, self.decode(parts)?))) {
                    is_remote.then(|| self.put_list(&list));
                    return Ok(Found { kind, stored, list, deps });
                }
                difference = difference.or_else(|| match old.lookups.difference(&list.lookups, folders) {
                    Some(what) => is_remote.then(|| format!("the remote cache has it only with another {what}")),
                    None => {
                        list.not_portable.map(|reason| format!("the cache has it only for other paths, and {reason}"))
                    }
                });
            }
        }
        Err(difference)
    }

    fn decode(&self, mut parts: Vec<Vec<u8>>) -> Option<Stored> {
        let head = text(&parts.pop()?);
        let mut words = head.split_terminator(' ');
        let files = parts.split_off(words.next()?.parse().ok().filter(|count| *count < parts.len())?);
        let step =
            |word: &str| word.split_once('.').and_then(|(key, kind)| Some((kind.parse().ok()?, key.parse().ok()?)));
        let said = Vec::from_iter(parts.iter().map(|part| self.job.request.naming.folders.spelled(part)));
        Some(Stored { log: log::decode(&said)?, steps: words.map(step).collect::<Option<_>>()?, files })
    }

    /// `is_new` if the remote store, which lacked it, should get it.
    pub(super) fn put(&self, kind: Kind, list: &List, stored: &Stored, is_new: bool) {
        let said = Vec::from_iter(
            log::encode(&stored.log).iter().map(|it| self.job.request.naming.folders.named(it.as_bytes())),
        );
        let steps: String = stored.steps.iter().map(|(kind, key)| format!("{key}.{kind} ")).collect();
        let (head, key, store) = (format!("{} {steps}", said.len()), self.key(kind, list), self.job.store());
        let parts = Vec::from_iter(said.iter().chain(&stored.files).map(Vec::as_slice).chain([head.as_bytes()]));
        store.put(kind, key, &parts);
        if is_new && kind == list.shared_kind() {
            store.upload(Operation::Put, key, &parts);
        }
    }

    pub(super) fn put_list(&self, list: &List) {
        let (store, key) = (self.job.store(), self.lists_key());
        store.put(Kind::Inputs, key, &list.before(&lists(store.get(Kind::Inputs, key))));
    }

    /// Gives the remote store what it lacks of an output. The list comes last, so that it leads to what is there.
    pub(super) fn share(&self, list: &List, steps: &[(Kind, Digest)]) {
        let (store, key) = (self.job.store(), self.lists_key());
        if !store.shares() {
            return;
        }
        steps.iter().for_each(|&(kind, key)| store.offer(kind, key));
        store.offer(list.shared_kind(), self.key(list.shared_kind(), list));
        let theirs = lists(store.download(Operation::Peek, key));
        if !theirs.iter().any(|it| it.lookups.asks_the_same(&list.lookups) && it.shared_kind() == list.shared_kind()) {
            store.finish_uploads();
            store.upload(Operation::Put, key, &list.before(&theirs));
        }
    }
}
