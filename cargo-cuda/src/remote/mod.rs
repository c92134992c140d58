//! The cache's second level. The engine runs this program for each request, and every failure is a miss.

mod http;
mod ledger;
mod location;
mod transfer;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use cuda_build_engine::Store;
use cuda_build_engine::remote::{ABSENT, Operation, PROGRAM_VARIABLE, VERB};
use cuda_build_toolkit::Env;
use cuda_build_toolkit::digest::Digest;

use self::ledger::{BUILD_VARIABLE, Build};
pub use self::ledger::{Counts, Ledger};
use self::location::Location;
use self::transfer::{MOST_BYTES, Progress};
use crate::failure::Result;
use crate::ui;

/// What a build may lose to a store before it goes on without.
const PATIENCE: Duration = Duration::from_secs(4);
/// A request has lost the time beyond these, and beyond its bytes at that rate.
const FOR_A_MISS: Duration = Duration::from_millis(250);
const FOR_AN_ENTRY: Duration = Duration::from_secs(1);
const BYTES_PER_SECOND: f64 = 1e6;
const GIVEN_UP: u8 = 2;

/// How a request ended.
enum Reply {
    /// With its size in the store.
    Entry(Vec<u8>, u64),
    Sent(u64),
    /// The store has it already.
    Done,
    Absent,
    /// Of one entry.
    Unusable(&'static str),
    Failed(String),
    TooSlow,
}

/// The variable that leads build scripts here, if `env` has a store.
pub fn program_variable(env: &Env) -> Result<Option<(&'static str, OsString)>> {
    Store::from_env(env)?;
    Ok(Location::from_env(env)?.and(std::env::current_exe().ok()).map(|path| (PROGRAM_VARIABLE, path.into())))
}

/// One verb's build, which says at its end how the store served it.
pub struct Watched(Ledger);

impl Watched {
    pub fn start(env: &Env, cargo: &mut Command) -> Result<Option<Self>> {
        let Some(variable) = program_variable(env)? else { return Ok(None) };
        let name = format!("{}-{:?}", std::process::id(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
        cargo.envs([variable]).env(BUILD_VARIABLE, &name);
        Ok(Some(Self(Ledger::new(env, Some(name)))))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let Build { counts, warning, .. } = self.0.update(|build| build.clone());
        warning.iter().for_each(ui::warning);
        if counts != Counts::default() {
            ui::status("Remote", counts);
        }
    }
}

/// Serves the request on this process's command line, if that is one, and gives the exit code.
pub fn serve() -> Option<u8> {
    let words = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.into_string().unwrap_or_default()));
    let [verb, operation, name] = &words[..] else { return None };
    let (operation, name): (Operation, Digest) =
        (verb == VERB).then_some(operation.parse().ok()?).zip(name.parse().ok())?;
    let (env, mut input) = (Env::current(), Vec::new());
    let (ledger, is_write) = (Ledger::new(&env, None), matches!(operation, Operation::Put | Operation::Offer));
    let before = ledger.update(|build| build.clone());
    if before.is_down || (is_write && before.is_full) {
        return Some(if before.is_down { GIVEN_UP } else { ABSENT });
    }
    std::io::stdin().take(MOST_BYTES + 1).read_to_end(&mut input).ok()?;
    let location = Location::from_env(&env).map_err(|failure| failure.message).and_then(|it| it.ok_or(String::new()));
    let shown = location.as_ref().map_or(String::new(), |location| format!(" {location}"));
    let (reply, lost) = match location {
        Ok(location) => in_time(location, operation, name, &input, PATIENCE.saturating_sub(before.lost)),
        Err(cause) => (Reply::Failed(cause), Duration::ZERO),
    };

