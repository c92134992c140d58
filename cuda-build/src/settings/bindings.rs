//! The setters for what Rust sees of a build.

use std::path::Path;

use super::Build;

impl Build {
    /// Adds typed items to `$OUT_DIR/<name>.rs`: each kernel's symbol and arguments, device variables, a library's
    /// `extern "C"` functions, and the types that they use. It needs the Cargo feature `bindings`.
    /// [`bindings_copy`](Self::bindings_copy), [`constants`](Self::constants) and [`map_type`](Self::map_type) imply it.
    ///
    /// A type that C++ cannot name from outside gets its members' alignment, with a warning, and the types of an
    /// `extern "C"` kernel in a namespace lose their namespace. A host function has no declaration if it passes a type of up to
    /// 64 bytes that Rust sees as plain bytes.
    ///
    /// ```
    /// cuda_build::Build::new().bindings(true);
    /// ```
    pub fn bindings(&mut self, on: bool) -> &mut Self {
        self.0.bindings = on;
        self
    }

    /// Names a file of the package from which a build without a toolkit takes the [`bindings`](Self::bindings).
    /// A real build fails if it is out of date, and writes it with `CUDA_BUILD_BINDINGS=update`. Enumerators and defaults are
    /// compared only under the toolkit that wrote it.
    ///
    /// ```
    /// cuda_build::Build::new().bindings(true).bindings_copy("bindings.json");
    /// ```
    pub fn bindings_copy(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.0.bindings_copy = Some(path.as_ref().to_owned());
        self.bindings(true)
    }

    /// Compiles a kernel template for every combination of the lists in braces, from the source that defines it.
    /// With [`bindings`](Self::bindings), the template's module has one `Args` for all, and `select` finds an instance.
    ///
    /// ```
    /// cuda_build::Build::new().instantiate("scale<{float, double}, {64, 128}>");
    /// ```
    pub fn instantiate(&mut self, family: impl AsRef<str>) -> &mut Self {
        self.0.families.push(family.as_ref().to_owned());
        self
    }

    /// Adds these macros or constant expressions to the [`bindings`](Self::bindings), with the compiler's values and types.
    ///
    /// ```
    /// cuda_build::Build::new().bindings(true).constants(["TILE", "ns::WARPS"]);
    /// ```
    pub fn constants(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        self.0.constants.extend(names.into_iter().map(|name| name.as_ref().trim().to_owned()));
        self.bindings(true)
    }

    /// Has the [`bindings`](Self::bindings) use a type that Rust has already, whose size and alignment are asserted.
    /// Its path starts with `crate` or a crate's name. So two builds, or two crates, can share a header's types.
    /// It must be `Copy`, `Debug` and `PartialEq`, and have the same kinds of field for a host function to take it by value.
    ///
    /// ```
    /// cuda_build::Build::new().bindings(true).map_type("__half", "half::f16");
    /// ```
    pub fn map_type(&mut self, cpp: impl AsRef<str>, rust: impl AsRef<str>) -> &mut Self {
        self.0.mapped_types.push((cpp.as_ref().trim().to_owned(), rust.as_ref().trim().to_owned()));
        self.bindings(true)
    }
}
