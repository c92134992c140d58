#include <cooperative_groups.h>

namespace sums {

constexpr unsigned THREADS = 256, BLOCKS = 4;

__device__ void add_share(const unsigned* values, unsigned count, unsigned* total) {
    unsigned own = 0;
    for (unsigned at = blockIdx.x * THREADS + threadIdx.x; at < count; at += BLOCKS * THREADS) {
        own += values[at];
    }
    atomicAdd(total, own);
}

/// Adds the values to `total`, in global memory.
__global__ void __launch_bounds__(THREADS) plain(const unsigned* values, unsigned count, unsigned* total) {
    add_share(values, count, total);
}

#if __CUDA_ARCH__ >= 900
/// The same, with a cluster of blocks that add up in the shared memory of the first.
__global__ void __cluster_dims__(BLOCKS) __launch_bounds__(THREADS)
    clustered(const unsigned* values, unsigned count, unsigned* total) {
    __shared__ unsigned sum;
    auto cluster = cooperative_groups::this_cluster();
    if (threadIdx.x == 0) {
        sum = 0;
    }
    cluster.sync();
    add_share(values, count, cluster.map_shared_rank(&sum, 0));
    cluster.sync();
    if (cluster.thread_rank() == 0) {
        *total += sum;
    }
}
#endif

}  // namespace sums
