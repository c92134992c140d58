//! Where the remote store is, and its three requests.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use cuda_build_engine::remote::VARIABLE;
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::{Env, files};
use ureq::http::Method;
use url::Url;

use super::http::Server;
use super::transfer::{Counted, ENTRIES, Progress, Result, read_entry};
use crate::failure::{self, Failure};

pub(super) enum Location {
    Folder { path: PathBuf, may_be_new: bool },
    Server(Box<Server>),
}

impl Location {
    pub fn from_env(env: &Env) -> failure::Result<Option<Self>> {
        let Some(text) = env.unwatched(VARIABLE).map(|text| text.to_string_lossy().trim().to_owned()) else {
            return Ok(None);
        };
        // The value may have a password in it.
        let wrong = || {
            Failure::bad_input(format!("{VARIABLE} is not the address of a store"))
                .help("give `file:///folder`, `https://host/folder` or `s3://bucket/prefix`")
        };
        let may_be_new = cuda_build_engine::Store::from_env(env)?.shares();
        let url = Url::from_file_path(&text).or_else(|()| Url::parse(&text)).map_err(|_| wrong())?;
        Ok(Some(match url.scheme() {
            "file" => Self::Folder { path: url.to_file_path().map_err(|()| wrong())?, may_be_new },
            "http" | "https" => Self::Server(Server::http(url, env)?.into()),
            "s3" if url.has_host() => Self::Server(Server::s3(&url, env)?.into()),
            _ => return Err(wrong()),
        }))
    }

    pub fn has(&self, name: Digest, progress: &Progress) -> Result<bool> {
        match self {
            Self::Folder { path, .. } => Ok(path.join(ENTRIES).join(name.to_string()).is_file()),
            Self::Server(server) => Ok(server.request(&Method::HEAD, name, &[], progress)?.is_some()),
        }
    }

    pub fn get(&self, name: Digest, progress: &Progress) -> Result<Option<(Vec<u8>, u64)>> {
        let (path, may_be_new) = match self {
            Self::Folder { path, may_be_new } => (path, *may_be_new),
            Self::Server(server) => return server.request(&Method::GET, name, &[], progress),
        };
        let read = |file: File| read_entry(&file, Some(file.metadata()?.len()), progress);
        match File::open(path.join(ENTRIES).join(name.to_string())).and_then(read) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && (may_be_new || path.exists()) => Ok(None),
            result => result.map(Some).map_err(|cause| cause.to_string()),
        }
    }

    pub fn put(&self, name: Digest, data: &[u8], progress: &Progress) -> Result<()> {
        match self {
            Self::Folder { path, .. } => {
                let mut fill = |file: &mut File| io::copy(&mut Counted(data, progress), file).map(drop);
                files::replace(&path.join(ENTRIES).join(name.to_string()), &mut fill).map_err(|cause| cause.to_string())
            }
            Self::Server(server) => server.request(&Method::PUT, name, data, progress).map(drop),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder { path, .. } => path.display().fmt(f),
            Self::Server(server) => f.write_str(&server.shown),
        }
    }
}
