//! Device code that must be linked.

use kernels::Status;

unsafe extern "C" {
    fn linked_collatz(steps: *mut u32, count: u32) -> Status;
}

/// The length of the Collatz sequence of each number from 1 to `count`.
pub fn collatz_steps(count: u16) -> Result<Vec<u32>, Status> {
    let mut steps = vec![0; count.into()];
    // SAFETY: `steps` holds `count` elements.
    unsafe { linked_collatz(steps.as_mut_ptr(), count.into()) }.check()?;
    Ok(steps)
}
