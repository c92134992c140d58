//! A GPU with the recording's memory at the program's own addresses, so that no pointer needs changing.

use std::ffi::CString;
use std::ops::Range;
use std::path::Path;

use super::driver::{Api, Result, Timer, Word, at, to};
use crate::verbs::tune::analysis::memory::cover;
use crate::verbs::tune::protocol::{Reply, Usage};
use crate::verbs::tune::recording::{Launch, Shape};

/// The driver grants a wish for an address only in such blocks.
const BLOCK_BYTES: u64 = 32 << 20;
const ATTRIBUTE_WORDS: usize = 9;
/// The launch attributes that need no event or stream of the program's.
const KEPT_ATTRIBUTES: [u32; 8] = [1, 2, 4, 5, 9, 10, 11, 14];
const COOPERATIVE: u64 = 2;
const READER: &str = concat!(include_str!("read.ptx"), "\0");
const READER_THREADS: u32 = 256;

pub struct Gpu {
    api: Api,
    device: Word,
    pub timer: Timer,
    /// The function of [`READER`].
    reader: Word,
    /// What is mapped, each with a copy that it is restored from.
    pub spans: Vec<(Range<u64>, Word)>,
}

pub struct Kernel {
    module: Word,
    function: Word,
    pub shape: Shape,
}

#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared: u32,
    stream: Word,
    attributes: Word,
    count: u32,
}

pub fn miscounted() -> Box<Reply> {
    Box::new(Reply::Unavailable("CUPTI did not time each launch once".to_owned()))
}

