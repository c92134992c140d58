//! Each kind of store, and each way in which one fails.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use cuda_build::manifest::Outcome;
use cuda_tests::servers::{SECRET, Server, stand_in_server};
use cuda_tests::{Headers, Project, Run, Script, Spec, signal, wait_until, with_outcome};

use super::{Variables, forget_all, with_mode};
use crate::launcher::kernel;

const FILES: usize = 4;

fn script() -> Script {
    let script = Script::new([Spec::new().dir("cuda").archs("80").compile_fatbin("k")]).with_headers(Headers::None);
    (0..FILES).for_each(|at| _ = script.write(format!("cuda/k{at}.cu"), kernel("k", &at.to_string())));
    script
}

/// With nothing local. Gives the number of hits, and the one warning if there is any.
fn build(script: &Script, variables: Variables) -> (usize, String) {
    let ran = forget_all(script).invoke().envs(variables).ok();
    let warnings = Vec::from_iter(ran.stdout.lines().filter(|line| line.contains("remote cache")));
    assert!(warnings.len() <= 1, "{warnings:?}");
    ran.never_says(SECRET);
    script.command("grep").args(["-r", SECRET]).args([&script.cache, &script.out_dir]).exits(1);
    (with_outcome(&script.records()[0], Outcome::Cached).len(), warnings.concat())
}