    let (warning, is_down) = ledger.update(|build| {
        let is_counted = matches!(operation, Operation::Get | Operation::GetList);
        build.lose(&before, lost);
        match &reply {
            Reply::Entry(_, bytes) => build.counts.add_entry(operation == Operation::Get, *bytes),
            Reply::Sent(bytes) => build.counts.sent_bytes += bytes,
            _ if operation == Operation::Damaged => build.counts.take_back_hit(),
            _ => build.counts.misses += u64::from(is_counted),
        }
        let trouble = match &reply {
            Reply::Failed(cause) if is_write => {
                Some(format!("nothing more is sent to the remote cache{shown}: {cause}"))
            }
            Reply::Failed(cause) => Some(format!("going on without the remote cache{shown}: {cause}")),
            _ if build.lost >= PATIENCE || matches!(reply, Reply::TooSlow) => {
                build.is_down = true;
                Some(format!("going on without the remote cache{shown}: it is too slow"))
            }
            Reply::Unusable(why) => Some(format!("an entry for the remote cache{shown} is {why}, and is not used")),
            _ => None,
        };
        *if is_write { &mut build.is_full } else { &mut build.is_down } |= matches!(reply, Reply::Failed(_));
        let first = trouble.filter(|_| build.warning.is_none()).map(|text| ui::one_line(&ui::plain(&text)));
        build.warning = build.warning.take().or(first.clone());
        (first, build.is_down)
    });
    // A verb says it itself, since Cargo hides the warnings of dependencies.
    warning.filter(|_| env.unwatched(BUILD_VARIABLE).is_none()).into_iter().for_each(ui::err);
    Some(match reply {
        Reply::Entry(data, _) => {
            std::io::stdout().write_all(&data).and_then(|()| std::io::stdout().flush()).map_or(GIVEN_UP, |()| 0)
        }
        _ if is_down => GIVEN_UP,
        _ => ABSENT,
    })
}

/// Also gives the time that was lost. A request that would lose more than is `left` is abandoned, whatever it waits for.
fn in_time(location: Location, operation: Operation, name: Digest, input: &[u8], left: Duration) -> (Reply, Duration) {
    let packed = match zstd::bulk::compress(input, zstd::DEFAULT_COMPRESSION_LEVEL) {
        Ok(packed) if input.len() as u64 <= MOST_BYTES => packed,
        _ => return (Reply::Unusable("over 1 GiB"), Duration::ZERO),
    };
    let (started, moved, (sender, receiver)) = (Instant::now(), Arc::new(AtomicU64::new(0)), channel());
    let progress = Progress { moved: Arc::clone(&moved), deadline: started + left };
    std::thread::spawn(move || {
        sender.send(request(&location, operation, name, &packed, &progress).unwrap_or_else(Reply::Failed))
    });
    let lost = |free: Duration| {
        let for_bytes = Duration::from_secs_f64(moved.load(Ordering::Relaxed) as f64 / BYTES_PER_SECOND);
        started.elapsed().saturating_sub(free + for_bytes)
    };
    // Bytes that came at once are no reason to wait long for the rest.
    let mut last = (0, started);
    loop {
        match receiver.recv_timeout(Duration::from_millis(20)) {
            Ok(Reply::Entry(packed, bytes)) => {
                let lost = lost(FOR_AN_ENTRY);
                return (unpack(&packed).map_or_else(Reply::Unusable, |data| Reply::Entry(data, bytes)), lost);
            }
            Ok(reply @ Reply::Sent(_)) => return (reply, lost(FOR_AN_ENTRY)),
            Ok(reply) => return (reply, lost(FOR_A_MISS)),
            Err(RecvTimeoutError::Timeout)
                if lost(FOR_A_MISS).max(last.1.elapsed().saturating_sub(FOR_A_MISS)) <= left =>
            {
                let now = moved.load(Ordering::Relaxed);
                last = if now == last.0 { last } else { (now, Instant::now()) };
            }
            Err(_) => return (Reply::TooSlow, left),
        }
    }
}

/// An entry is still compressed.
fn request(
    location: &Location,
    operation: Operation,
    name: Digest,
    packed: &[u8],
    progress: &Progress,
) -> std::result::Result<Reply, String> {
    Ok(match operation {
        Operation::Damaged => Reply::Unusable("damaged"),
        Operation::Offer if location.has(name, progress)? => Reply::Done,
        Operation::Offer | Operation::Put => {
            location.put(name, packed, progress).map(|()| Reply::Sent(packed.len() as u64))?
        }
        Operation::Get | Operation::GetList | Operation::Peek => match location.get(name, progress)? {
            Some((_, bytes)) if bytes > MOST_BYTES => Reply::Unusable("over 1 GiB"),
            Some((packed, bytes)) => Reply::Entry(packed, bytes),
            None => Reply::Absent,
        },
    })
}

fn unpack(packed: &[u8]) -> std::result::Result<Vec<u8>, &'static str> {
    match zstd::zstd_safe::get_frame_content_size(packed) {
        Ok(Some(bytes @ ..=MOST_BYTES)) => zstd::bulk::decompress(packed, bytes as usize).map_err(|_| "damaged"),
        Ok(Some(_)) => Err("over 1 GiB"),
        _ => Err("damaged"),
    }
}
