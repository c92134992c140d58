#include <cuda_fp16.h>

constexpr size_t TAPS = 5;

/// What each neighbour counts for.
__constant__ float weights[TAPS];

/// How a signal is smoothed.
struct Options {
    float gain = 1;
    float bias = 0;
};

/// Gives each element the weighted sum of itself and those after it. A block has a thread for each element of its tile.
template <class T, unsigned TILE>
__global__ void __launch_bounds__(TILE) smooth(const T* input, T* output, unsigned count, Options options) {
    __shared__ double tile[TILE + TAPS];
    unsigned first = blockIdx.x * TILE;
    for (unsigned at = threadIdx.x; at < TILE + TAPS; at += TILE) {
        tile[at] = first + at < count ? double(input[first + at]) : 0;
    }
    __syncthreads();
    double sum = 0;
    for (size_t tap = 0; tap < TAPS; ++tap) {
        sum += weights[tap] * tile[threadIdx.x + tap];
    }
    if (first + threadIdx.x < count) {
        output[first + threadIdx.x] = T(options.gain * sum + options.bias);
    }
}
