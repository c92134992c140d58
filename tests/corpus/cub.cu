// CUB puts the list of architectures in its namespace, and so in every symbol.
#include <cub/block/block_reduce.cuh>

template <int Threads>
__global__ void block_sum(const int* in, int* out, cub::NullType) {
    __shared__ typename cub::BlockReduce<int, Threads>::TempStorage storage;
    int sum = cub::BlockReduce<int, Threads>(storage).Sum(in[threadIdx.x]);
    if (threadIdx.x == 0) *out = sum;
}

void launch_sum() { block_sum<128><<<1, 128>>>(nullptr, nullptr, {}); }
