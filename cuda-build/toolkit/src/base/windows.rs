//! The calls into Windows that the standard library lacks.

use std::fs;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo,
    GetFileInformationByHandleEx,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// From 1601 to 1970, in Windows's ticks of 100 ns.
const TICKS_TO_UNIX_EPOCH: i64 = 116_444_736_000_000_000;

/// When anything about the file last changed, since the Unix epoch. FAT keeps only the time of the last write.
pub(super) fn change_time(path: &Path, data: &fs::Metadata) -> Option<Duration> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | if data.is_symlink() { FILE_FLAG_OPEN_REPARSE_POINT } else { 0 };
    let file = fs::File::options().access_mode(FILE_READ_ATTRIBUTES).custom_flags(flags).open(path).ok()?;
    let mut info = FILE_BASIC_INFO::default();
    // SAFETY: the handle is open, and the buffer has the type and the size that this class of information needs.
    let is_read = unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileBasicInfo,
            (&raw mut info).cast(),
            size_of_val(&info) as u32,
        )
    };
    let ticks = if info.ChangeTime == 0 { info.LastWriteTime } else { info.ChangeTime };
    (is_read != 0).then(|| Duration::from_nanos(((ticks - TICKS_TO_UNIX_EPOCH).max(0) as u64).saturating_mul(100)))
}

/// Puts this process in a job, which its descendants join, and says whether they are killed when it ends.
pub(super) fn set_children_end_with_us(they_do: bool) {
    static JOB: OnceLock<usize> = OnceLock::new();
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_BREAKAWAY_OK | if they_do { JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE } else { 0 };
    // SAFETY: the job's handle is never closed, a null one only makes the calls fail, and `limits` fits its class.
    unsafe {
        let job = *JOB.get_or_init(|| {
            let job = CreateJobObjectW(std::ptr::null(), std::ptr::null());
            AssignProcessToJobObject(job, GetCurrentProcess());
            job as usize
        });
        let (limits, bytes) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        SetInformationJobObject(job as _, JobObjectExtendedLimitInformation, limits, bytes);
    }
}
