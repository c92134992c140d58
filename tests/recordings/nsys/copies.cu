// Nearly all copies, in ranges with a counter; and a kernel that waits in one of CUDA's headers.
#include <cuda_fp16.h>
#include <nvtx3/nvToolsExt.h>

#include <string>

__global__ void count(__half* totals) {
    for (int turn = 0; turn < 20; ++turn) totals[64 + threadIdx.x] = atomicAdd(totals + turn % 2, __float2half(1));
}

int main() {
    const size_t bytes = 64 << 20;
    __half *host, *device;
    cudaMallocHost(&host, bytes);
    cudaMalloc(&device, bytes);
    for (int step = 0; step < 8; ++step) {
        nvtxRangePushA(("upload, op_id = " + std::to_string(step)).c_str());
        cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice);
        nvtxRangePop();
    }
    count<<<1, 32>>>(device);
    return cudaDeviceSynchronize();
}
