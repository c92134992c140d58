//! Where the PTX that the driver compiled came from, which decides what can be done about it.

use std::path::Path;

use cuda_build_formats::programs::{Form, Module};

use super::analysis::lost_time::{Cause, LostTime, PtxOrigin};
use crate::files::binary::Binary;
use crate::hooks::nvrtc;

pub fn find(lost_time: &mut [LostTime], program: &Path) {
    for lost in lost_time {
        if let Cause::PtxCompilation { symbol: Some(symbol), origin, .. } = &mut lost.kind {
            *origin = Binary::open(program).ok().and_then(|program| of(&program, symbol));
        }
    }
}

fn of(program: &Binary, symbol: &str) -> Option<PtxOrigin> {
    let has_kernel = |module: &&Module<'_>| {
        let mut contents = module.images.iter().filter_map(|image| image.contents().ok().flatten());
        contents.any(|contents| contents.kernels.iter().any(|kernel| kernel == symbol))
    };
    match program.modules().ok()?.iter().find(has_kernel).map(|module| module.form) {
        Some(Form::Ptx) => Some(PtxOrigin::Text),
        Some(_) => Some(PtxOrigin::Fatbin),
        None => nvrtc::is_used_by(program).then_some(PtxOrigin::Nvrtc),
    }
}
