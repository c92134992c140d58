//! The programs that tests need beyond a compiler and the base system. Each is fetched from conda-forge on first use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Ran, Run, clean_command, limits, lock, toolkits_home};

/// Programs that are installed together.
struct Package {
    /// The name of its conda environment.
    name: &'static str,
    specs: &'static [&'static str],
    /// Each program's usual name, and its name in the environment.
    programs: &'static [(&'static str, &'static str)],
    /// Whether the one on `PATH` will do.
    accepts: fn(&Path) -> bool,
}

const fn any_release(
    name: &'static str,
    specs: &'static [&'static str],
    programs: &'static [(&'static str, &'static str)],
) -> Package {
    Package { name, specs, programs, accepts: |_| true }
}

const PACKAGES: &[Package] = &[
    // nvcc refuses a clang that is too new, and the audit knows which variables this one reads.
    Package {
        name: "clang-19",
        specs: &["clang-19", "clang-tools=19", "libclang13=19"],
        programs: &[("clang++", "clang++-19"), ("clangd", "clangd")],
        accepts: |_| false,
    },
    Package { name: "cmake", specs: &["cmake"], programs: &[("cmake", "cmake")], accepts: is_cmake_3_24_or_later },
    any_release(
        "gcc-aarch64",
        &["gxx_impl_linux-aarch64=14"],
        &[
            ("aarch64-linux-gnu-g++", "aarch64-conda-linux-gnu-g++"),
            ("aarch64-linux-gnu-gcc", "aarch64-conda-linux-gnu-gcc"),
            ("aarch64-linux-gnu-ar", "aarch64-conda-linux-gnu-ar"),
        ],
    ),
    any_release("graphviz", &["graphviz"], &[("dot", "dot")]),
    any_release("jq", &["jq"], &[("jq", "jq")]),
    any_release("make", &["make"], &[("make", "make")]),
    any_release("nextest", &["cargo-nextest"], &[("cargo-nextest", "cargo-nextest")]),
    any_release("qemu", &["qemu-execve-aarch64"], &[("qemu-aarch64", "qemu-execve-aarch64")]),
    any_release("strace", &["strace"], &[("strace", "strace")]),
];

fn is_cmake_3_24_or_later(cmake: &Path) -> bool {
    let version = Command::new(cmake).arg("--version").run().stdout;
    let numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u32>().ok());
    numbers.take(2).ge([3, 24])
}

/// A folder with the programs of the package that has `name`, or `None` if `PATH` is the place to look.
fn fetch(name: &str) -> Option<PathBuf> {
    let package = PACKAGES.iter().find(|package| package.programs.iter().any(|(usual, _)| *usual == name))?;
    if which::which(name).is_ok_and(|found| (package.accepts)(&found)) {
        return None;
    }
    // The environment's own `bin` would put its dependencies on `PATH` too.
    let (prefix, folder) = (conda_package(package.name, package.specs), toolkits_home().join("bin").join(package.name));
    fs::create_dir_all(&folder).unwrap();
    for (usual, own) in package.programs {
        // Another test may have made the link.
        let _ = std::os::unix::fs::symlink(prefix.join("bin").join(own), folder.join(usual));
    }
    assert!(folder.join(name).is_file(), "conda-forge's {:?} has no {name}", package.specs);
    Some(folder)
}

/// The path of a program, which is fetched if need be. A test that lacks its program fails.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    let found = fetch(name).map(|folder| folder.join(name)).or_else(|| which::which(name).ok());
    found.unwrap_or_else(|| panic!("this test needs {name} on PATH; CONTRIBUTING.md lists what to install"))
}

/// A `PATH` on which these programs are found, for a command that runs them by name.
pub fn path_with(programs: &[&str]) -> String {
    let folders = programs.iter().filter_map(|name| fetch(name)).map(|folder| folder.display().to_string());
    Vec::from_iter(folders.chain([std::env::var("PATH").unwrap()])).join(":")
}

/// The `LD_LIBRARY_PATH` that nsys needs for its importer, if this machine has no libdw.
pub fn libdw_path() -> Option<(&'static str, PathBuf)> {
    let is_missing = !Command::new("true").env("LD_PRELOAD", "libdw.so.1").ok().stderr.is_empty();
    is_missing.then(|| ("LD_LIBRARY_PATH", conda_package("elfutils", &["elfutils", "libcap"]).join("lib")))
}

/// The prefix of a conda-forge environment called `name` that holds `packages`.
pub fn conda_package(name: &str, packages: &[&str]) -> PathBuf {
    let prefix = toolkits_home().join("programs").join(name);
    let _lock = lock(&toolkits_home().join("programs").join(format!("{name}.lock")));
    let (done, wanted) = (prefix.join("installed"), packages.join(" "));
    if fs::read_to_string(&done).ok().as_ref() != Some(&wanted) {
        let _ = fs::remove_dir_all(&prefix);
        let conda = ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok());
        let mut create = clean_command(conda.expect("the tests need micromamba, mamba or conda on PATH"));
        create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        install("programs", create.arg(&prefix).args(packages));
        fs::write(done, wanted).unwrap();
    }
    prefix
}

/// The `file` of a Debian package that is installed, or else unpacked here. That needs no root.
pub fn debian_program(package: &str, file: &str) -> PathBuf {
    let folder = toolkits_home().join("programs").join(format!("debian-{package}"));
    let _lock = lock(&folder.with_extension("lock"));
    if Path::new("/").join(file).exists() {
        return Path::new("/").join(file);
    }
    if !folder.join(file).exists() {
        let fetch = r#"set -e; mkdir -p "$0/apt/partial"; cd "$0/apt"
            for verb in update "download $1"; do apt-get -qq -oDir::State::Lists="$PWD" -oDir::Cache="$PWD" $verb; done
            dpkg -x *.deb ..; rm -r "$PWD""#;
        clean_command("sh").args(["-c", fetch]).arg(&folder).arg(package).ok();
    }
    folder.join(file)
}

/// Runs a command that installs with conda or pip, and removes what it downloaded, which is as large as what it
/// installed. Commands of one `queue` share conda's index, and run one at a time.
#[track_caller]
pub(crate) fn install(queue: &str, command: &mut Command) -> Ran {
    let downloads = toolkits_home().join("downloads").join(queue);
    let _lock = lock(&downloads.with_extension("lock"));
    fs::create_dir_all(&downloads).unwrap();
    limits::require_space(&downloads, limits::SPACE_TO_INSTALL);
    // conda would make hard links into its cache. Removing those would change the files' ctime, which a running build
    // takes for a change of its toolkit.
    command.env("CONDA_ALWAYS_COPY", "true").env("MAMBA_ALWAYS_COPY", "true");
    let ran = command.env("CONDA_PKGS_DIRS", &downloads).env("PIP_NO_CACHE_DIR", "1").run();
    limits::remove_entries(&downloads, |entry| !entry.ends_with("cache"));
    assert_eq!(ran.code, Some(0), "could not install with {command:?}\n{}", ran.all());
    ran
}

/// The folder of Nsight Compute, with nsys in it. On a machine without conda, `CUDA_TESTS_NSIGHT` names it.
pub fn nsight() -> PathBuf {
    std::env::var_os("CUDA_TESTS_NSIGHT").map(PathBuf::from).unwrap_or_else(|| {
        // The release that made the recordings. Its dependencies serve only its graphical viewer.
        let prefix = conda_package("nsight-compute", &["--no-deps", "nsight-compute=2025.3"]);
        prefix.join("bin/ncu").canonicalize().unwrap().parent().unwrap().to_owned()
    })
}
