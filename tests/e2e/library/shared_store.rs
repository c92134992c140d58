//! Checkouts that share nothing but sccache's Redis store.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use cuda_tests::{Headers, Run, Sccache, Script, Spec, conda_package, wait_until};

use super::kernel;

/// A server on a loopback port that keeps nothing on disk. It is stopped when this is dropped.
struct Redis {
    server: Child,
    port: u16,
}

impl Redis {
    fn start() -> Self {
        let program = conda_package("redis", &["redis-server"]).join("bin/redis-server");
        // A port, because sccache 0.11 rejects the address of a Unix socket.
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let arguments = ["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""];
        let server = Command::new(program).args(arguments).stdout(Stdio::null()).spawn().unwrap();
        let mut redis = Self { server, port };
        wait_until("Redis listens", || {
            assert_eq!(redis.server.try_wait().unwrap(), None, "Redis has stopped");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        redis
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

struct Built {
    /// The kinds of output that sccache found, and those that it lacked.
    hits: BTreeSet<String>,
    misses: BTreeSet<String>,
    code: String,
    /// The files that the machine code's line table names.
    line_files: BTreeSet<PathBuf>,
}

fn machine() -> Script {
    Script::new([Spec::new().dir("cuda").archs("80").compile("k")]).with_headers(Headers::Few)
}

/// Writes the source anew, and builds it with empty local caches and a new sccache server.
fn check_out_and_build(script: &Script, redis: &Redis, debug_info: &str) -> Built {
    script.write("cuda/k.cu", kernel("k", "1"));
    let sccache =
        Sccache::start_with(script, &[("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{}", redis.port))]);
    let own = [("CUDA_BUILD_WRAPPER", sccache.program.as_str()), ("CUDA_BUILD_DEBUG", debug_info)];
    let variables = sccache.variables.iter().map(|(name, value)| (*name, value.as_str())).chain(own);
    let library = script.build(&variables.collect::<Vec<_>>()).files.remove(0);

    let folder = tempfile::tempdir().unwrap();
    script.cuda.tool("cuobjdump").args(["-xelf", "all"]).arg(&library).current_dir(&folder).ok();
    let cubin = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let listing = script.cuda.tool("nvdisasm").arg("-g").arg(cubin).ok().stdout;
    let named = listing.split("//## File \"").skip(1).map(|rest| script.path(rest.split('"').next().unwrap()));
    let [hits, misses] = ["cache_hits", "cache_misses"].map(|counter| sccache.counts(counter).into_keys().collect());
    Built { hits, misses, code: script.cuda.code_words(&library), line_files: named.collect() }
}

#[test]
#[ignore = "slow: installs sccache and Redis"]
fn a_checkout_at_the_same_path_hits_and_every_checkout_has_its_own_line_info() {
    let (redis, first) = (Redis::start(), machine());
    let cold = check_out_and_build(&first, &redis, "lines");
    assert!(cold.hits.is_empty() && cold.misses.contains("PTX") && cold.misses.contains("CUBIN"));

    // Another machine has the same path for the checkout, and its own target folder and caches.
    let mut same_path = machine();
    std::fs::remove_dir_all(&first.root).unwrap();
    same_path.root.clone_from(&first.root);
    let warm = check_out_and_build(&same_path, &redis, "lines");
    assert!(warm.hits.contains("PTX") && warm.hits.contains("CUBIN"), "{:?} missed", warm.misses);
    assert_eq!((&warm.code, warm.line_files), (&cold.code, [same_path.path("cuda/k.cu")].into()));

    let other_path = machine();
    let moved = check_out_and_build(&other_path, &redis, "lines");
    assert_eq!((&moved.code, moved.line_files), (&cold.code, [other_path.path("cuda/k.cu")].into()));
    assert_eq!(moved.hits, BTreeSet::new());
}

#[test]
#[ignore = "slow: installs sccache and Redis"]
fn without_line_info_another_path_shares_ptxas_but_not_cicc() {
    let redis = Redis::start();
    let [cold, moved] = [machine(), machine()].map(|script| check_out_and_build(&script, &redis, "none"));
    assert!(moved.hits.contains("CUBIN") && moved.misses.contains("PTX"), "{:?} hit", moved.hits);
    assert_eq!(moved.code, cold.code);
}