fn serves(script: &Script, store: &[(&'static str, String)]) {
    assert_eq!(build(script, with_mode(store, "read")), (0, String::new()));
    assert_eq!(build(script, with_mode(store, "write")), (0, String::new()));
    assert_eq!(build(script, with_mode(store, "read")), (FILES, String::new()));
}

fn changed(store: &[(&'static str, String)], name: &'static str, value: &str) -> Variables {
    [with_mode(store, "read"), vec![(name, value.to_owned())]].concat()
}

#[test]
fn nginx_serves_over_tls_and_asks_for_the_token() {
    let script = script();
    let server = Server::nginx(&script.outside("nginx"), true);
    serves(&script, &server.variables);
    assert!(
        build(&script, changed(&server.variables, "CUDA_BUILD_REMOTE_TOKEN", "old"))
            .1
            .contains("401 Unauthorized; check")
    );
    assert!(build(&script, changed(&server.variables, "SSL_CERT_FILE", "/dev/null")).1.contains("going on without"));

    let puts = || fs::read_to_string(script.outside("nginx/access.log")).unwrap().matches("PUT ").count();
    let before = puts();
    script.invoke().envs(with_mode(&server.variables, "write")).ok();
    assert_eq!(puts(), before, "what the store has is not sent again");
}

#[test]
fn minio_serves_as_s3_does() {
    let script = script();
    let server = Server::minio(&script.outside("minio"));
    serves(&script, &server.variables);
    assert!(
        build(&script, changed(&server.variables, "AWS_SECRET_ACCESS_KEY", "old")).1.contains("SignatureDoesNotMatch")
    );
    assert!(build(&script, changed(&server.variables, "CUDA_BUILD_REMOTE", "s3://other")).1.contains("NoSuchBucket"));
}

#[test]
fn damaged_entries_are_misses_and_a_writer_mends_them() {
    let script = script();
    let store = [("CUDA_BUILD_REMOTE", script.outside("my store").display().to_string())];
    assert!(build(&script, with_mode(&store, "read")).1.contains("No such file"));
    build(&script, with_mode(&store, "write"));
    let entries = cuda_build_toolkit::files::children(&script.outside("my store/ac"));
    // Cut short; another entry's content; and a frame that claims a terabyte.
    let huge = b"\x28\xb5\x2f\xfd\xe0\0\0\0\0\0\x01\0\0".to_vec();
    let other = fs::read(&entries[0]).unwrap();
    for (content, says) in [(other[..other.len() / 2].to_vec(), "damaged"), (other, "damaged"), (huge, "over 1 GiB")] {
        entries.iter().for_each(|path| fs::write(path, &content).unwrap());
        let (hits, warning) = build(&script, with_mode(&store, "write"));
        assert!(hits == 0 && warning.contains(says), "{warning}");
        assert_eq!(build(&script, with_mode(&store, "read")), (FILES, String::new()));
    }
}

#[test]
fn a_store_that_fails_is_left_alone_after_one_warning() {
    let script = script();
    let against = |mode, answer: fn(usize, &str) -> &'static str| {
        let (address, heads) = stand_in_server(move |number, head, stream| match answer(number, head) {
            "" => std::thread::sleep(Duration::from_secs(60)),
            status => _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n"),
        });
        let address = address.replace("//", &format!("//user:{SECRET}@"));
        let warning = build(&script, with_mode(&[("CUDA_BUILD_REMOTE", address)], mode)).1;
        (warning, heads.lock().unwrap().clone())
    };
    let (warning, heads) = against("write", |_, _| "");
    assert!(warning.contains("too slow") && heads.len() <= FILES, "{warning} {heads:?}");
    let (warning, heads) =
        against("write", |_, head| if head.starts_with("PUT") { "507 Insufficient Storage" } else { "404 Not Found" });
    assert!(warning.contains("nothing more is sent") && heads.iter().filter(|it| it.starts_with("PUT")).count() <= 2);
    assert!(against("read", |_, _| "503 Busy\r\nRetry-After: 100").0.contains("503"));
    assert_eq!(against("read", |number, _| if number < 3 { "503 Busy" } else { "404 Not Found" }).0, "");

    let closed = format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    assert!(build(&script, with_mode(&[("CUDA_BUILD_REMOTE", closed)], "write")).1.contains("refused"));
}

#[test]
fn the_token_does_not_follow_a_redirect() {
    let (elsewhere, followed) =
        stand_in_server(|_, _, stream| _ = write!(stream, "HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n"));
    let (address, first) = stand_in_server(move |_, _, stream| {
        _ = write!(stream, "HTTP/1.1 307 There\r\nLocation: {elsewhere}/x\r\nContent-Length: 0\r\n\r\n")
    });
    build(&script(), with_mode(&[("CUDA_BUILD_REMOTE", address), ("CUDA_BUILD_REMOTE_TOKEN", SECRET.into())], "write"));
    let [first, followed] = [first, followed].map(|heads| heads.lock().unwrap().concat());
    assert!(first.contains(SECRET) && followed.contains("GET /x") && !followed.contains(SECRET));
}

#[test]
fn the_verbs_refuse_a_setting_that_is_wrong_and_show_a_dependencys_warning() {
    let project =
        Project::prebuilt(&[Spec::new().file("k.cu").archs("80").compile_ptx("k")]).with_headers(Headers::None);
    let build = |name: &str, value: &str| project.cargo_cuda("build").env(name, value).run();
    project.write("k.cu", kernel("k", "1"));
    build("CUDA_BUILD_REMOTE", &format!("ftp://me:{SECRET}@host")).says("s3://bucket/prefix").never_says(SECRET);
    build("CUDA_BUILD_REMOTE_MODE", "both").says("give `read` or `write`");
    let ran = build("CUDA_BUILD_REMOTE", "file:///no/such/folder");
    assert_eq!((ran.code, ran.all().matches("going on without the remote cache").count()), (Some(0), 1));
}

#[test]
fn eight_builds_that_share_a_store_give_no_wrong_output_though_some_are_killed() {
    let (reference, mut scripts) = (script(), Vec::new());
    let server = Server::nginx(&reference.outside("nginx"), false);
    let outputs =
        |script: &Script| Vec::from_iter(script.records()[0].files.iter().map(|file| fs::read(file).unwrap()));
    let expected = ["1001", "1002"].map(|value| {
        reference.write("cuda/k0.cu", kernel("k", value)).invoke().ok();
        (value, outputs(&reference))
    });
    let folder = [("CUDA_BUILD_REMOTE", reference.outside("store").display().to_string())];
    for (store, files) in [(&server.variables[..], "nginx/files/kernels/ac"), (&folder, "store/ac")] {
        scripts.resize_with(8, script);
        let start = |(at, script): (usize, &Script)| {
            let mut command = forget_all(script.write("cuda/k0.cu", kernel("k", expected[at % 2].0))).invoke();
            command.envs(with_mode(store, "write")).stdout(Stdio::null()).process_group(0).spawn().unwrap()
        };
        let children = Vec::from_iter(scripts.iter().enumerate().map(start));
        for (at, child) in children.iter().enumerate().take(3) {
            wait_until("entries arrive", || fs::read_dir(reference.outside(files)).is_ok_and(|it| it.count() > 3 * at));
            signal("KILL", -i64::from(child.id()));
        }
        for (at, (mut child, script)) in children.into_iter().zip(&scripts).enumerate() {
            assert!(child.wait().unwrap().success() || at < 3);
            assert!(at < 3 || outputs(script) == expected[at % 2].1);
        }
        for (at, script) in scripts.iter().enumerate().take(2) {
            assert_eq!(build(script, with_mode(store, "read")), (FILES, String::new()));
            assert!(outputs(script) == expected[at].1);
        }
    }
}
