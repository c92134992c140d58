//! Where this program, and the cuda-build in it, came from.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};

/// The package of this program, which may be published under any name.
pub const PACKAGE: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, PartialEq)]
pub enum Origin {
    /// Without an index it is Cargo's default registry.
    Registry {
        index: Option<String>,
    },
    Git {
        url: String,
        commit: Option<String>,
    },
    /// The folder of cuda-build.
    Folder(PathBuf),
}

impl Origin {
    pub fn of_this_program() -> Result<Self> {
        // The release workflow sets it, since a prebuilt program has no folder to tell by.
        if let Some((url, commit)) = option_env!("CARGO_CUDA_RELEASED_FROM").and_then(|it| it.rsplit_once('#')) {
            return Ok(Self::Git { url: without_credentials(url), commit: Some(commit.to_owned()) });
        }
        let record = || {
            let program = std::env::current_exe().ok()?;
            std::fs::read_to_string(program.parent()?.with_file_name(".crates.toml")).ok()
        };
        Self::find(Path::new(cuda_build::SOURCE_DIR), record().and_then(|text| installed_from(&text)).as_deref())
    }

    /// `library` is the folder that cuda-build was compiled in, which tells the kind of origin. Only `source`, from
    /// the record of `cargo install`, has the address.
    fn find(library: &Path, source: Option<&str>) -> Result<Self> {
        let is_below = |depth, folder| library.ancestors().nth(depth).is_some_and(|own: &Path| own.ends_with(folder));
        let unknown = |cause: String| {
            Failure::unavailable("could not tell where to get cuda-build")
                .note(cause)
                .help("name its repository with `--git URL`, or install this program again with `cargo install`")
        };
        if is_below(2, "registry/src") || library.join(".cargo-checksum.json").exists() {
            let other = source.filter(|source| !cargo_metadata::Source { repr: (*source).to_owned() }.is_crates_io());
            let index = other.and_then(|it| it.strip_prefix("registry+").or(it.starts_with("sparse+").then_some(it)));
            Ok(Self::Registry { index: index.map(without_credentials) })
        } else if is_below(3, "git/checkouts") {
            // A checkout is named after its commit, which shows whether the record is of this very program.
            let short = library.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
            let recorded = source.and_then(|source| source.strip_prefix("git+")?.rsplit_once('#'));
            let (url, commit) = recorded.filter(|(_, commit)| commit.starts_with(&*short)).ok_or_else(|| {
                unknown("this program was built from git, and is not where `cargo install` noted the URL".into())
            })?;
            let url = url.split_once('?').map_or(url, |(url, _)| url);
            Ok(Self::Git { url: without_credentials(url), commit: Some(commit.to_owned()) })
        } else if library.join("Cargo.toml").is_file() {
            Ok(Self::Folder(library.to_owned()))
        } else {
            Err(unknown(format!("this program was built with the one in {}, which is gone", library.display())))
        }
    }

    /// Whether it is on this machine only.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Registry { .. } => false,
            Self::Git { url, .. } => url.starts_with("file:"),
            Self::Folder(_) => true,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry { index } => f.write_str(index.as_deref().unwrap_or("the default registry")),
            Self::Git { url, .. } => f.write_str(url),
            Self::Folder(folder) => folder.display().fmt(f),
        }
    }
}

/// The source in this program's entry, which reads `"name version (source)" = ["program"]`.
fn installed_from(record: &str) -> Option<String> {
    let (record, start) = (toml::from_str::<toml::Table>(record).ok()?, format!("{PACKAGE} {VERSION} ("));
    let mut entries = record.get("v1")?.as_table()?.keys();
    entries.find_map(|entry| entry.strip_prefix(&start)?.strip_suffix(')')).map(str::to_owned)
}

/// The URL goes into files that will be committed, and over HTTP even a lone user name may be a token.
fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| scheme.contains("http")) else {
        return url.to_owned();
    };
    let host = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}

/// The value of `--git`.
pub fn parse_url(text: &str) -> std::result::Result<String, &'static str> {
    match text.contains("://") {
        true => Ok(without_credentials(text.trim())),
        false => Err("Cargo needs a URL, such as https://host/repository, ssh://git@host/repository or file:///folder"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(library: &str, source: &str) -> Result<Origin> {
        let record = format!("[v1]\n\"other 1.0.0 (path+file:///o)\" = []\n\"{PACKAGE} {VERSION} ({source})\" = []\n");
        Origin::find(Path::new(library), installed_from(&record).as_deref())
    }

    #[test]
    fn a_git_origin_has_its_commit_and_no_secret() {
        let library = "/home/.cargo/git/checkouts/cuda-1f/abc1234/cuda-build";
        for (recorded, url) in [
            ("https://me:token@example.org/a@b?branch=next", "https://example.org/a@b"),
            ("ssh://git@example.org/cuda", "ssh://git@example.org/cuda"),
        ] {
            let expected = Origin::Git { url: url.into(), commit: Some("abc1234def".into()) };
            assert_eq!(find(library, &format!("git+{recorded}#abc1234def")).unwrap(), expected);
        }
        let of_another_build = find(library, "git+https://example.org/cuda#0123456789").unwrap_err();
        assert!(of_another_build.helps[0].contains("--git"));
    }

    #[test]
    fn a_registry_is_named_only_if_it_is_known() {
        let library = "/home/.cargo/registry/src/index-1f/cuda-build-0.1.1";
        let index = "sparse+https://example.org/index/";
        assert_eq!(find(library, index).unwrap(), Origin::Registry { index: Some(index.into()) });
        assert_eq!(find(library, "path+file:///unpacked").unwrap(), Origin::Registry { index: None });
    }

    #[test]
    fn a_folder_that_is_gone_is_an_error() {
        assert!(find("/gone/cuda-build", "path+file:///gone").unwrap_err().notes[0].contains("/gone/cuda-build"));
    }
}
