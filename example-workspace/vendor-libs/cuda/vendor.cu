// Two calls into cuBLAS, and one kernel compiled at run time by NVRTC.
#include <cublas_v2.h>
#include <nvrtc.h>

#include <string>
#include <vector>

#include "buffer.cuh"

extern "C" cudaError_t vendor_dot(const float* x, const float* y, int count, float* result) {
    Buffer<float> left, right;
    TRY(left.upload(x, count));
    TRY(right.upload(y, count));
    cublasHandle_t handle;
    if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) return cudaErrorInitializationError;
    cublasStatus_t outcome = cublasSdot(handle, count, left.data, 1, right.data, 1, result);
    cublasDestroy(handle);
    return outcome == CUBLAS_STATUS_SUCCESS ? cudaSuccess : cudaErrorUnknown;
}

// c = a × b. cuBLAS reads each row as a column, so the factors change places.
extern "C" cudaError_t vendor_matmul(const float* a, const float* b, float* c, int n) {
    Buffer<float> left, right, product;
    size_t count = size_t(n) * n;
    TRY(left.upload(a, count));
    TRY(right.upload(b, count));
    TRY(product.zeroed(count));
    cublasHandle_t handle;
    if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) return cudaErrorInitializationError;
    const float one = 1, zero = 0;
    cublasStatus_t outcome =
        cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, right.data, n, left.data, n, &zero, product.data, n);
    cublasDestroy(handle);
    return outcome == CUBLAS_STATUS_SUCCESS ? product.download(c) : cudaErrorUnknown;
}

// Machine code, not PTX, so that a driver older than the toolkit can load it.
static std::vector<char> compile(const std::string& source, int major, int minor) {
    std::vector<char> cubin;
    nvrtcProgram program;
    if (nvrtcCreateProgram(&program, source.c_str(), "expression.cu", 0, nullptr, nullptr) != NVRTC_SUCCESS) return cubin;
    std::string arch = "-arch=sm_" + std::to_string(major * 10 + minor);
    const char* options[] = {arch.c_str()};
    size_t size = 0;
    if (nvrtcCompileProgram(program, 1, options) == NVRTC_SUCCESS && nvrtcGetCUBINSize(program, &size) == NVRTC_SUCCESS) {
        cubin.resize(size);
        nvrtcGetCUBIN(program, cubin.data());
    }
    nvrtcDestroyProgram(&program);
    return cubin;
}

extern "C" cudaError_t vendor_evaluate(const char* expression, int* result) {
    cudaDeviceProp device;
    TRY(cudaGetDeviceProperties(&device, 0));
    std::string source = "extern \"C\" __global__ void evaluate(int* out) { *out = " + std::string(expression) + "; }";
    std::vector<char> cubin = compile(source, device.major, device.minor);
    if (cubin.empty()) return cudaErrorInvalidSource;

    Buffer<int> output;
    TRY(output.zeroed(1));
    cudaLibrary_t library;
    cudaKernel_t kernel;
    TRY(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    TRY(cudaLibraryGetKernel(&kernel, library, "evaluate"));
    void* arguments[] = {&output.data};
    TRY(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), 1, 1, arguments, 0, nullptr));
    TRY(output.download(result));
    return cudaLibraryUnload(library);
}
