// The sum of an array.
#include "buffer.cuh"
#include "range.cuh"

constexpr int THREADS = 256;

__global__ void reduce_sum(const int* values, size_t count, unsigned long long* total) {
    __shared__ long long partial[THREADS];
    long long sum = 0;
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS) sum += values[i];
    partial[threadIdx.x] = sum;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(total, static_cast<unsigned long long>(partial[0]));
}

extern "C" cudaError_t kernels_sum(const int* values, size_t count, unsigned long long* total) {
    Range range("sum");
    Buffer<int> input;
    Buffer<unsigned long long> output;
    TRY(input.upload(values, count));
    TRY(output.zeroed(1));
    reduce_sum<<<1024, THREADS>>>(input.data, count, output.data);
    return output.download(total);
}
