// Rarer faults, one per argument, for the GPU suite. The `odd-*` recordings come from it.

#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>

namespace demo {
template <typename T> __device__ __noinline__ void store(T* p, int i) { p[i] = T(1); }
template <typename T, int Skip> __global__ void fill(T* p) { store(p, threadIdx.x + Skip); }
}  // namespace demo

__global__ void set(int* p, int i) { p[i + blockIdx.x * blockDim.x + threadIdx.x] = 1; }
__global__ void add(int* p) { atomicAdd(p + 300, 1); }
__global__ void check(int n) { assert(threadIdx.x < n); }
__global__ void trap() { __trap(); }
__global__ void heap(int** keep) { *keep = static_cast<int*>(malloc(16)); }
__global__ void free_twice(int** keep) { free(*keep); free(keep[threadIdx.x]); }
__global__ void spin(volatile int* p) { while (*p == 0) {} }
__device__ __noinline__ int deep(int n) { volatile int pad[64]; pad[n % 64] = n; return n ? deep(n - 1) + pad[3] : 0; }
__global__ void recurse(int* p, int n) { *p = deep(n); }
__global__ void clash(int* p) {
    __shared__ volatile int cell;
    cell = threadIdx.x;
    p[threadIdx.x] = cell;
    cell = 0;
}

int main(int, char** argv) {
    int *p, *q, host[512];
    cudaMalloc(&p, 1024);
    for (char** arg = argv + 1; *arg; ++arg) {
        std::string what = *arg;
        if (what == "fine") set<<<1, 32>>>(p, 0);
        if (what == "template") demo::fill<float, 254><<<1, 4>>>(reinterpret_cast<float*>(p));
        if (what == "before") set<<<1, 2>>>(p, -2);
        if (what == "null") set<<<1, 2>>>(nullptr, 0);
        if (what == "host-pointer") set<<<1, 2>>>(host, 0);
        if (what == "atomic") add<<<1, 2>>>(p);
        if (what == "assert") check<<<1, 4>>>(2);
        if (what == "trap") trap<<<1, 2>>>();
        if (what == "heap" || what == "free-twice") heap<<<1, 1>>>(reinterpret_cast<int**>(p));
        if (what == "free-twice") free_twice<<<1, 1>>>(reinterpret_cast<int**>(p));
        if (what == "stack") recurse<<<1, 2>>>(p, 1000);
        if (what == "clash") clash<<<1, 64>>>(p);
        if (what == "api") { cudaMalloc(&q, 1ull << 50); cudaGetLastError(); }
        if (what == "launch") { set<<<1, 4096>>>(p, 0); cudaGetLastError(); }
        if (what == "copy") cudaMemcpy(host, p, 1024, cudaMemcpyDeviceToHost);
        if (what == "flood") set<<<8, 256>>>(p, 0);
        if (what == "spin") { cudaMemset(p, 0, 4); spin<<<1, 32>>>(p); }
        if (what == "sleep") { puts("asleep"); fflush(stdout); sleep(100); }
        if (what == "crash") raise(SIGSEGV);
        if (cudaError_t error = cudaDeviceSynchronize()) fprintf(stderr, "%s\n", cudaGetErrorName(error));
    }
    cudaFree(p);
}
