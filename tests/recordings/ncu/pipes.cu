// A kernel for each arithmetic pipe, cuBLAS's multiplies in each type, and plain multiplies to set against them.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

constexpr int N = 4096, ROUNDS = 1024, TILE = 16;

// Each thread does 8 × ROUNDS multiply-adds, in 8 independent chains.
template <typename T>
__global__ void chains(T* data) {
    T x[8], a = data[0], b = data[1];
    for (int k = 0; k < 8; ++k) x[k] = data[threadIdx.x + k];
#pragma unroll 32
    for (int round = 0; round < ROUNDS; ++round)
        for (int k = 0; k < 8; ++k) x[k] = x[k] * x[k] + a;
    for (int k = 0; k < 8; ++k) b = b + x[k];
    data[blockIdx.x * blockDim.x + threadIdx.x] = b;
}

__global__ void xorshift(unsigned* data) {
    unsigned x = data[threadIdx.x];
#pragma unroll 32
    for (int round = 0; round < ROUNDS; ++round) x ^= x << 13, x ^= x >> 17, x ^= x << 5;
    data[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

__global__ void copy(const float4* in, float4* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

__global__ void matmul_naive(const float* a, const float* b, float* c, int n) {
    int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

__global__ void matmul_wmma(const half* a, const half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, TILE, TILE, TILE, half, row_major> left;
    fragment<matrix_b, TILE, TILE, TILE, half, row_major> right;
    fragment<accumulator, TILE, TILE, TILE, float> sum;
    fill_fragment(sum, 0);
    int row = blockIdx.y * TILE, column = blockIdx.x * TILE;
    for (int k = 0; k < n; k += TILE) {
        load_matrix_sync(left, a + row * n + k, n);
        load_matrix_sync(right, b + k * n + column, n);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}

template <typename Scalar>
void gemm(cublasHandle_t handle, void* data[3], int n, cudaDataType in, cudaDataType out, cublasComputeType_t compute) {
    Scalar one = 1, zero = 0;
    cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, data[0], in, n, data[1], in, n, &zero, data[2], out, n,
                 compute, CUBLAS_GEMM_DEFAULT);
}

int main() {
    void* data[3];
    for (void*& matrix : data) {
        if (cudaMalloc(&matrix, sizeof(double) * N * N) != cudaSuccess) return 1;
        cudaMemset(matrix, 0, sizeof(double) * N * N);
    }
    chains<<<4096, 256>>>((half2*)data[0]);
    chains<<<4096, 256>>>((nv_bfloat162*)data[0]);
    chains<<<4096, 256>>>((int*)data[0]);
    xorshift<<<4096, 256>>>((unsigned*)data[0]);
    copy<<<N * N / 2 / 256, 256>>>((float4*)data[0], (float4*)data[1]);
    dim3 grid(N / 2 / TILE, N / 2 / TILE);
    matmul_naive<<<grid, dim3(TILE, TILE)>>>((float*)data[0], (float*)data[1], (float*)data[2], N / 2);
    matmul_wmma<<<grid, 32>>>((half*)data[0], (half*)data[1], (float*)data[2], N / 2);

    cublasHandle_t handle;
    cublasCreate(&handle);
    gemm<float>(handle, data, N / 2, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
    gemm<float>(handle, data, N, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
    gemm<float>(handle, data, N, CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F);
    gemm<float>(handle, data, N, CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
    gemm<int>(handle, data, N, CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I);
    gemm<double>(handle, data, N / 2, CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    return cudaDeviceSynchronize() != cudaSuccess;
}
