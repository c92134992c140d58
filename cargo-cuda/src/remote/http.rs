//! A store behind HTTP: a plain server, or S3 and its kin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cuda_build_toolkit::Env;
use cuda_build_toolkit::digest::Digest;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, RETRY_AFTER};
use ureq::http::{HeaderValue, Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, SendBody};
use url::Url;

use super::transfer::{Counted, ENTRIES, Progress, Result, read_entry};
use crate::failure::{self, Failure};

const TOKEN_VARIABLE: &str = "CUDA_BUILD_REMOTE_TOKEN";
/// The pause before each further try, unless the server names one.
const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(800)];
const SIGNED_FOR: Duration = Duration::from_secs(900);

pub(super) struct Server {
    /// With no password or query.
    pub shown: String,
    protocol: Protocol,
}

enum Protocol {
    Plain { base: Url, token: Option<HeaderValue> },
    S3 { bucket: Bucket, prefix: String, credentials: Option<Credentials> },
}

/// Why one try failed.
enum Fault {
    /// Another may succeed, after this pause if the server named one.
    Passing(String, Option<Duration>),
    Lasting(String),
}

impl Server {
    pub fn http(base: Url, env: &Env) -> failure::Result<Self> {
        let header =
            |token: &std::ffi::OsStr| HeaderValue::try_from(format!("Bearer {}", token.to_string_lossy().trim()));
        let token = env.unwatched(TOKEN_VARIABLE).map(header).transpose().map_err(|_| {
            Failure::bad_input(format!("{TOKEN_VARIABLE} has a character that HTTP does not allow"))
                .help("give the token alone")
        })?;
        Ok(Self { shown: base.origin().ascii_serialization() + base.path(), protocol: Protocol::Plain { base, token } })
    }

    pub fn s3(url: &Url, env: &Env) -> failure::Result<Self> {
        let first = |names: &[&str]| {
            names.iter().find_map(|name| Some(env.unwatched(name)?.to_string_lossy().trim().to_owned()))
        };
        let (name, region) = (url.host_str().unwrap_or_default(), first(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let (region, own) =
            (region.unwrap_or("us-east-1".to_owned()), first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]));
        // AWS's certificate does not cover a bucket with a dot in its name.
        let style = if own.is_some() || name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = Url::parse(&own.unwrap_or(format!("https://s3.{region}.amazonaws.com")));
        let bucket = endpoint.ok().and_then(|endpoint| Bucket::new(endpoint, style, name.to_owned(), region).ok());
        let bucket = bucket.ok_or_else(|| {
            Failure::bad_input("AWS_ENDPOINT_URL and AWS_REGION give no address")
                .help("write the first as `https://host:port`")
        })?;
        let keys = first(&["AWS_ACCESS_KEY_ID"]).zip(first(&["AWS_SECRET_ACCESS_KEY"]));
        let credentials = keys.map(|(key, secret)| match first(&["AWS_SESSION_TOKEN"]) {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        });
        let prefix = url.path().split('/').filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect();
        Ok(Self { shown: format!("s3://{name}/{prefix}"), protocol: Protocol::S3 { bucket, prefix, credentials } })
    }

    fn url(&self, method: &Method, name: Digest) -> Url {
        match &self.protocol {
            Protocol::Plain { base, .. } => {
                let mut url = base.clone();
                url.set_path(&format!("{}/{ENTRIES}/{name}", base.path().trim_end_matches('/')));
                url
            }
            Protocol::S3 { bucket, prefix, credentials } => {
                let (credentials, object) = (credentials.as_ref(), format!("{prefix}{ENTRIES}/{name}"));
                match *method {
                    Method::PUT => bucket.put_object(credentials, &object).sign(SIGNED_FOR),
                    Method::HEAD => bucket.head_object(credentials, &object).sign(SIGNED_FOR),
                    _ => bucket.get_object(credentials, &object).sign(SIGNED_FOR),
                }
            }
        }
    }

