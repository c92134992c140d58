// Device memory and error handling for the host functions that Rust calls.
#pragma once

#include <cuda_runtime.h>

// Returns from the enclosing function if a CUDA call fails.
#define TRY(call)                                 \
    do {                                          \
        cudaError_t status = (call);              \
        if (status != cudaSuccess) return status; \
    } while (0)

// An array on the device, freed when it goes out of scope.
template <typename T>
class Buffer {
public:
    Buffer() = default;
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { cudaFree(data); }

    cudaError_t zeroed(size_t count) {
        bytes = count * sizeof(T);
        TRY(cudaMalloc(&data, bytes));
        return cudaMemset(data, 0, bytes);
    }

    cudaError_t upload(const T* host, size_t count) {
        bytes = count * sizeof(T);
        TRY(cudaMalloc(&data, bytes));
        return cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice);
    }

    // A launch that failed, for example for want of an image, shows only in cudaGetLastError.
    cudaError_t download(T* host) const {
        TRY(cudaGetLastError());
        return cudaMemcpy(host, data, bytes, cudaMemcpyDeviceToHost);
    }

    T* data = nullptr;

private:
    size_t bytes = 0;
};
