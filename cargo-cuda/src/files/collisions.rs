//! Keeps a verb from writing over one of its inputs, or two outputs to one file, by any path or link.

use std::path::{Component, Path, PathBuf};

use crate::failure::{Failure, Result};

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// The flag that names an output, and its value if it was given.
pub type Output<'a> = (&'a str, Option<&'a Path>);

/// Refuses two `outputs` that are one file, and an output that is one of `inputs`.
pub fn check_outputs<P: AsRef<Path>>(outputs: &[Output<'_>], inputs: impl IntoIterator<Item = P>) -> Result<()> {
    let given: Vec<(&str, &Path)> = outputs.iter().filter_map(|&(flag, path)| Some((flag, path?))).collect();
    let refuse = |flag: &str, path: &Path, what: &str| {
        Err(Failure::bad_input(format!("{flag} would overwrite {}, which {what}", path.display()))
            .help(format!("give {flag} a file of its own")))
    };
    for (index, &(flag, path)) in given.iter().enumerate() {
        if let Some((other, _)) = given[..index].iter().find(|(_, other)| is_same_file(path, other)) {
            return refuse(flag, path, &format!("{other} writes too"));
        }
    }
    for input in inputs {
        if let Some((flag, _)) = given.iter().find(|(_, path)| is_same_file(path, input.as_ref())) {
            return refuse(flag, input.as_ref(), "is an input, and inputs are never changed");
        }
    }
    Ok(())
}

/// Whether both paths lead to one regular file, or will once it is written. A device or pipe can be shared.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| destination(path, MAX_LINKS));
    !is_special(&one) && !is_special(&other) && (one == other || same_file::is_same_file(one, other).unwrap_or(false))
}

/// Whether `path` is a device, a pipe or a folder, none of which may be replaced.
pub(super) fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// Like `canonicalize`, but for a path whose folders, or whose link's target, are still to be made.
fn destination(path: &Path, links_left: u32) -> PathBuf {
    let mut place = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir {
            place.pop();
            continue;
        }
        place.push(part);
        if links_left > 0
            && let Ok(target) = place.read_link()
        {
            // `/dev/stdout` leads to a name such as `pipe:[7]`, which is no path.
            if is_special(&place) && !place.is_dir() {
                break;
            }
            place = destination(&place.with_file_name("").join(target), links_left - 1);
        }
    }
    place
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn one_file_is_known_by_any_path_or_link() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir_all(at("a/b")).unwrap();
        fs::write(at("a/in"), "").unwrap();
        fs::write(at("in"), "").unwrap();
        fs::hard_link(at("a/in"), at("hard")).unwrap();
        for (target, link) in [("a/in", "soft"), ("a/b", "deep"), ("a/later", "dangling"), ("loop", "loop")] {
            symlink(target, at(link)).unwrap();
        }
        for name in ["./a//in", "hard", "soft", "deep/../in", "a/new/../in"] {
            assert!(is_same_file(&at(name), &at("a/in")), "{name}");
            assert!(!is_same_file(&at(name), &at("in")), "{name}");
        }
        for name in ["dangling", "deep/../later", "new/../a/later"] {
            assert!(is_same_file(&at(name), &at("a/later")), "{name}");
        }
        assert!(!is_same_file(&at("loop"), &at("in")));
    }

    #[test]
    fn outputs_may_share_a_device_and_nothing_else() {
        let both = |path: &str, input: &str| {
            let outputs = [("--a", Some(Path::new("out"))), ("--b", None), ("--c", Some(Path::new(path)))];
            check_outputs(&outputs, [input]).map_err(|failure| failure.message)
        };
        assert_eq!(both("/dev/null", "/dev/null"), Ok(()));
        assert_eq!(both("./out", "in").unwrap_err(), "--c would overwrite ./out, which --a writes too");
        assert!(both("./in", "in").unwrap_err().starts_with("--c would overwrite in, which is an input"));
    }
}
