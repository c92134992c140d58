//! The occupancy calculator against the toolkit's `cuda_occupancy.h`.

use std::process::Command;

use cuda_build::Arch;
use cuda_tests::{Cuda, Run};

use crate::device_code::fixture;
use calculator::{Demand, Limiter, Multiprocessor};

// The grid is too large to put through the command line.
#[allow(dead_code)]
#[path = "../../cargo-cuda/src/device_code/occupancy.rs"]
mod calculator;

/// What a device tells the header: its capability, warps per SM, and KiB of shared memory per SM.
#[rustfmt::skip]
const DEVICES: [(u32, u32, u32); 22] = [
    (50, 64, 64), (52, 64, 96), (53, 64, 64), (60, 64, 64), (61, 64, 96), (62, 64, 64), (70, 64, 96), (72, 64, 96),
    (75, 32, 64), (80, 64, 164), (86, 48, 100), (87, 48, 164), (88, 48, 100), (89, 48, 100), (90, 64, 228),
    (100, 64, 228), (101, 48, 228), (103, 64, 228), (107, 32, 228), (110, 48, 228), (120, 48, 100), (121, 48, 100),
];

/// In the order of the header's flags.
const LIMITERS: [Limiter; 5] =
    [Limiter::Warps, Limiter::Registers, Limiter::Shared, Limiter::Blocks, Limiter::Barriers];

#[test]
fn occupancy_equals_the_toolkits_for_every_architecture() {
    let cuda = Cuda::wheels("13.5", &[]);
    let built = cuda.tool("nvcc").arg("--list-gpu-code").ok().stdout;
    for arch in built.lines().map(|name| name.parse::<Arch>().unwrap()) {
        assert!(DEVICES.iter().any(|device| device.0 == arch.number()), "{arch} is not checked");
    }
    let folder = tempfile::tempdir().unwrap();
    let oracle = folder.path().join("oracle");
    Command::new("cc").arg("-I").arg(cuda.root.join("include")).arg(fixture("occupancy.c")).arg("-o").arg(&oracle).ok();

    for (number, warps, shared_kib) in DEVICES {
        let sm = Multiprocessor::of(Arch::new(number)).unwrap();
        let grid = Command::new(&oracle)
            .args([number / 10, number % 10, warps, shared_kib].map(|n| n.to_string()))
            .ok()
            .stdout;
        assert_eq!(grid.lines().count(), 14_400);
        for line in grid.lines() {
            let numbers: Vec<u32> = line.split(' ').map(|number| number.parse().unwrap()).collect();
            let [registers, shared, barriers, block, blocks, flags, best] = numbers[..] else { panic!("{line}") };
            let demand = Demand { registers, shared_bytes: shared.into(), barriers };
            let (ours, our_best) = (sm.occupancy(demand, block), sm.best(demand, block));
            let our_flags: u32 = (0..5).filter(|&bit| ours.limiters.contains(&LIMITERS[bit])).map(|bit| 1 << bit).sum();
            // The header marks the other limiters before it looks at barriers, and leaves them marked.
            let flags = if our_flags == 0x10 { flags & 0x10 } else { flags };
            let our_best = if our_best.blocks == 0 { 0 } else { our_best.block_size };
            assert_eq!((ours.blocks, our_flags, our_best), (blocks, flags, best), "sm_{number}: {line}");
        }
    }
}
