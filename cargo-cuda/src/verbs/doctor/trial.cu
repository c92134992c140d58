// A toolkit that does not fit its host compiler shows it in the headers of the C and C++ libraries.
#include <cmath>
#include <cstdio>
#include <functional>
#include <string>

__global__ void answer(int* out) { *out = 42; }

int main() {
    int *on_gpu = nullptr, found = 0;
    cudaError_t status = cudaMalloc(&on_gpu, sizeof found);
    if (status == cudaSuccess) {
        answer<<<1, 1>>>(on_gpu);
        status = cudaGetLastError();
    }
    if (status == cudaSuccess) status = cudaMemcpy(&found, on_gpu, sizeof found, cudaMemcpyDeviceToHost);
    if (found == 42) return 0;
    const std::string cause = status == cudaSuccess ? "it gave a wrong result" : cudaGetErrorString(status);
    std::fprintf(stderr, "%s (error %d)\n", cause.c_str(), static_cast<int>(status));
    return 1;
}
