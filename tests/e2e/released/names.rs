//! Every released public name of `cuda_build`, with its signature and traits. Most of this is checked by compiling.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cuda_build::{
    Arch, ArchList, Archs, Budget, Build, Cudart, DebugInfo, Error, ErrorKind, FileOptions, IntoArchList, Kernel,
    Layout, Output, Report, Target, Toolkit, Variant,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{assert_keeps, stored};

/// Compiles only if each type has these bounds.
macro_rules! implement {
    ([$($type:ty),*]: $($bounds:tt)*) => {
        const _: () = {
            const fn check<T: $($bounds)*>() {}
            $(check::<$type>();)*
        };
    };
}

implement!([Arch, ArchList, Archs, Budget, Build, Cudart, DebugInfo, Error, ErrorKind, FileOptions, Kernel, Layout,
    Output, Report, Target, Toolkit, Variant]: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static);
implement!([Budget, Build, FileOptions]: Default);
implement!([ArchList, Archs, Error, Kernel]: Eq);
implement!([ErrorKind, Target]: Copy + Eq);
implement!([Arch, Cudart, DebugInfo, Layout, Report, Variant]: Copy + Ord + Hash);
implement!([Arch, Archs, Cudart, DebugInfo, Error, Layout, Report, Target, Toolkit]: Display);
implement!([Arch, ArchList, Cudart, DebugInfo, Layout, Report]: FromStr<Err = Error>);
implement!([Arch, Archs, Cudart, DebugInfo, Kernel, Layout, Report, Target]: Serialize + DeserializeOwned);
implement!([Error]: std::error::Error);
implement!([ArchList]: FromIterator<Arch>);
implement!([&str, String, &String, ArchList, &ArchList, Arch, &[Arch], Vec<Arch>, [Arch; 2], &Archs]: IntoArchList);

/// Compiles only if each function has this signature.
macro_rules! signatures {
    ($($($function:path),* => $signature:ty;)*) => { $($(const _: $signature = $function;)*)* };
}

const _: fn(&Toolkit) = |it| {
    let _: (&semver::Version, &Path, &Path, Layout) = (it.version(), it.nvcc(), it.root(), it.layout());
    let _: (&[PathBuf], &[PathBuf], &[Arch]) = (it.include_dirs(), it.lib_dirs(), it.supported_archs());
    let _: (&str, Option<PathBuf>) = (it.origin(), it.tool("ptxas"));
};

signatures! {
    Build::new => fn() -> Build;
    Build::compile, Build::compile_ptx, Build::compile_fatbin => fn(&Build, &str) -> Output;
    Build::try_compile, Build::try_compile_ptx, Build::try_compile_fatbin => fn(&Build, &str) -> Result<Output, Error>;
    Build::resolve_archs => fn(&Build) -> Result<Archs, Error>;
    Build::rdc, Build::lto, Build::fast_math, Build::per_thread_default_stream => fn(&mut Build, bool) -> &mut Build;
    Build::compress, Build::openmp, Build::export_device_code => fn(&mut Build, bool) -> &mut Build;
    Build::min_arch, Build::max_registers, Build::opt_level => fn(&mut Build, u32) -> &mut Build;
    Build::std, Build::link, Build::import, Build::require_toolkit => for<'a> fn(&'a mut Build, &str) -> &'a mut Build;
    Build::debug_info => fn(&mut Build, DebugInfo) -> &mut Build;
    Build::cudart => fn(&mut Build, Cudart) -> &mut Build;
    Build::report => fn(&mut Build, Report) -> &mut Build;
    Build::budget => fn(&mut Build, Budget) -> &mut Build;
    FileOptions::min_arch => fn(&mut FileOptions, u32) -> &mut FileOptions;
    Budget::new => fn() -> Budget;
    Budget::registers, Budget::shared_bytes, Budget::spill_bytes, Budget::stack_bytes => fn(Budget, u32) -> Budget;
    Output::files => fn(&Output) -> &[PathBuf];
    Output::module => fn(&Output) -> Option<&Path>;
    Output::archs => fn(&Output) -> &Archs;
    Output::kernels => fn(&Output) -> &[Kernel];
    Output::is_placeholder => fn(&Output) -> bool;
    Toolkit::find => fn() -> Result<Toolkit, Error>;
    Arch::short_name, Arch::virtual_name => fn(Arch) -> String;
    Arch::machine_code_runs_on, Arch::ptx_runs_on => fn(Arch, Arch) -> bool;
    ArchList::gpus => fn(&ArchList, &[Arch]) -> Result<Vec<Arch>, Error>;
    ArchList::names_native => fn(&ArchList) -> bool;
    IntoArchList::into_arch_list => fn(String) -> Result<ArchList, Error>;
    Archs::targets => fn(&Archs) -> &[Target];
    Archs::origin => fn(&Archs) -> &str;
    Kernel::spill_bytes => fn(&Kernel) -> u32;
    Error::kind => fn(&Error) -> ErrorKind;
}

