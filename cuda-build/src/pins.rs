//! The toolkit and the architectures that the workspace pins, as variables of a build script.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::{Env, Error, Managed, ROOT_VARIABLES, Result, files, process};
use serde_json::Value;

use crate::Toolkit;
use crate::lock::{self, Installation, Lock};
use crate::settings::skipped_by;
use crate::watch::Watch;

/// Whether a variable outranks the pinned architectures. Containers set `TORCH_CUDA_ARCH_LIST` for other ends.
pub fn archs_are_outranked(env: &Env) -> bool {
    ["CUDA_ARCHS", "CUDAARCHS", "CUDA_COMPUTE_CAP", "CUDA_ARCH"].iter().any(|name| env.os(name).is_some())
}

/// The variable that outranks the pinned toolkit.
pub fn toolkit_override(env: &Env) -> Option<&'static str> {
    ["NVCC"].into_iter().chain(ROOT_VARIABLES).find(|name| env.os(name).is_some())
}

/// The name under which the verbs give a pin to the scripts that cannot read the workspace's manifest.
pub fn hidden_name(variable: &str) -> String {
    format!("CARGO_CUDA_PINNED_{variable}")
}

/// The toolkits of a release such as "13.2", or of any. The one that is found without a pin comes first.
/// If `lock` has that release for this machine, they are only those with its packages.
pub fn installed(env: &Env, release: Option<&str>, lock: &Lock) -> Vec<Toolkit> {
    let locked = Vec::from_iter(release.into_iter().flat_map(|release| lock.here(release)));
    let mut toolkits = Vec::from_iter(locked.is_empty().then(|| Toolkit::find_in(env).ok()).flatten());
    if let Some(managed) = Managed::from_env(env) {
        let is_wanted = |found: Installation| locked.is_empty() || locked.iter().any(|it| found.has(it));
        let folders =
            files::children(managed.folder()).into_iter().filter(|it| Installation::read(it).is_some_and(is_wanted));
        let of_release = folders.filter_map(|folder| {
            let name = folder.file_name()?.to_str()?;
            managed.root_of(name).filter(|_| {
                release.is_some_and(|it| name.strip_prefix(it).is_some_and(|rest| rest.starts_with(['-', '.'])))
            })
        });
        toolkits.extend(managed.current().filter(|_| locked.is_empty()).into_iter().chain(of_release).flat_map(
            |root| {
                let mut named: Env = env.all().clone().into_iter().collect();
                named.set("CUDA_PATH", root.into());
                Toolkit::find_in(&named)
            },
        ));
    }
    toolkits.retain(|toolkit| release.is_none_or(|release| is_of(toolkit, release)));
    toolkits
}

/// The words to follow "is not installed".
pub fn as_locked(lock: &Lock, release: &str) -> &'static str {
    lock.here(release).next().map_or("", |_| " as cuda.lock has it")
}

/// Whether it is of a release such as "13.2" or "13".
pub fn is_of(toolkit: &Toolkit, release: &str) -> bool {
    toolkit.version().to_string().starts_with(&format!("{release}."))
}

/// Sets the variables that the pins stand for. `script` is what `file!()` gives in the build script.
pub(crate) fn apply(env: &mut Env, script: &Path, watch: &mut Watch) -> Result<()> {
    let package = PathBuf::from(env.unwatched("CARGO_MANIFEST_DIR").unwrap_or_default());
    let Some(manifest) = crate::workspace::of_script(&package, script).map(|root| root.join("Cargo.toml")) else {
        for name in ["CUDA_ARCHS", "CUDA_PATH"] {
            env.os(&hidden_name(name)).map(OsString::from).into_iter().for_each(|value| env.set(name, value));
        }
        return Ok(());
    };
    watch.path(&manifest);
    let pins = read(env, &manifest)?;
    let place = format!("it is pinned in {}", manifest.display());
    let words = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let archs = pins.get("archs").map(|list| match list {
        Value::Array(list) => Vec::from_iter(list.iter().map(words)).join(","),
        one => words(one),
    });
    if let Some(list) = archs.filter(|_| !archs_are_outranked(env)) {
        ["CUDA_ARCHS", &hidden_name("CUDA_ARCHS")].into_iter().for_each(|name| env.set(name, (&list).into()));
    }
    let is_used = skipped_by(env).is_none() && toolkit_override(env).is_none();
    let Some(release) = pins.get("toolkit").map(words).filter(|_| is_used) else { return Ok(()) };
    let (lock, lock_path) = (Lock::beside(&manifest)?, manifest.with_file_name(lock::FILE));
    if lock_path.exists() {
        watch.path(&lock_path);
    }
    match installed(env, Some(release.trim()), &lock).first() {
        Some(toolkit) if toolkit.is_explicit() => env.set("CUDA_PATH", toolkit.root().into()),
        Some(_) => {}
        None => {
            watch.always();
            return Err(Error::toolchain(format!(
                "the pinned CUDA {release} is not installed{}",
                as_locked(&lock, release.trim())
            ))
            .note(place)
            .help("run `cargo cuda setup`, or set CUDA_PATH to use another toolkit"));
        }
    }
    Ok(())
}

/// The workspace's table, or that of its only package.
fn read(env: &Env, manifest: &Path) -> Result<Value> {
    let may_have_pins =
        |path: &Path| String::from_utf8_lossy(&files::read(path).unwrap_or_default()).contains("metadata");
    let own = Path::new(env.unwatched("CARGO_MANIFEST_DIR").unwrap_or_default()).join("Cargo.toml");
    let Some(cargo) = env.unwatched("CARGO").filter(|_| may_have_pins(manifest) || may_have_pins(&own)) else {
        return Ok(Value::Null);
    };
    let mut cargo = Command::new(cargo);
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline", "--manifest-path"]).arg(manifest);
    let metadata: Value = serde_json::from_str(&process::checked(&mut cargo)?.stdout).unwrap_or_default();
    let lone = metadata["packages"].as_array().filter(|packages| packages.len() == 1).map(|packages| &packages[0]);
    let tables = [Some(&metadata), lone].into_iter().flatten().map(|it| &it["metadata"]["cuda"]);
    let pins_something = |table: &&Value| ["toolkit", "with", "archs"].iter().any(|key| table.get(key).is_some());
    Ok(tables.into_iter().find(pins_something).cloned().unwrap_or_default())
}
