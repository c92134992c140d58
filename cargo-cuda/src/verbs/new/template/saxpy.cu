// Rust gets these parameters as `kernels::saxpy::Args`. Change one, and its launch no longer compiles.
__global__ void saxpy(float a, const float* x, float* y, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        y[i] = a * x[i] + y[i];
    }
}
