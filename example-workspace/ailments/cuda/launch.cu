// Launches the kernels, and copies data both badly and well.
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <thread>
#include <vector>

#include "kernels.cuh"

#define TRY(call)                                  \
    do {                                           \
        cudaError_t status = (call);               \
        if (status != cudaSuccess) return status;  \
    } while (0)

namespace {

constexpr int N = 1 << 26;  // floats: 256 MiB, several times any L2 cache
constexpr int BLOCK = 256;
constexpr int MUCH_SHARED = 48 * 1024;

struct Range {
    explicit Range(const char* name) { nvtxRangePushA(name); }
    ~Range() { nvtxRangePop(); }
};

struct Buffers {
    float* in = nullptr;
    float* out = nullptr;

    cudaError_t allocate() {
        TRY(cudaMalloc(&in, N * sizeof(float)));
        TRY(cudaMalloc(&out, N * sizeof(float)));
        return cudaMemset(in, 0, N * sizeof(float));
    }
    ~Buffers() {
        cudaFree(in);
        cudaFree(out);
    }
};

cudaError_t finish() {
    TRY(cudaGetLastError());
    return cudaDeviceSynchronize();
}

}  // namespace

// Every kernel but the launch-bound one, `repeats` times each.
extern "C" int ailments_kernels(int repeats) {
    Buffers b;
    TRY(b.allocate());
    for (int i = 0; i < repeats; ++i) {
        Range range("healthy");
        copy_float4<<<N / 4 / BLOCK, BLOCK>>>((const float4*)b.in, (float4*)b.out, N / 4);
        fma_chain<<<8192, BLOCK>>>(b.in, b.out, 1024);
        fma_few_warps<<<4096, 128, MUCH_SHARED>>>(b.in, b.out, 4096);
        row_sums<33><<<8192, BLOCK>>>(b.in, b.out, 16);
    }
    for (int i = 0; i < repeats; ++i) {
        Range range("ailing");
        strided_read<<<N / BLOCK, BLOCK>>>(b.in, b.out, N);
        row_sums<32><<<8192, BLOCK>>>(b.in, b.out, 2);
        spilling<<<1024, 1024>>>(b.in, b.out, 16);
        copy_few_warps<<<N / 16 / 32, 32, MUCH_SHARED>>>(b.in, b.out, N / 16);
        tiny_grid<<<4, BLOCK>>>(b.in, b.out, N / 32);
    }
    return finish();
}

// Tiny launches, with a wait after each if `synchronise` is set.
extern "C" int ailments_launches(int launches, bool synchronise) {
    Buffers b;
    TRY(b.allocate());
    Range range("tiny launches");
    for (int i = 0; i < launches; ++i) {
        one_warp<<<1, 32>>>(b.in, b.out);
        if (synchronise) TRY(finish());
    }
    return finish();
}

// Pageable copies that take turns with the kernel, around host work that leaves the GPU idle.
extern "C" int ailments_serial_copies() {
    Buffers b;
    TRY(b.allocate());
    std::vector<float> host(N / 16);
    const size_t bytes = host.size() * sizeof(float);
    for (int i = 0; i < 4; ++i) {
        if (i == 2) {
            Range range("host work");
            std::this_thread::sleep_for(std::chrono::milliseconds(40));
        }
        Range range("serial copies");
        TRY(cudaMemcpy(b.in, host.data(), bytes, cudaMemcpyHostToDevice));
        fma_chain<<<8192, BLOCK>>>(b.in, b.out, 1024);
        TRY(cudaMemcpy(host.data(), b.out, bytes, cudaMemcpyDeviceToHost));
    }
    return finish();
}

// The healthy twin: pinned memory, and two streams so that one copies while the other computes.
extern "C" int ailments_pipelined_copies() {
    constexpr int CHUNK = N / 16;
    float* host;
    cudaStream_t streams[2];
    TRY(cudaMallocHost(&host, 2 * CHUNK * sizeof(float)));
    for (auto& stream : streams) TRY(cudaStreamCreate(&stream));
    Buffers b;
    TRY(b.allocate());
    Range range("pipelined copies");
    for (int i = 0; i < 64; ++i) {
        const int at = i % 2 * CHUNK;
        cudaStream_t stream = streams[i % 2];
        TRY(cudaMemcpyAsync(b.in + at, host + at, CHUNK * sizeof(float), cudaMemcpyDefault, stream));
        fma_chain<<<8192, BLOCK, 0, stream>>>(b.in + at, b.out + at, 1024);
        TRY(cudaMemcpyAsync(host + at, b.out + at, CHUNK * sizeof(float), cudaMemcpyDefault, stream));
    }
    TRY(finish());
    for (auto stream : streams) TRY(cudaStreamDestroy(stream));
    return cudaFreeHost(host);
}

extern "C" const char* ailments_error(int status) {
    return cudaGetErrorString(static_cast<cudaError_t>(status));
}
