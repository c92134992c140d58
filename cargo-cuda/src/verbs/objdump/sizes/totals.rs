//! Adds up the images' sizes by crate, source, architecture, template and kernel.

use std::collections::BTreeMap;

use cuda_build_formats::names::demangle;
use cuda_build_formats::programs::{ImageSize, Size, Target};

#[derive(Default)]
pub struct Totals {
    pub all: Size,
    /// `None` where it is not known.
    pub crates: BTreeMap<Option<String>, Size>,
    /// By crate and source.
    pub sources: BTreeMap<(Option<String>, Option<String>), Size>,
    pub archs: BTreeMap<Target, Size>,
    /// By symbol.
    pub kernels: BTreeMap<String, BTreeMap<Target, Counted>>,
}

/// The sum of several copies of a kernel, or of several instances of a template.
#[derive(Clone, Copy, Default)]
pub struct Counted {
    pub size: Size,
    pub count: usize,
}

impl Totals {
    pub fn add(&mut self, package: Option<&str>, source: Option<&str>, target: Target, image: ImageSize) {
        let package = package.map(str::to_owned);
        self.all += image.whole;
        *self.crates.entry(package.clone()).or_default() += image.whole;
        *self.sources.entry((package, source.map(str::to_owned))).or_default() += image.whole;
        *self.archs.entry(target).or_default() += image.whole;
        for (symbol, size) in image.kernels {
            self.kernels.entry(symbol).or_default().entry(target).or_default().add(size);
        }
    }

    /// Each kernel over all architectures, with the most copies that one architecture has of it.
    pub fn by_kernel(&self) -> impl Iterator<Item = (&str, Counted)> {
        self.kernels.iter().map(|(symbol, archs)| {
            let mut sum = Counted::default();
            for own in archs.values() {
                sum.size += own.size;
                sum.count = sum.count.max(own.count);
            }
            (symbol.as_str(), sum)
        })
    }

    /// Each template with its instances.
    pub fn by_template(&self) -> BTreeMap<String, Counted> {
        let mut templates = BTreeMap::<_, Counted>::new();
        for (symbol, kernel) in self.by_kernel() {
            if let Some((template, _)) = demangle(symbol).split_once('<') {
                templates.entry(template.to_owned()).or_default().add(kernel.size);
            }
        }
        templates
    }
}

impl Counted {
    fn add(&mut self, size: Size) {
        self.size += size;
        self.count += 1;
    }
}
