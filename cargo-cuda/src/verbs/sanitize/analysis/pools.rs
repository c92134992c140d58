//! Memory pools. The sanitizer sees a pool's blocks, and not the buffers that are cut from them.

use cuda_build_formats::programs::defined_symbols;

/// In the paths of the pools of cubecl, PyTorch and ggml, and of most others.
const NAMES: [&str; 4] = ["memory_pool", "MemoryPool", "CachingAllocator", "cuda_pool"];

pub const CAVEAT: &str =
    "the program has a memory pool, in which memcheck sees no overrun from one buffer into the next, and no leak";

/// `function` may be mangled. `has_memory_pools` is no pool.
pub fn is_pools(function: &str) -> bool {
    let is_whole = |at: usize, name: &str| !function[at + name.len()..].starts_with(char::is_lowercase);
    NAMES.iter().any(|name| function.match_indices(name).any(|(at, name)| is_whole(at, name)))
}

/// A pool that is freed at exit leaves no record, so the program's symbols are asked too.
pub fn is_in(program: &[u8]) -> bool {
    defined_symbols(program).is_some_and(|all| all.iter().any(|(name, _)| is_pools(name)))
}
