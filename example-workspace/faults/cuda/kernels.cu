// Kernels with planted faults, each beside its fixed twin.
//
// This file holds device code only, so that it can be linked into the program and also be
// embedded as a fatbin. A `planted:` comment marks each line that a tool must point at.

#define KERNEL(name) extern "C" __global__ void name(int* out, const int* in, int n)

KERNEL(doubled_unguarded) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = 2 * i;  // planted: global-out-of-bounds
}

KERNEL(doubled) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * i;
}

// Correct when it is launched with `n * sizeof(int)` bytes of shared memory.
KERNEL(reverse) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = in[threadIdx.x];  // planted: shared-out-of-bounds
    __syncthreads();
    out[threadIdx.x] = tile[n - 1 - threadIdx.x];
}

KERNEL(reverse_unsynchronised) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = in[threadIdx.x];           // planted: race
    out[threadIdx.x] = tile[n - 1 - threadIdx.x];  // planted: race
}

__device__ int sum_of_pair(const int* first) {
    long long pair = *reinterpret_cast<const long long*>(first);  // planted: misaligned
    return int(pair) + int(pair >> 32);
}

KERNEL(pair_sums_misaligned) {
    int i = threadIdx.x;
    out[i] = i + 1 < n ? sum_of_pair(in + i) : in[i];
}

KERNEL(pair_sums) {
    int i = threadIdx.x;
    out[i] = i + 1 < n ? in[i] + in[i + 1] : in[i];
}

// Correct when `out` has been written before.
KERNEL(accumulate) {
    int before = out[threadIdx.x];  // planted: uninitialised
    out[threadIdx.x] = before + in[threadIdx.x];
}

KERNEL(half_warp_bad_mask) {
    unsigned lower_half = __ballot_sync(0xffffffff, threadIdx.x < 16);
    out[threadIdx.x] = in[threadIdx.x];
    if (threadIdx.x <= 16) {
        __syncwarp(lower_half);  // planted: barrier
        out[threadIdx.x] += 1;
    }
}

KERNEL(half_warp) {
    unsigned lower_half = __ballot_sync(0xffffffff, threadIdx.x < 16);
    out[threadIdx.x] = in[threadIdx.x];
    if (threadIdx.x < 16) {
        __syncwarp(lower_half);
        out[threadIdx.x] += 1;
    }
}
