__global__ void scale(float* x, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = __sinf(x[i]) * by;
}

extern "C" __global__ void total(const int* in, int* out) {
    __shared__ int tile[128];
    tile[threadIdx.x] = in[blockIdx.x * 128 + threadIdx.x];
    __syncthreads();
    atomicAdd(out, tile[127 - threadIdx.x]);
}
