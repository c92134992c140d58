//! `cuda-build`, as a build script uses it.

mod add_ons;
mod between_crates;
mod bindings;
mod cache;
mod checkouts;
mod differential;
mod faults;
mod freshness;
mod images;
mod linking;
mod loader;
mod machines;
mod messages;
mod moved_lines;
mod omissions;
mod outputs;
mod platforms;
mod resources;
mod scheduling;
mod shared_store;
mod split;
mod staleness;
mod third_party;
mod threads;
mod toolkits;
mod wrapper;

/// One architecture and no PTX, where the architectures are beside the point.
const ONE: [(&str, &str); 1] = [("CUDA_ARCHS", "80-real")];

/// A kernel called `name` that stores `value`.
fn kernel(name: &str, value: &str) -> String {
    format!("extern \"C\" __global__ void {name}(int* out) {{ *out = {value}; }}\n")
}

fn read(path: &std::path::Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The same numbers on every run.
pub struct Seeded(pub u64);

impl Seeded {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}
