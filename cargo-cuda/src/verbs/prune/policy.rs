//! Which images a set of GPUs needs, and whether a pruned file still serves them.

use std::collections::BTreeMap;

use cuda_build::{Arch, Variant};
use cuda_build_formats::Malformed;
use cuda_build_formats::programs::{Edit, Image, Kind, Module, Target, rewrite};

use crate::device_code::coverage::{newest, pick};
use crate::device_code::driver_level::DriverLevel;

/// A module without kernels is far smaller than this, so larger ones need not be opened.
const MAX_EMPTY_MODULE_BYTES: u64 = 64 << 10;

/// The GPUs to serve.
#[derive(Debug)]
pub struct Policy {
    /// If there are none, every image stays.
    pub gpus: Vec<Arch>,
    pub keep_ptx: bool,
    pub strip_lines: bool,
}

impl Policy {
    /// Marks the images of one module that stay.
    pub fn choose(&self, images: &[Image<'_>]) -> Vec<bool> {
        if self.gpus.is_empty() {
            return vec![true; images.len()];
        }
        let mut kept: Vec<usize> = self.gpus.iter().filter_map(|&gpu| pick(images, gpu)).collect();
        // A device link that is still to come reads the LTO IR.
        kept.extend(self.gpus.iter().filter_map(|&gpu| newest(images, gpu, |image| image.kind == Kind::Lto)));
        if self.keep_ptx {
            kept.extend(self.forward_compatible_ptx(images));
        }
        if kept.is_empty() {
            kept.extend(placeholder_image(images));
        }
        let is_kept = |(at, image): (usize, &Image<'_>)| {
            image.target.kind == Kind::Other
                || kept.iter().any(|&chosen| chosen == at || images[chosen].target == image.target)
        };
        images.iter().enumerate().map(is_kept).collect()
    }

    /// The PTX that serves the most GPUs from the newest named one on.
    pub fn forward_compatible_ptx(&self, images: &[Image<'_>]) -> Option<usize> {
        let newest_gpu = *self.gpus.iter().max()?;
        let is_ptx = |image: Target, variant| image.kind == Kind::Ptx && image.arch.variant() == variant;
        let later = (0..images.len()).filter(|&at| is_ptx(images[at].target, Variant::Plain));
        newest(images, newest_gpu, |image| is_ptx(image, Variant::Plain))
            .or_else(|| later.min_by_key(|&at| images[at].target.arch))
            .or_else(|| newest(images, newest_gpu, |image| is_ptx(image, Variant::Family)))
    }

    /// The bytes of the images in `module` that these GPUs do not need.
    pub fn unneeded_bytes(&self, module: &Module<'_>) -> u64 {
        let dropped = module.images.iter().zip(self.choose(&module.images)).filter(|&(_, keep)| !keep);
        dropped.map(|(image, _)| image.stored_bytes).sum()
    }

    /// The first GPU that would not load from `after` exactly what it loads from `before`.
    pub fn first_changed_gpu(&self, before: &[Module<'_>], after: &[Module<'_>]) -> Option<Arch> {
        let loads = |modules: &[Module<'_>], gpu| {
            // An embedded module cannot change, but an rlib's copy of one is listed once it differs from the original.
            let modules = modules.iter().filter(|module| !module.embedded);
            let picked = modules.filter_map(|module| module.images.get(pick(&module.images, gpu)?));
            let mut loads: Vec<_> = picked.map(|image| (image.target, self.invariant_size(image))).collect();
            loads.sort();
            loads
        };
        self.gpus.iter().copied().find(|&gpu| loads(before, gpu) != loads(after, gpu))
    }

    /// A size that pruning leaves as it is. Stripping compares the rest of each cubin by itself.
    fn invariant_size(&self, image: &Image<'_>) -> Option<u64> {
        match self.strip_lines {
            true => image.contents().ok()?.map(|contents| contents.kernels.len() as u64),
            false => Some(image.unpacked_bytes()),
        }
    }

    pub fn apply(&self, data: &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
        // Every driver that runs the code of CUDA 13 reads zstd.
        let compress = |image: &Image<'_>| {
            let toolkit = (image.target.kind == Kind::Sass).then(|| image.contents().ok()??.toolkit).flatten();
            [Kind::Sass, Kind::Ptx].contains(&image.target.kind)
                && DriverLevel::needed_by(image, toolkit) >= Some(DriverLevel(13, 0))
        };
        rewrite(
            data,
            Edit { choose: &|images| self.choose(images), strip_lines: self.strip_lines, compress: &compress },
        )
    }
}

/// One image of a module that holds nothing. Left empty, the module would look like one that lost its kernels.
fn placeholder_image(images: &[Image<'_>]) -> Option<usize> {
    let holds_nothing = |image: &Image<'_>| {
        let contents = image.contents().ok().flatten();
        contents.is_some_and(|contents| contents.exports_nothing() && contents.functions.is_empty())
    };
    let exports_nothing =
        images.iter().all(|image| image.unpacked_bytes() <= MAX_EMPTY_MODULE_BYTES) && images.iter().all(holds_nothing);
    (0..images.len()).filter(|_| exports_nothing).min_by_key(|&at| images[at].stored_bytes)
}

/// The bytes that one architecture takes in the file.
#[derive(Debug, Default, Clone, Copy)]
pub struct Change {
    pub bytes_before: u64,
    pub bytes_after: u64,
}

pub fn sizes(before: &[Module<'_>], after: &[Module<'_>]) -> BTreeMap<Target, Change> {
    let mut sizes = BTreeMap::<_, Change>::new();
    for image in before.iter().flat_map(|module| &module.images) {
        sizes.entry(image.target).or_default().bytes_before += image.stored_bytes;
    }
    for image in after.iter().flat_map(|module| &module.images) {
        sizes.entry(image.target).or_default().bytes_after += image.stored_bytes;
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;
    use cuda_build_formats::programs::modules;
    use cuda_build_formats::programs::samples::fatbin;

    fn policy(gpus: &[u32], keep_ptx: bool) -> Policy {
        Policy { gpus: gpus.iter().copied().map(Arch::new).collect(), keep_ptx, strip_lines: false }
    }

    fn kept(images: &str, gpus: &[u32], keep_ptx: bool) -> String {
        let data = fatbin(images);
        let pruned = policy(gpus, keep_ptx).apply(&data).unwrap().unwrap_or(data);
        let left = modules(&pruned).unwrap().remove(0).images;
        left.iter().map(|image| image.target.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_gpu_keeps_what_the_driver_would_pick() {
        let all = "sm_75 sm_80 sm_90 sm_90a compute_80 compute_120";
        assert_eq!(kept(all, &[86], false), "sm_80");
        assert_eq!(kept(all, &[75, 90], false), "sm_75 sm_90a");
        assert_eq!(kept(all, &[100], false), "compute_80");
        assert_eq!(kept("sm_80 lto_80 lto_90", &[86], false), "sm_80 lto_80");
    }

    #[test]
    fn the_kept_ptx_serves_the_next_gpus() {
        assert_eq!(kept("sm_90 compute_75 compute_80 compute_90a compute_120", &[90], true), "sm_90 compute_80");
        assert_eq!(kept("sm_90 compute_100 compute_120", &[90], true), "sm_90 compute_100");
        assert_eq!(kept("sm_100f compute_100f", &[100], true), "sm_100f compute_100f");
    }

    #[test]
    fn a_lost_or_downgraded_module_is_noticed() {
        let changed_gpu = |before: &[&str], after: &[&str]| {
            let [before, after] =
                [before, after].map(|lists| lists.iter().flat_map(|list| fatbin(list)).collect::<Vec<_>>());
            let [before, after] = [&before, &after].map(|data| modules(data).unwrap());
            policy(&[80, 90], false).first_changed_gpu(&before, &after)
        };
        let before = ["compute_75 compute_80", "compute_80 compute_90"];
        assert_eq!(changed_gpu(&before, &["compute_80", "compute_80 compute_90"]), None);
        assert_eq!(changed_gpu(&before, &["compute_80", "compute_80"]), Some(Arch::new(90)));
        assert_eq!(changed_gpu(&before, &["", "compute_80 compute_90"]), Some(Arch::new(80)));
    }
}
