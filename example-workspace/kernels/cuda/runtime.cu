// The two calls of the CUDA runtime that Rust makes.

extern "C" cudaError_t kernels_find_gpu() {
    int count;
    return cudaGetDeviceCount(&count);
}

extern "C" const char* kernels_error_text(cudaError_t status) { return cudaGetErrorString(status); }