const HOPPER: Arch = Arch::new(90).with_variant(Variant::Specific);
const _: ([u32; 3], Variant) = ([HOPPER.number(), HOPPER.major(), HOPPER.minor()], HOPPER.variant());
const _: [Variant; 3] = [Variant::Plain, Variant::Family, Variant::Specific];
const _: [ErrorKind; 6] = [
    ErrorKind::ToolkitNotFound,
    ErrorKind::Toolchain,
    ErrorKind::Setting,
    ErrorKind::Compile,
    ErrorKind::Budget,
    ErrorKind::Io,
];

/// The generic setters take all that they took.
fn _generic_setters(path: impl AsRef<Path>, text: impl AsRef<str>, list: impl IntoArchList + Clone) {
    let mut build = Build::new();
    build
        .file(&path)
        .files([&path])
        .dir(&path)
        .include(&path)
        .includes([&path])
        .device_library(&path)
        .export_include(&path);
    build.exclude(&text).flag(&text).host_flag(&text).ptxas_flag(&text).budget(Budget::new().kernel(&text));
    build.define("A", "1").define("B", None).define("C", Some("1")).archs(list.clone());
    build.file_with(&path, |file: &mut FileOptions| file.archs(list).define("A", "1").define("B", None).flag(&text));
}

fn _fields(kernel: Kernel, target: Target, archs: &Archs) -> impl Iterator<Item = Arch> {
    let _: (String, String, Arch, Option<PathBuf>) = (kernel.name, kernel.symbol, kernel.arch, kernel.source);
    let _: [u32; 3] = [kernel.registers, kernel.shared_bytes, kernel.stack_bytes];
    let _: [Option<u32>; 3] = [kernel.constant_bytes, kernel.spill_store_bytes, kernel.spill_load_bytes];
    let _: (Arch, bool, bool) = (target.arch, target.machine_code, target.ptx);
    archs.iter()
}

/// These enums could be matched without a wildcard, so they may gain no variant.
fn _exhaustive(level: DebugInfo, report: Report, runtime: Cudart) {
    let (DebugInfo::None | DebugInfo::Lines | DebugInfo::Full) = level;
    let (Report::Off | Report::Summary | Report::Kernels) = report;
    let (Cudart::Static | Cudart::Shared | Cudart::None) = runtime;
}

#[track_caller]
fn assert_stored_as<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, released: Value) {
    assert_eq!((json!(value), serde_json::from_value::<T>(released.clone()).unwrap()), (released, value));
}

#[test]
fn public_types_are_serialised_as_they_were() {
    assert_stored_as(HOPPER, json!("sm_90a"));
    assert_stored_as([DebugInfo::None, DebugInfo::Lines, DebugInfo::Full], json!(["none", "lines", "full"]));
    assert_stored_as([Report::Off, Report::Summary, Report::Kernels], json!(["off", "summary", "kernels"]));
    assert_stored_as([Cudart::Static, Cudart::Shared, Cudart::None], json!(["static", "shared", "none"]));
    assert_stored_as([Layout::System, Layout::Conda, Layout::Wheels], json!(["system", "conda", "wheels"]));

    let build = &stored("build-manifest-1.json")["builds"][0];
    let (archs, kernels) = (&build["archs"], &build["kernels"]);
    assert_keeps(&json!(serde_json::from_value::<Archs>(archs.clone()).unwrap()), archs, "archs");
    assert_keeps(&json!(serde_json::from_value::<Vec<Kernel>>(kernels.clone()).unwrap()), kernels, "kernels");
}
