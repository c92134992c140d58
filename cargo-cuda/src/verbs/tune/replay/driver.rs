//! The few functions of the driver and of CUPTI that a replay needs.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::Mutex;

use cuda_build_toolkit::gpu::DRIVER_LIBRARY;
use cuda_build_toolkit::sync::lock;
use libloading::Library;

use super::watchdog;
use crate::nvidia::runtime::is_sticky_code;
use crate::verbs::tune::protocol::Reply;

/// The error is the reply to give.
pub type Result<T> = std::result::Result<T, Box<Reply>>;

/// A handle, an address or a number. The functions used here take nothing else.
pub type Word = usize;

pub fn at<T: ?Sized>(value: &T) -> Word {
    std::ptr::from_ref(value).cast::<u8>().expose_provenance()
}

pub fn to<T: ?Sized>(value: &mut T) -> Word {
    std::ptr::from_mut(value).cast::<u8>().expose_provenance()
}

pub struct Api(Library);

impl Api {
    pub fn driver() -> Result<Self> {
        Self::open(DRIVER_LIBRARY.as_ref())
    }

    fn open(path: &Path) -> Result<Self> {
        // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the caller.
        Ok(Self(unsafe { Library::new(path) }.map_err(|cause| Reply::Unavailable(cause.to_string()))?))
    }

    /// # Safety
    ///
    /// `arguments` must be what the function takes, at most six, and its pointers valid.
    unsafe fn status(&self, name: &str, arguments: &[Word]) -> Result<u32> {
        let word = |at: usize| arguments.get(at).copied().unwrap_or(0);
        // SAFETY: on 64-bit Linux these travel in registers, and a function ignores those that it does not take.
        unsafe {
            let function =
                self.0.get::<unsafe extern "C" fn(Word, Word, Word, Word, Word, Word) -> u32>(name.as_bytes());
            let function = function.map_err(|_| Reply::Unavailable(format!("the driver lacks {name}")))?;
            Ok(watchdog::watch(name, || function(word(0), word(1), word(2), word(3), word(4), word(5))))
        }
    }

    /// # Safety
    ///
    /// As for [`Self::status`].
    pub unsafe fn call(&self, name: &str, arguments: &[Word]) -> Result<()> {
        // SAFETY: passed on to the caller. The driver's texts are static.
        unsafe {
            let (code @ 1.., mut text) = (self.status(name, arguments)?, std::ptr::null::<c_char>()) else {
                return Ok(());
            };
            _ = self.status("cuGetErrorString", &[code as Word, to(&mut text)]);
            let text = if text.is_null() {
                format!("error {code}")
            } else {
                CStr::from_ptr(text).to_string_lossy().into_owned()
            };
            Err(Box::new(if is_sticky_code(code) {
                Reply::Fault(text)
            } else {
                Reply::Refused(format!("{name}: {text}"))
            }))
        }
    }
}

/// The GPU's own times of kernels, as nsys has them.
pub struct Timer(Api);

/// The address and the filled length of each buffer that CUPTI has given back.
static FILLED: Mutex<Vec<(Word, Word)>> = Mutex::new(Vec::new());
const BUFFER_WORDS: usize = 1 << 17;
const CONCURRENT_KERNEL: u32 = 10;

extern "C" fn lend(buffer: &mut *mut u64, bytes: &mut Word, most_records: &mut Word) {
    (*buffer, *bytes, *most_records) =
        (Box::into_raw(vec![0u64; BUFFER_WORDS].into_boxed_slice()).cast(), BUFFER_WORDS * 8, 0);
}

extern "C" fn take_back(_: Word, _: u32, buffer: *mut u64, _: Word, filled: Word) {
    lock(&FILLED).push((buffer.expose_provenance(), filled));
}

impl Timer {
    pub fn start(cupti: &Path) -> Result<Self> {
        let cupti = Api::open(cupti)?;
        // SAFETY: the two functions have the signatures that CUPTI documents.
        unsafe {
            cupti
                .call("cuptiActivityRegisterCallbacks", &[lend as *const () as Word, take_back as *const () as Word])?;
            cupti.call("cuptiActivityEnable", &[CONCURRENT_KERNEL as Word])?;
        }
        Ok(Self(cupti))
    }

    /// The nanoseconds of each kernel that has ended since the last time, in order.
    pub fn take(&self) -> Result<Vec<u64>> {
        let (mut spans, mut record) = (Vec::new(), std::ptr::null::<[u64; 4]>());
        // SAFETY: each buffer is one of `lend`'s. In every release a kernel's record has its kind first, and its times at 16.
        unsafe {
            self.0.call("cuptiActivityFlushAll", &[1])?;
            for (buffer, filled) in std::mem::take(&mut *lock(&FILLED)) {
                while self.0.status("cuptiActivityGetNextRecord", &[buffer, filled, to(&mut record)])? == 0 {
                    spans.extend((*record.cast::<u32>() == CONCURRENT_KERNEL).then(|| ((*record)[2], (*record)[3])));
                }
                record = std::ptr::null();
                drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(
                    std::ptr::with_exposed_provenance_mut::<u64>(buffer),
                    BUFFER_WORDS,
                )));
            }
        }
        spans.sort_unstable();
        Ok(spans.into_iter().map(|(start, end)| end.saturating_sub(start)).collect())
    }
}