// SAFETY, for each call below: its arguments are those of cuda.h, and each pointer is to a value that outlives it.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Gpu {
    pub fn open(device: i32, pages: &[Range<u64>], cupti: &Path) -> Result<Self> {
        let (api, device, mut context, mut spans) = (Api::driver()?, device as Word, 0, Vec::new());
        unsafe { api.call("cuInit", &[0]) }?;
        // A context would take some of them.
        for start in
            cover(pages.iter().cloned(), BLOCK_BYTES).iter().map(|it| (it.start as Word, (it.end - it.start) as Word))
        {
            let mut granted: Word = 0;
            unsafe { api.call("cuMemAddressReserve", &[to(&mut granted), start.1, 0, start.0, 0]) }?;
            (granted == start.0).then_some(()).ok_or(Reply::AddressTaken)?;
        }
        let timer = Timer::start(cupti)?;
        unsafe {
            api.call("cuDevicePrimaryCtxRetain", &[to::<Word>(&mut context), device])
                .and_then(|()| api.call("cuCtxSetCurrent", &[context]))
        }?;
        // Pinned memory of this device, which it may read and write.
        let (properties, access) = ([1, 0, 1, device as u32, 0, 0, 0, 0], [1, device as u32, 3]);
        for span in pages.iter().cloned() {
            let (start, bytes, mut handle, mut copy) = (span.start as Word, (span.end - span.start) as Word, 0, 0);
            unsafe {
                api.call("cuMemCreate", &[to::<Word>(&mut handle), bytes, at(&properties), 0])?;
                api.call("cuMemMap", &[start, bytes, 0, handle, 0])?;
                api.call("cuMemSetAccess", &[start, bytes, at(&access), 1])?;
                api.call("cuMemAlloc_v2", &[to::<Word>(&mut copy), bytes])?;
            }
            spans.push((span, copy));
        }
        let (mut module, mut reader) = (0, 0);
        unsafe {
            api.call("cuModuleLoadData", &[to::<Word>(&mut module), at(READER)])?;
            api.call("cuModuleGetFunction", &[to::<Word>(&mut reader), module, at(c"read")])?;
        }
        Ok(Self { api, device, timer, reader, spans })
    }

    pub fn write(&self, address: Word, data: &[u8]) -> Result<()> {
        unsafe { self.api.call("cuMemcpyHtoD_v2", &[address, at(data), data.len()]) }
    }

    pub fn read(&self, address: Word, bytes: usize) -> Result<Vec<u8>> {
        let mut data = vec![0; bytes];
        self.read_into(address, &mut data).map(|()| data)
    }

    pub fn read_into(&self, address: Word, data: &mut [u8]) -> Result<()> {
        unsafe { self.api.call("cuMemcpyDtoH_v2", &[to(data), address, data.len()]) }
    }

    /// The copies leave L2 full of data that is still to be written back, which would cost the next kernel up to a sixth
    /// of its time. Reading the memory pays that first, and leaves it in L2 if it fits.
    pub fn restore(&self) -> Result<()> {
        let copy = |(span, copy): &(Range<u64>, Word)| [span.start as Word, *copy, (span.end - span.start) as Word];
        self.spans.iter().try_for_each(|span| unsafe { self.api.call("cuMemcpyDtoDAsync_v2", &copy(span)) })?;
        self.spans.iter().try_for_each(|(span, _)| {
            let blocks = ((span.end - span.start) / 16 / u64::from(READER_THREADS)) as u32;
            let shape = Shape { grid: [blocks, 1, 1], block: [READER_THREADS, 1, 1], dynamic_shared: 0 };
            self.enqueue(self.reader, shape, &[], &[at(&span.start)])
        })
    }

    /// The nanoseconds of each launch since the timer was last asked. Each must have followed a [`Self::restore`].
    pub fn times(&self) -> Result<Vec<u64>> {
        let (all, readers) = (self.timer.take()?, self.spans.len());
        all.chunks(readers + 1).map(|launches| launches.get(readers).copied().ok_or_else(miscounted)).collect()
    }

    pub fn wait(&self) -> Result<()> {
        unsafe { self.api.call("cuCtxSynchronize", &[]) }
    }

    pub fn load(&self, mut image: Vec<u8>, symbol: &str, launch: &Launch, shape: Shape) -> Result<Kernel> {
        let (mut kernel, name) = (Kernel { module: 0, function: 0, shape }, CString::new(symbol).unwrap_or_default());
        image.push(0);
        unsafe {
            self.api.call("cuModuleLoadData", &[to(&mut kernel.module), at(&image[..])])?;
            self.api.call("cuModuleGetFunction", &[to(&mut kernel.function), kernel.module, at(&*name)])?;
        }
        let parameter = |index: Word| {
            let (mut offset, mut bytes) = (0, 0);
            unsafe {
                self.api.call(
                    "cuFuncGetParamInfo",
                    &[kernel.function, index, to::<Word>(&mut offset), to::<Word>(&mut bytes)],
                )
            }
            .ok()?;
            Some((offset, bytes))
        };
        (0..).map_while(parameter).eq(launch.parameters.iter().copied()).then_some(()).ok_or(Reply::OtherParameters)?;
        // What the code itself fixes cannot be set. Too much shared memory shows at the launch.
        for &(setting, value) in
            launch.settings.iter().filter(|it| it.1 > 0 || it.0 == 9).chain(&[(8, shape.dynamic_shared as i32)])
        {
            _ = unsafe { self.api.call("cuFuncSetAttribute", &[kernel.function, setting as Word, value as Word]) };
        }
        Ok(kernel)
    }

    pub fn unload(&self, kernel: &Kernel) -> Result<()> {
        unsafe { self.api.call("cuModuleUnload", &[kernel.module]) }
    }

    /// Its address and size.
    pub fn variable(&self, kernel: &Kernel, name: &str) -> Option<(Word, usize)> {
        let (mut address, mut bytes, name) = (0, 0, CString::new(name).ok()?);
        unsafe {
            self.api.call(
                "cuModuleGetGlobal_v2",
                &[to::<Word>(&mut address), to::<Word>(&mut bytes), kernel.module, at(&*name)],
            )
        }
        .ok()?;
        Some((address, bytes))
    }

    pub fn launch(&self, kernel: &Kernel, launch: &Launch) -> Result<()> {
        let words = Vec::from_iter(launch.attributes.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word)));
        let mut attributes = Vec::from_iter(
            words
                .as_chunks::<ATTRIBUTE_WORDS>()
                .0
                .iter()
                .copied()
                .filter(|it| KEPT_ATTRIBUTES.contains(&(it[0] as u32))),
        );
        attributes.extend(launch.is_cooperative.then_some([COOPERATIVE, 1, 0, 0, 0, 0, 0, 0, 0]));
        let arguments = Vec::from_iter(launch.parameters.iter().map(|&(offset, _)| at(&launch.arguments[offset..])));
        self.enqueue(kernel.function, kernel.shape, &attributes, &arguments)
    }

    fn enqueue(
        &self,
        function: Word,
        shape: Shape,
        attributes: &[[u64; ATTRIBUTE_WORDS]],
        arguments: &[Word],
    ) -> Result<()> {
        let Shape { grid, block, dynamic_shared } = shape;
        let config = Config {
            grid,
            block,
            dynamic_shared,
            stream: 0,
            attributes: at(attributes),
            count: attributes.len() as u32,
        };
        unsafe { self.api.call("cuLaunchKernelEx", &[at(&config), function, at(arguments), 0]) }
    }

    pub fn usage(&self, kernel: &Kernel) -> Result<Usage> {
        let ask = |name: &str, rest: &[Word]| {
            let mut value = 0u32;
            unsafe { self.api.call(name, &[&[to(&mut value)], rest].concat()) }.map(|()| value)
        };
        let threads = kernel.shape.block.iter().fold(1u32, |all, &size| all.saturating_mul(size));
        let blocks = ask(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor",
            &[kernel.function, threads as Word, kernel.shape.dynamic_shared as Word],
        )?;
        Ok(Usage {
            registers: ask("cuFuncGetAttribute", &[4, kernel.function])?,
            local_bytes: ask("cuFuncGetAttribute", &[3, kernel.function])?,
            occupancy: f64::from(blocks * threads.next_multiple_of(32))
                / f64::from(ask("cuDeviceGetAttribute", &[39, self.device])?),
        })
    }
}
