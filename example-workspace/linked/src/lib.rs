//! Device code that must be linked.

use kernels::Status;

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/linked.rs"));
}

/// The length of the Collatz sequence of each number from 1 to `count`.
pub fn collatz_steps(count: u16) -> Result<Vec<u32>, Status> {
    let mut steps = vec![0; count.into()];
    // SAFETY: `steps` holds `count` elements.
    Status(unsafe { cuda::linked_collatz(steps.as_mut_ptr(), count.into()) }.0).check()?;
    Ok(steps)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_known_lengths_come_out_in_every_block() {
        if kernels::has_gpu() {
            let steps = super::collatz_steps(871).unwrap();
            assert_eq!((&steps[..7], steps[26], steps[870]), (&[0, 1, 7, 2, 5, 8, 16][..], 111, 178));
        }
    }
}