    /// The body of the answer with its size, or `None` for an entry that is not there.
    pub fn request(
        &self,
        method: &Method,
        name: Digest,
        data: &[u8],
        progress: &Progress,
    ) -> Result<Option<(Vec<u8>, u64)>> {
        let mut pauses = PAUSES.into_iter();
        loop {
            match self.try_once(method, name, data, progress) {
                Ok(answer) => return Ok(answer),
                Err(Fault::Lasting(cause)) => return Err(cause),
                Err(Fault::Passing(cause, named)) => {
                    let left = progress.deadline.saturating_duration_since(Instant::now());
                    std::thread::sleep(
                        pauses.next().map(|own| named.unwrap_or(own)).filter(|it| *it < left).ok_or(cause)?,
                    );
                }
            }
        }
    }

    fn try_once(
        &self,
        method: &Method,
        name: Digest,
        data: &[u8],
        progress: &Progress,
    ) -> std::result::Result<Option<(Vec<u8>, u64)>, Fault> {
        let mut request = Request::builder().method(method).uri(self.url(method, name).as_str());
        if let Protocol::Plain { token: Some(token), .. } = &self.protocol {
            request = request.header(AUTHORIZATION, token);
        }
        #[allow(
            deprecated,
            reason = "its successor adds post-quantum key exchange, and a large C library to every installation"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
        // ureq drops the token at a redirect. It would turn a PUT into a GET, and a signature is for one address.
        let follows = *method != Method::PUT && matches!(self.protocol, Protocol::Plain { .. });
        let config = Agent::config_builder().tls_config(tls.build()).http_status_as_error(false);
        let (agent, mut body) =
            (config.max_redirects(if follows { 5 } else { 0 }).build().new_agent(), Counted(data, progress));
        let sent = match *method {
            Method::PUT => request
                .header(CONTENT_LENGTH, data.len())
                .body(SendBody::from_reader(&mut body))
                .map(|it| agent.run(it)),
            _ => request.body(()).map(|it| agent.run(it)),
        };
        let mut response = sent.map_err(ureq::Error::from).flatten().map_err(fault)?;
        if !response.status().is_success() {
            return self.refusal(method, &mut response).map_or(Ok(None), Err);
        }
        let length = response.body().content_length();
        read_entry(response.body_mut().as_reader(), length, progress).map(Some).map_err(|cause| fault(cause.into()))
    }

    /// `None` if it only says that the entry is not there.
    fn refusal(&self, method: &Method, response: &mut Response<Body>) -> Option<Fault> {
        let (status, is_s3) = (response.status(), matches!(self.protocol, Protocol::S3 { .. }));
        // The rest of S3's answer can repeat the request's credentials.
        let text = is_s3
            .then(|| response.body_mut().with_config().limit(1 << 16).read_to_string().ok())
            .flatten()
            .unwrap_or_default();
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        let help = match (status.as_u16(), is_s3) {
            (401 | 403, false) => format!("; check {TOKEN_VARIABLE}"),
            (401 | 403, true) => "; check AWS's variables, and that they allow s3:ListBucket too".to_owned(),
            (301 | 307 | 400, true) => "; check AWS_REGION".to_owned(),
            _ => String::new(),
        };
        let cause = format!("it answers {}{help}", format!("{status} {code}").trim_end());
        let pause = response.headers().get(RETRY_AFTER).map(|value| {
            // A date counts as too late.
            value.to_str().ok().and_then(|text| text.parse().ok()).map_or(Duration::MAX, Duration::from_secs)
        });
        match status {
            StatusCode::NOT_FOUND | StatusCode::GONE if *method != Method::PUT && code != "NoSuchBucket" => None,
            _ if [408, 429, 500, 502, 503, 504].contains(&status.as_u16()) => Some(Fault::Passing(cause, pause)),
            _ if ["RequestTimeout", "OperationAborted"].contains(&code) => Some(Fault::Passing(cause, pause)),
            _ => Some(Fault::Lasting(cause)),
        }
    }
}

fn fault(error: ureq::Error) -> Fault {
    match error {
        ureq::Error::Io(cause) if cause.kind() != std::io::ErrorKind::InvalidData => {
            Fault::Passing(cause.to_string(), None)
        }
        // These would quote the address.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) | ureq::Error::Protocol(_) => {
            Fault::Lasting("it does not speak HTTP".to_owned())
        }
        other => Fault::Lasting(other.to_string()),
    }
}
