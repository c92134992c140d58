// Launches the kernels through the CUDA runtime, as a linked library does.

#include <cstring>

#include "kernels.cu"

extern "C" cudaError_t faults_launch(const char* name, unsigned blocks, unsigned threads,
                                     unsigned shared_bytes, int* out, const int* in, int n) {
#define ENTRY(kernel) {#kernel, kernel}
    static const struct {
        const char* name;
        void (*kernel)(int*, const int*, int);
    } table[] = {
        ENTRY(doubled_unguarded),      ENTRY(doubled),
        ENTRY(reverse_unsynchronised), ENTRY(reverse),
        ENTRY(pair_sums_misaligned),   ENTRY(pair_sums),
        ENTRY(half_warp_bad_mask),     ENTRY(half_warp),
        ENTRY(accumulate),
    };
    for (const auto& entry : table) {
        if (std::strcmp(entry.name, name) == 0) {
            entry.kernel<<<blocks, threads, shared_bytes>>>(out, in, n);
            return cudaGetLastError();
        }
    }
    return cudaErrorInvalidDeviceFunction;
}

// The calls of the runtime that the cases need.

extern "C" cudaError_t faults_find_gpu() {
    int count;
    return cudaGetDeviceCount(&count);
}

extern "C" cudaError_t faults_alloc(int** buffer, size_t count) { return cudaMalloc(buffer, count * sizeof(int)); }

extern "C" cudaError_t faults_copy(int* to, const int* from, size_t count) {
    return cudaMemcpy(to, from, count * sizeof(int), cudaMemcpyDefault);
}

extern "C" cudaError_t faults_free(int* buffer) { return cudaFree(buffer); }

extern "C" const char* faults_error_text(cudaError_t status) { return cudaGetErrorString(status); }
