//! What is watched for each kind of path, and what Cargo then notices.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::SystemTime;

use tempfile::TempDir;

use super::*;

/// A package `workspace/demo`, whose target folder is the workspace's.
struct Tree {
    root: PathBuf,
    _folder: TempDir,
}

impl Tree {
    fn with(files: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let tree = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for file in ["workspace/demo/Cargo.toml", "workspace/target/out/made.h", "home/notes"].iter().chain(files) {
            fs::create_dir_all(tree.path(file).parent().unwrap()).unwrap();
            fs::write(tree.path(file), "").unwrap();
        }
        tree
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    fn watch(&self) -> Watch {
        let folders = [("CARGO_MANIFEST_DIR", "workspace/demo"), ("OUT_DIR", "workspace/target/out"), ("HOME", "home")];
        Watch::new(&folders.into_iter().map(|(name, folder)| (name, self.path(folder))).collect())
    }

    /// What is watched once `add` has been called for each of `paths`.
    fn watched(&self, paths: &[&str], add: impl Fn(&mut Watch, &Path)) -> Vec<String> {
        let mut watch = self.watch();
        paths.iter().for_each(|path| add(&mut watch, &self.path(path)));
        let mut lines = Vec::new();
        for (kind, paths, skip) in
            [("all", &watch.present, 1), ("absent", &watch.absent, 1), ("entries", &watch.shallow, 0)]
        {
            let shown = |path: &PathBuf| format!("{kind} {}", path.strip_prefix(&self.root).unwrap_or(path).display());
            lines.extend(watch.uncovered(paths, skip).into_iter().map(shown));
        }
        lines
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_file_is_watched_with_its_folder_which_covers_what_is_below() {
    let tree = Tree::with(&["sdk/a.h", "sdk/sub/b.h"]);
    assert_eq!(tree.watched(&["sdk/sub/b.h", "sdk/sub/none.h", "sdk/a.h"], Watch::file), ["all sdk"]);
    assert_eq!(tree.watched(&["sdk/none.h"], Watch::file), ["absent sdk/none.h"]);
}

#[test]
fn what_the_script_writes_is_not_watched() {
    let tree = Tree::with(&[]);
    assert_eq!(tree.watched(&["workspace/target/out/made.h", "workspace/target/out/later.h"], Watch::file), NOTHING);
    assert_eq!(tree.watched(&["workspace/target/out"], Watch::folder), NOTHING);
}

#[test]
fn a_folder_that_changes_with_every_build_has_only_its_entries_watched() {
    let tree = Tree::with(&["workspace/demo/k.cu"]);
    for folder in ["workspace", "workspace/demo", "workspace/target", "home"] {
        assert_eq!(tree.watched(&[folder], Watch::folder), [format!("entries {folder}")]);
    }
    assert_eq!(
        tree.watched(&["workspace/demo/k.cu"], Watch::file),
        ["all workspace/demo/k.cu", "entries workspace/demo"]
    );
}

#[test]
fn the_systems_folders_are_not_walked() {
    let tree = Tree::with(&[]);
    assert_eq!(tree.watched(&["/usr/include", "/usr/bin"], Watch::folder), NOTHING);
    assert_eq!(tree.watched(&["/usr/lib64"], Watch::folder), ["entries /usr/lib64"]);
}

#[test]
fn a_folder_with_a_link_back_to_the_package_is_not_walked() {
    let (tree, folder) = (Tree::with(&["workspace/demo/include/sub/a.h"]), "workspace/demo/include");
    assert_eq!(tree.watched(&[folder], Watch::folder), [format!("all {folder}")]);
    symlink("../..", tree.path(folder).join("sub/demo")).unwrap();
    assert_eq!(tree.watched(&[folder], Watch::folder), [format!("entries {folder}")]);
}

#[test]
fn a_link_or_a_folder_is_watched_for_being_replaced_unless_it_leads_to_the_package() {
    let tree = Tree::with(&["workspace/vendor/one/a.h"]);
    let link = |watch: &mut Watch, path: &Path| watch.state(path, &Answer::Link("elsewhere".into()));
    assert_eq!(tree.watched(&["workspace/vendor/now"], link), ["entries workspace/vendor"]);
    assert_eq!(tree.watched(&["workspace", "workspace/target"], link), NOTHING);
    let folder = |watch: &mut Watch, path: &Path| watch.state(path, &Answer::Folder);
    assert_eq!(tree.watched(&["workspace/demo/../vendor/one"], folder), ["entries workspace/vendor"]);
    assert_eq!(tree.watched(&["workspace/vendor", "workspace/demo/cuda"], folder), NOTHING);
}

#[test]
fn the_script_always_runs_again_after_a_file_vanished_or_an_uncacheable_call() {
    let tree = Tree::with(&["sdk/a.h"]);
    let (mut watch, content) = (tree.watch(), Answer::File(Key::new("test").finish()));
    watch.state(&tree.path("sdk/a.h"), &content);
    watch.inputs(&Inputs::default(), &Env::default());
    assert!(!watch.always);
    watch.state(&tree.path("sdk/removed.h"), &content);
    assert!(watch.always);

    let (mut watch, env) = (tree.watch(), Env::default());
    watch.inputs(&Inputs { uncacheable: Some("a plugin".into()), ..Inputs::default() }, &env);
    assert!(watch.always && env.names_read().contains("CPATH"));
}

/// Whether Cargo, which follows links and passes over errors, finds a time after `since` below `folder`.
fn looks_changed(folder: &Path, since: SystemTime) -> bool {
    walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten().any(|entry| {
        let both = [fs::symlink_metadata(entry.path()), fs::metadata(entry.path())];
        both.into_iter().flatten().any(|data| data.modified().unwrap() > since)
    })
}

/// A time that is after what [`link_folder::backdate`] sets, and before any real write.
fn yesterday() -> SystemTime {
    SystemTime::now() - std::time::Duration::from_secs(86_400)
}

#[test]
fn links_show_a_file_that_appears_with_an_old_time() {
    let tree = Tree::with(&["old.h"]);
    let (folder, wanted) = (tree.path("links"), tree.path("wanted.h"));
    fs::create_dir(&folder).unwrap();
    links::make(&folder, &[&wanted], &[]).unwrap();
    assert!(!looks_changed(&folder, yesterday()));
    link_folder::backdate(&tree.path("old.h")).unwrap();
    fs::rename(tree.path("old.h"), &wanted).unwrap();
    assert!(looks_changed(&folder, yesterday()));
}

#[test]
fn links_show_a_replaced_entry_but_no_edit_below_it() {
    let tree = Tree::with(&["sdk/a.h", "sdk/sub/b.h", "other.h"]);
    let (folder, sdk) = (tree.path("links"), tree.path("sdk"));
    fs::create_dir(&folder).unwrap();
    link_folder::backdate(&sdk).unwrap();
    links::make(&folder, &[], &[&sdk]).unwrap();
    fs::write(sdk.join("sub/b.h"), "edited").unwrap();
    assert!(!looks_changed(&folder, yesterday()));
    fs::rename(tree.path("other.h"), sdk.join("a.h")).unwrap();
    assert!(looks_changed(&folder, yesterday()));
}
