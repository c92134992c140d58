// A kernel that calls a function in another file, which needs rdc.
#include "buffer.cuh"
#include "collatz.cuh"

constexpr unsigned THREADS = 256;

__global__ void count_steps(unsigned* steps, unsigned count) {
    unsigned i = blockIdx.x * THREADS + threadIdx.x;
    if (i < count) steps[i] = collatz_steps(i + 1);
}

extern "C" cudaError_t linked_collatz(unsigned* steps, unsigned count) {
    Buffer<unsigned> output;
    TRY(output.zeroed(count));
    count_steps<<<count / THREADS + 1, THREADS>>>(output.data, count);
    return output.download(steps);
}
