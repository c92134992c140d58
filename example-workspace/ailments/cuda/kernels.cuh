// Kernels whose performance is known in advance. Each comment gives the verdict to expect.
#pragma once

// Healthy, at the memory roof. A warp touches 16 sectors a request, and uses every byte.
__global__ void copy_float4(const float4* in, float4* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i];
}

// Uncoalesced. Neighbouring threads read 128 bytes apart, so each uses 4 bytes of its sector.
__global__ void strided_read(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int column = i / (n / 32);
    int row = i % (n / 32);
    if (i < n) out[i] = in[row * 32 + column];
}

static __device__ float multiply_add(float seed, int rounds) {
    float x[8];
    for (int k = 0; k < 8; ++k) x[k] = seed + k;
#pragma unroll 32
    for (int round = 0; round < rounds; ++round)
        for (int k = 0; k < 8; ++k) x[k] = fmaf(x[k], 0.999f, seed);
    float sum = 0;
    for (int k = 0; k < 8; ++k) sum += x[k];
    return sum;
}

// Healthy, at the compute roof.
__global__ void fma_chain(const float* in, float* out, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = multiply_add(in[i], rounds);
}

// Healthy, though launched with so much shared memory that few warps fit: eight independent
// chains keep the pipes full.
__global__ void fma_few_warps(const float* in, float* out, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = multiply_add(in[i], rounds);
}

// With rows of 32 words, a warp reads one bank 32 times over. With rows of 33 it is healthy.
template <int Width>
__global__ void row_sums(const float* in, float* out, int rounds) {
    __shared__ volatile float tile[32][Width];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int lane = threadIdx.x % 32;
    for (int row = threadIdx.x / 32; row < 32; row += blockDim.x / 32) tile[row][lane] = in[i];
    __syncthreads();
    float sum = 0;
    for (int round = 0; round < rounds; ++round)
        for (int column = 0; column < 32; ++column)
            sum += tile[lane][column];
    out[i] = sum;
}

// Spills. 96 values are live at once, and blocks of 1,024 threads leave 64 registers for them.
__global__ void __launch_bounds__(1024) spilling(const float* in, float* out, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x[96];
#pragma unroll
    for (int k = 0; k < 96; ++k) x[k] = in[i] + k;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round)
#pragma unroll
        for (int k = 0; k < 96; ++k) x[k] = fmaf(x[k], 0.5f, x[(k + 1) % 96] * 0.25f);
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 96; ++k) sum += x[k];
    out[i] = sum;
}

// Low occupancy. Launched as single warps with so much shared memory that nothing hides the loads.
__global__ void copy_few_warps(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i];
}

// A small grid. Four blocks do all the work while the other SMs idle.
__global__ void tiny_grid(const float* in, float* out, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        out[i] = in[i] * 2;
}

// Launch-bound. One warp is done sooner than the next launch can be issued.
__global__ void one_warp(const float* in, float* out) {
    out[threadIdx.x] = in[threadIdx.x] + 1;
}
