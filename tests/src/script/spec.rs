//! The settings of a `Build` as data, so that they can be sent to the prebuilt build script.

use std::path::{Path, PathBuf};

use cuda_build::{Budget, Build, Cudart, DebugInfo, FileOptions, Load, Paths, Report};
use serde::{Deserialize, Serialize};

/// The settings of one `Build`, in order. Each setter stands for the one of that name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec(Vec<Setting>);

/// One of a file's own options.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileOption {
    /// `FileOptions::archs`
    Archs(String),
    /// `FileOptions::min_arch`
    MinArch(u32),
    /// `FileOptions::define`
    Define(String, Option<String>),
    /// `FileOptions::flag`
    Flag(String),
}

/// One limit of a `Budget`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Limit {
    /// `Budget::registers`
    Registers(u32),
    /// `Budget::shared_bytes`
    SharedBytes(u32),
    /// `Budget::spill_bytes`
    SpillBytes(u32),
    /// `Budget::stack_bytes`
    StackBytes(u32),
}

/// Declares the setters that take one argument: a path, some text, or a value of the given type.
macro_rules! setters {
    (paths: $($path:ident)*; texts: $($text:ident)*; $($value:ident: $type:ty,)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Debug, Serialize, Deserialize)]
        enum Setting {
            $($path(PathBuf),)*
            $($text(String),)*
            $($value($type),)*
            define(String, Option<String>),
            file_with(PathBuf, Vec<FileOption>),
            budget(String, Limit),
            constants(Vec<String>),
            map_type(String, String),
        }

        impl Setting {
            fn apply(&self, build: &mut Build) {
                match self {
                    $(Self::$path(path) => build.$path(path),)*
                    $(Self::$text(text) => build.$text(text),)*
                    $(Self::$value(value) => build.$value(*value),)*
                    Self::define(name, value) => build.define(name, value.as_deref()),
                    Self::file_with(path, options) => build.file_with(path, |file| options.iter().fold(file, set)),
                    Self::constants(names) => build.constants(names),
                    Self::map_type(cpp, rust) => build.map_type(cpp, rust),
                    Self::budget(kernel, limit) => build.budget(limit.on(Budget::new().kernel(kernel))),
                };
            }
        }

        #[allow(missing_docs)]
        impl Spec {
            $(pub fn $path(&self, path: impl AsRef<Path>) -> Self { self.with(Setting::$path(path.as_ref().into())) })*
            $(pub fn $text(&self, text: impl Into<String>) -> Self { self.with(Setting::$text(text.into())) })*
            $(pub fn $value(&self, value: $type) -> Self { self.with(Setting::$value(value)) })*
        }
    };
}

setters! {
    paths: file dir include device_library export_include bindings_copy;
    texts: exclude std archs flag host_flag ptxas_flag link import require_toolkit instantiate;
    min_arch: u32,
    max_registers: u32,
    opt_level: u32,
    bindings: bool,
    rdc: bool,
    lto: bool,
    fast_math: bool,
    per_thread_default_stream: bool,
    compress: bool,
    openmp: bool,
    cutlass: bool,
    rpath: bool,
    split_kernels: bool,
    export_device_code: bool,
    debug_info: DebugInfo,
    paths: Paths,
    cudart: Cudart,
    load: Load,
    report: Report,
}

impl Spec {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// `file`, for each path.
    pub fn files(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        paths.into_iter().fold(self.clone(), |spec, path| spec.file(path))
    }

    /// `include`, for each path.
    pub fn includes(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        paths.into_iter().fold(self.clone(), |spec, path| spec.include(path))
    }

    /// `Build::define`
    pub fn define<'a>(&self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.with(Setting::define(name.into(), value.into().map(String::from)))
    }

    /// `Build::constants`
    pub fn constants(&self, names: &[&str]) -> Self {
        self.with(Setting::constants(names.iter().map(|name| name.to_string()).collect()))
    }

    /// `Build::map_type`
    pub fn map_type(&self, cpp: &str, rust: &str) -> Self {
        self.with(Setting::map_type(cpp.into(), rust.into()))
    }

    /// `Build::file_with`
    pub fn file_with(&self, path: impl AsRef<Path>, options: impl Into<Vec<FileOption>>) -> Self {
        self.with(Setting::file_with(path.as_ref().into(), options.into()))
    }

    /// `Build::budget`, with one limit for the kernels that fit the glob `kernel`.
    pub fn budget(&self, kernel: &str, limit: Limit) -> Self {
        self.with(Setting::budget(kernel.into(), limit))
    }

    fn with(&self, setting: Setting) -> Self {
        Self(self.0.iter().cloned().chain([setting]).collect())
    }

    pub(super) fn to_build(&self) -> Build {
        let mut build = Build::new();
        self.0.iter().for_each(|setting| setting.apply(&mut build));
        build
    }
}

fn set<'a>(file: &'a mut FileOptions, option: &FileOption) -> &'a mut FileOptions {
    match option {
        FileOption::Archs(list) => file.archs(list),
        FileOption::MinArch(arch) => file.min_arch(*arch),
        FileOption::Define(name, value) => file.define(name, value.as_deref()),
        FileOption::Flag(flag) => file.flag(flag),
    }
}

impl Limit {
    fn on(self, budget: Budget) -> Budget {
        match self {
            Self::Registers(limit) => budget.registers(limit),
            Self::SharedBytes(limit) => budget.shared_bytes(limit),
            Self::SpillBytes(limit) => budget.spill_bytes(limit),
            Self::StackBytes(limit) => budget.stack_bytes(limit),
        }
    }
}
