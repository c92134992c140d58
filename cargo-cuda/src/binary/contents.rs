//! Opens an image with the reader for its kind.

use super::bytes::Malformed;
use super::image::{Contents, Image, Kind};
use super::{cubin, ptx};

impl Image<'_> {
    /// Unpacks and reads the image. `None` for the kinds that only NVIDIA's tools can read.
    pub fn contents(&self) -> Result<Option<Contents>, Malformed> {
        self.read(&self.data()?)
    }

    /// Like [`Self::contents`], for a caller that already has [`Self::data`].
    pub fn read(&self, data: &[u8]) -> Result<Option<Contents>, Malformed> {
        let read = match self.target.kind {
            Kind::Sass => cubin::Cubin::parse(data).map(|cubin| cubin.contents()),
            Kind::Ptx => ptx::Ptx::parse(data).map(|ptx| ptx.contents()),
            Kind::Lto | Kind::Other => return Ok(None),
        };
        read.map(Some).map_err(|error| self.add_context(error))
    }
}
