//! How much memory further programs can have: the least of what the machine and each of our control groups has free.

use std::fs;
use std::path::Path;

/// The number after `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// In bytes. `None` where it is not known.
pub(crate) fn available() -> Option<u64> {
    available_in(Path::new("/"))
}

fn available_in(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let mut least = field(&read(&root.join("proc/meminfo")), "MemAvailable:")? * 1024;
    for line in read(&root.join("proc/self/cgroup")).lines() {
        let (mount, group, [limits, usage, cache]) = match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => ("sys/fs/cgroup", group, ["memory.max memory.high", "memory.current", "inactive_file "]),
            ("memory", group) => (
                "sys/fs/cgroup/memory",
                group,
                ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "],
            ),
            _ => continue,
        };
        // A container may see its own group at the top, under a path that names the host's.
        for group in Path::new(group).ancestors() {
            let number = |file: &str, name| field(&read(&root.join(mount).join(group).join(file)), name);
            // Above `memory.high` the kernel kills nothing, but holds the group almost still.
            let limit = limits.split(' ').filter_map(|file| number(file, "")).min();
            if let (Some(limit), Some(usage)) = (limit, number(usage, "")) {
                // Files that are only cached count as used, but are dropped when room is needed.
                let used = usage.saturating_sub(number("memory.stat", cache).unwrap_or(0));
                least = least.min(limit.saturating_sub(used));
            }
        }
    }
    Some(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts_in_either_version_of_control_groups() {
        let root = tempfile::tempdir().unwrap();
        let available = |files: &[(&str, &str)]| {
            for (name, text) in files {
                cuda_build_toolkit::files::write(&root.path().join(name), text.as_bytes()).unwrap();
            }
            available_in(root.path())
        };
        assert_eq!(available(&[]), None);
        assert_eq!(available(&[("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   10 kB\n")]), Some(10_240));
        let second = [
            ("proc/self/cgroup", "4:memory:/host/job\n3:cpu:/\n0::/ci/job\n"),
            ("sys/fs/cgroup/ci/job/memory.max", "max\n"),
            ("sys/fs/cgroup/ci/job/memory.current", "100\n"),
            ("sys/fs/cgroup/ci/memory.max", "5000\n"),
            ("sys/fs/cgroup/ci/memory.current", "3000\n"),
            ("sys/fs/cgroup/ci/memory.stat", "anon 1\ninactive_file 1000\n"),
        ];
        assert_eq!(available(&second), Some(3000));
        assert_eq!(available(&[("sys/fs/cgroup/ci/job/memory.high", "2100\n")]), Some(2000));
        let first = [
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "900\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "100\n"),
        ];
        assert_eq!(available(&first), Some(800));
    }
}
