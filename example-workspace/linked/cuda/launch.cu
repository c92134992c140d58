// A kernel that launches another, which calls a function in another file. Both need rdc.
#include "buffer.cuh"
#include "collatz.cuh"

constexpr unsigned CHUNK = 256;

__global__ void count_steps(unsigned* steps, unsigned first, unsigned count) {
    unsigned i = first + threadIdx.x;
    if (i < count) steps[i] = collatz_steps(i + 1);
}

__global__ void launch_chunks(unsigned* steps, unsigned count) {
    for (unsigned first = threadIdx.x * CHUNK; first < count; first += blockDim.x * CHUNK) {
        count_steps<<<1, CHUNK>>>(steps, first, count);
    }
}

extern "C" cudaError_t linked_collatz(unsigned* steps, unsigned count) {
    Buffer<unsigned> output;
    TRY(output.zeroed(count));
    launch_chunks<<<1, 4>>>(output.data, count);
    return output.download(steps);
}
