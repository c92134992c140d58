// A kernel that launches another, which needs rdc.
#include "buffer.cuh"

constexpr unsigned CHUNK = 256;

__global__ void fill_squares(unsigned* squares, unsigned first, unsigned count) {
    unsigned i = first + threadIdx.x;
    if (i < count) squares[i] = i * i;
}

__global__ void launch_chunks(unsigned* squares, unsigned count) {
    for (unsigned first = threadIdx.x * CHUNK; first < count; first += blockDim.x * CHUNK) {
        fill_squares<<<1, CHUNK>>>(squares, first, count);
    }
}

extern "C" cudaError_t nested_squares(unsigned* squares, unsigned count) {
    Buffer<unsigned> output;
    TRY(output.zeroed(count));
    launch_chunks<<<1, 4>>>(output.data, count);
    return output.download(squares);
}
