// c = a × b, for square matrices in row-major order.
#include "buffer.cuh"
#include "range.cuh"

#ifndef TILE
#define TILE 16
#endif

__global__ void matmul_naive(const float* a, const float* b, float* c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

template <int Size>
__global__ void matmul_tiled(const float* a, const float* b, float* c, int n) {
    __shared__ float a_tile[Size][Size], b_tile[Size][Size];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * Size + y, column = blockIdx.x * Size + x;
    float sum = 0;
    for (int start = 0; start < n; start += Size) {
        a_tile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        b_tile[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < Size; ++k) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

extern "C" cudaError_t kernels_matmul(const float* a, const float* b, float* c, int n, bool tiled) {
    Range range(tiled ? "matmul tiled" : "matmul naive");
    Buffer<float> left, right, product;
    size_t count = size_t(n) * n;
    TRY(left.upload(a, count));
    TRY(right.upload(b, count));
    TRY(product.zeroed(count));
    dim3 block(TILE, TILE), grid((n + TILE - 1) / TILE, (n + TILE - 1) / TILE);
    if (tiled) {
        matmul_tiled<TILE><<<grid, block>>>(left.data, right.data, product.data, n);
    } else {
        matmul_naive<<<grid, block>>>(left.data, right.data, product.data, n);
    }
    return product.download(c);
}
