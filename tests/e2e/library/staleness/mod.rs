//! No change may leave a stale kernel, whether Cargo has to notice it or the cache.

mod audit;
mod between_builds;
mod during_a_build;
mod trace;
mod unaccounted;
mod walk;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use cuda_build::manifest::BuildRecord;
use cuda_tests::{Call, Headers, Project, Run, Spec};

use super::{ONE, kernel, read};

/// A crate under the real Cargo, whose `cuda/k.cu` stores the macro `N`.
struct Case {
    project: Project,
    variables: Vec<(&'static str, String)>,
}

impl Case {
    /// Makes PTX of a source that includes `n.h`.
    fn new(spec: Spec) -> Self {
        Self::with(spec.file("cuda/k.cu").compile_ptx("k"), Headers::None, "#include \"n.h\"")
    }

    fn with(call: Call, headers: Headers, head: &str) -> Self {
        let case = Self { project: Project::prebuilt(&[call]).with_headers(headers), variables: Vec::new() };
        // Made by the first build, it would be a change in the folder above the package.
        fs::create_dir(&case.project.cache).unwrap();
        case.source(head);
        case
    }

    fn source(&self, head: &str) -> &Self {
        self.project.write("cuda/k.cu", format!("{head}\n{}", kernel("k", "N")));
        self
    }

    fn header(&self, path: impl AsRef<Path>, value: u32) -> &Self {
        self.project.write(path, format!("#define N {value}\n"));
        self
    }

    fn set(mut self, name: &'static str, value: impl AsRef<Path>) -> Self {
        self.variables.push((name, value.as_ref().to_str().unwrap().to_owned()));
        self
    }

    fn variables(&self) -> Vec<(&str, &str)> {
        self.variables.iter().map(|(name, value)| (*name, value.as_str())).chain(ONE).collect()
    }

    #[track_caller]
    fn build(&self) -> BuildRecord {
        self.project.build(&self.variables())
    }

    /// Builds, and says whether Cargo ran the script.
    fn runs_again(&self) -> bool {
        !self.project.cargo("build -v").envs(self.variables()).ok().stderr.contains("Fresh demo")
    }

    /// Removes all that the script's runs left in the target folder, as `cargo clean` does, but not the script.
    fn clean(&self) -> &Self {
        let runs = cuda_build_toolkit::files::children(&self.project.target.join("debug/build"));
        fs::remove_dir_all(runs.iter().find(|folder| folder.join("out").exists()).unwrap()).unwrap();
        self
    }

    /// Checks the value, and that the next build has nothing to do.
    #[track_caller]
    fn gives(&self, value: u32) -> &Self {
        let ptx = read(&self.build().files[0]);
        assert!(ptx.contains(&format!(", {value};")), "not {value}: {ptx}");
        assert!(!self.runs_again());
        self
    }

    /// Checks the value, and then again with nothing but the cache left.
    #[track_caller]
    fn gives_from_clean_too(&self, value: u32) {
        self.gives(value).clean().gives(value);
    }
}

/// Makes `at` a link to `target`, in place of whatever file or link was there.
fn link(project: &Project, target: impl AsRef<Path>, at: impl AsRef<Path>) {
    cuda_build_toolkit::files::link(target.as_ref(), &project.path(at)).unwrap();
}

/// Puts a file from long ago at `path`, as `mv` would.
fn move_old_file(project: &Project, path: impl AsRef<Path>, content: &str) {
    let (old, path) = (project.outside("old"), project.path(path));
    project.write(&old, content);
    File::open(&old).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::rename(old, path).unwrap();
}

/// Gives two files or folders each other's name. They keep their times.
fn swap(project: &Project, one: &str, other: &str) {
    for (from, to) in [(one, "../swapped"), (other, one), ("../swapped", other)] {
        fs::rename(project.path(from), project.path(to)).unwrap();
    }
}
