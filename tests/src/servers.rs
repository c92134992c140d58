//! Servers for a remote cache, on the loopback address. Each ends when it is dropped.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::{Run, clean_command, conda_package, debian_program, signal, wait_until};

/// nginx or MinIO.
pub struct Server {
    /// What a build needs to use it.
    pub variables: Vec<(&'static str, String)>,
    /// On 127.0.0.1.
    pub port: u16,
    child: Child,
}

/// The secret of every server.
pub const SECRET: &str = "a-secret-of-the-tests";

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

impl Server {
    fn start(command: &mut Command, port: u16, variables: Vec<(&'static str, String)>) -> Self {
        let mut server =
            Self { variables, port, child: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap() };
        wait_until("the server listens", || {
            assert!(server.child.try_wait().unwrap().is_none(), "{command:?} has ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    /// Debian's, since conda-forge's cannot PUT. It keeps its files in `folder`, and asks for a token. With `tls` it has a certificate of its own authority.
    pub fn nginx(folder: &Path, tls: bool) -> Self {
        let (program, port) = (debian_program("nginx", "usr/sbin/nginx"), listen().1);
        std::fs::create_dir_all(folder).unwrap();
        let keys = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
            $new -subj /CN=authority -keyout ca.key -out ca.pem && $new -subj /CN=store -keyout own.key -out own.pem \
            -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        clean_command("sh").args(["-c", keys]).current_dir(folder).ok();
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};")).concat();
        let (ssl, scheme) = if tls { ("ssl", "https") } else { ("", "http") };
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}} http {{ {temporary} access_log access.log; server {{
                listen 127.0.0.1:{port} {ssl}; ssl_certificate own.pem; ssl_certificate_key own.key;
                root files; dav_methods PUT; create_full_put_path on; client_max_body_size 1g;
                if ($http_authorization != 'Bearer {SECRET}') {{ return 401; }} }} }}"
        );
        std::fs::write(folder.join("nginx.conf"), config).unwrap();
        let variables = vec![
            ("CUDA_BUILD_REMOTE", format!("{scheme}://127.0.0.1:{port}/kernels")),
            ("CUDA_BUILD_REMOTE_TOKEN", SECRET.to_owned()),
            ("SSL_CERT_FILE", folder.join("ca.pem").display().to_string()),
            ("SSL_CERT_DIR", String::new()),
        ];
        let mut nginx = clean_command(program);
        Self::start(nginx.args(["-e", "error.log", "-c", "nginx.conf", "-p"]).arg(folder), port, variables)
    }

    /// With a bucket `kernels` in `folder`.
    pub fn minio(folder: &Path) -> Self {
        let (prefix, port) = (conda_package("minio", &["minio-server"]), listen().1);
        std::fs::create_dir_all(folder.join("kernels")).unwrap();
        let variables = vec![
            ("CUDA_BUILD_REMOTE", "s3://kernels/team/".to_owned()),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
            ("AWS_ACCESS_KEY_ID", "tests".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.to_owned()),
        ];
        let mut minio = clean_command(prefix.join("bin/minio"));
        minio.envs([
            ("MINIO_ROOT_USER", "tests"),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        minio
            .env("HOME", folder.parent().unwrap())
            .args(["server", "--address", &format!("127.0.0.1:{port}")])
            .arg(folder);
        let server = Self::start(&mut minio, port, variables);
        let is_ready = || {
            let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
            write!(stream, "GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").ok()?;
            stream.read_to_string(&mut answer).ok().filter(|_| answer.contains(" 200 "))
        };
        wait_until("MinIO is ready", || is_ready().is_some());
        server
    }

    /// Its variables, for a way to it on which each request takes `delay` longer.
    pub fn delayed(&self, delay: Duration) -> Vec<(&'static str, String)> {
        let ((listener, own), port) = (listen(), self.port);
        let serve = move |mut client: TcpStream| {
            let mut server = TcpStream::connect(("127.0.0.1", port))?;
            let (mut up, mut down, mut buffer) = (server.try_clone()?, client.try_clone()?, vec![0; 1 << 16]);
            [&client, &server].iter().try_for_each(|it| it.set_nodelay(true))?;
            std::thread::spawn(move || {
                (std::io::copy(&mut server, &mut down), down.shutdown(std::net::Shutdown::Both))
            });
            while let count @ 1.. = client.read(&mut buffer)? {
                let is_new = ["GET /", "PUT /", "HEAD /"].iter().any(|start| buffer.starts_with(start.as_bytes()));
                std::thread::sleep(if is_new { delay } else { Duration::ZERO });
                up.write_all(&buffer[..count])?;
            }
            up.shutdown(std::net::Shutdown::Both)
        };
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| _ = std::thread::spawn(move || serve(client)))
        });
        self.variables
            .iter()
            .map(|(name, value)| (*name, value.replace(&format!(":{port}"), &format!(":{own}"))))
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        signal("KILL", self.child.id());
        let _ = self.child.wait();
    }
}

/// A server for failures that no real one gives when asked. `answer` gets the number of the request, and its head.
/// Returns its address, and the heads that it has got.
pub fn stand_in_server(
    answer: impl Fn(usize, &str, &mut TcpStream) + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let ((listener, port), heads, answer) = (listen(), Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
    let seen = Arc::clone(&heads);
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let (head, answer) = (Vec::from_iter(lines).join("\n"), Arc::clone(&answer));
            let length =
                head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            _ = std::io::copy(&mut reader.take(length.unwrap_or(0)), &mut std::io::sink());
            seen.lock().unwrap().push(head.clone());
            std::thread::spawn(move || answer(number, &head, &mut stream));
        }
    });
    (format!("http://127.0.0.1:{port}"), heads)
}
