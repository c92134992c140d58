// A program that starts up in the middle of its work: it loads cuBLAS, and a module of its own from the file given.
#include <cublas_v2.h>

__global__ void first(float* x) { x[threadIdx.x] += 1; }

// Long enough for its compilation to show.
extern "C" __global__ void late(float* x) {
    float value = x[threadIdx.x];
#pragma unroll
    for (int i = 0; i < 150; ++i) value = sinf(value) + i;
    x[threadIdx.x] = value;
}

int main(int argc, char** argv) {
    float *x, one = 1;
    if (cudaMalloc(&x, 3 << 22) != cudaSuccess) return 1;
    cudaMemset(x, 0, 3 << 22);
    first<<<1, 32>>>(x);

    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1024, 1024, 1024, &one, x, 1024, x + (1 << 20), 1024, &one, x + (2 << 20), 1024);

    cudaLibrary_t library;
    cudaKernel_t kernel;
    void* arguments[] = {&x};
    cudaLibraryLoadFromFile(&library, argv[1], nullptr, nullptr, 0, nullptr, nullptr, 0);
    cudaLibraryGetKernel(&kernel, library, "late");
    cudaLaunchKernel(kernel, 1, 32, arguments, 0, nullptr);
    return cudaDeviceSynchronize() != cudaSuccess;
}
