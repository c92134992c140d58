//! A module: the images that the driver chooses one from, and where they lie in the file.

use serde::Serialize;

use super::container::{self, Container};
use super::contents::Contents;
use super::image::Image;
use crate::bytes::Malformed;

/// How a module is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Fatbin,
    Cubin,
    Ptx,
}

/// A module's part in device linking.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Linkage {
    /// Compiled without rdc.
    Whole,
    /// Compiled with rdc: an input of a device link. The driver falls back on these.
    Relocatable,
    /// The output of a device link.
    Linked,
}

#[derive(Debug, Clone)]
pub struct Module<'a> {
    /// Its place in the file.
    pub offset: usize,
    pub bytes: usize,
    /// The archive member that holds it.
    pub member: Option<String>,
    pub section: Option<String>,
    pub form: Form,
    pub linkage: Linkage,
    /// Whether it lies among other data. Its length is then compiled in, so it cannot shrink.
    pub embedded: bool,
    pub images: Vec<Image<'a>>,
}

impl<'a> Module<'a> {
    fn new(offset: usize, bytes: usize, form: Form, images: Vec<Image<'a>>) -> Self {
        Self { offset, bytes, member: None, section: None, form, linkage: Linkage::Whole, embedded: false, images }
    }

    pub(super) fn of_container(offset: usize, container: &Container<'a>) -> Self {
        Self::new(offset, container.bytes.len(), Form::Fatbin, container.images())
    }

    /// The modules of data that holds nothing but containers.
    pub(super) fn of_containers(data: &'a [u8]) -> Result<Vec<Self>, Malformed> {
        const ZEROS: [u8; 64] = [0; 64];
        // Such a module was left out on purpose, by `blank`. One that was pruned to nothing has no zeros after it.
        let is_blank = |it: &Self| it.images.is_empty() && data[it.offset + it.bytes..].starts_with(&ZEROS);
        let containers = container::parse_all(data)?;
        Ok(containers
            .iter()
            .map(|(at, container)| Self::of_container(*at, container))
            .filter(|it| !is_blank(it))
            .collect())
    }

    pub(super) fn of_image(offset: usize, form: Form, image: Image<'a>) -> Self {
        Self::new(offset, image.stored_bytes as usize, form, vec![image])
    }

    /// The contents of the image that is quickest to open, which stand for the module's.
    /// `#if __CUDA_ARCH__` can leave one image with nothing in it, so such an image is the last resort.
    pub fn sample(&self) -> Result<Option<Contents>, Malformed> {
        let mut images: Vec<_> = self.images.iter().filter(|image| image.is_readable()).collect();
        images.sort_by_key(|image| image.cost_to_open());
        let mut sample = None;
        for image in images {
            sample = image.contents()?;
            if sample.as_ref().is_some_and(|contents| !contents.exports_nothing()) {
                break;
            }
        }
        Ok(sample)
    }

    /// The source's name, if the container records it.
    pub fn identifier(&self) -> Option<&str> {
        self.images.iter().find_map(|image| image.identifier.as_deref())
    }

    /// Whether every image of this module is in `other` too.
    pub fn is_within(&self, other: &Module<'_>) -> bool {
        // Pruning may have compressed one again.
        let is_same = |one: &Image<'_>, other: &Image<'_>| {
            one.identity() == other.identity()
                || ((one.target, one.unpacked_bytes()) == (other.target, other.unpacked_bytes())
                    && one.data().is_ok_and(|it| other.data() == Ok(it)))
        };
        self.images.iter().all(|image| other.images.iter().any(|theirs| is_same(image, theirs)))
    }
}
