// Kernels that share things, and a program that checks their results. It is there to be split into groups.
#include <cassert>
#include <cmath>
#include <cstdio>

__device__ int counter = 5;
__device__ int* to_counter = &counter;
__device__ const char* greeting = "hello";
__device__ int only_for_the_host = 77;
__constant__ int offsets[4] = {1, 2, 3, 4};
__constant__ int scale = 3;
__managed__ int managed = 11;
static __device__ int in_file = 20;
template <class T> __device__ T of_type = 30;
namespace { __device__ int hidden = 40; }

static __device__ __forceinline__ int prime(int at) {
    static const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
    return primes[at];
}
__device__ __noinline__ int apart(int a, int b) { return a * b + 1; }

#define KERNEL(name) extern "C" __global__ void name(int* p)

// Each variable is written in one kernel and read in another.
KERNEL(write_counter) { atomicAdd(&counter, 1); }
KERNEL(read_counter) { p[threadIdx.x] = counter + *to_counter; }
KERNEL(write_private) { in_file = 21, of_type<int> = 31, hidden = 41, managed = 12; }
KERNEL(read_in_file) { p[threadIdx.x] = in_file; }
KERNEL(read_of_type) { p[threadIdx.x] = of_type<int>; }
KERNEL(read_hidden) { p[threadIdx.x] = hidden + managed; }
KERNEL(read_offsets) { p[threadIdx.x] = offsets[threadIdx.x % 4]; }
KERNEL(read_scale) { p[threadIdx.x] *= scale; }
KERNEL(read_primes) { p[threadIdx.x] = prime(threadIdx.x % 8) + greeting[1]; }

// Each group numbers its strings from the start, and fits a function to its own calls.
KERNEL(text_a) { p[threadIdx.x] = "abcd"[p[threadIdx.x] % 4]; }
KERNEL(text_b) { p[threadIdx.x] = "wxyz"[p[threadIdx.x] % 4]; }
KERNEL(text_c) { p[threadIdx.x] = "0123"[p[threadIdx.x] % 4]; }
KERNEL(call_a) { p[threadIdx.x] = apart(p[threadIdx.x], 2); }
KERNEL(call_b) { p[threadIdx.x] = apart(p[threadIdx.x], 3); }
KERNEL(call_c) { p[threadIdx.x] = apart(p[threadIdx.x], 4); }
KERNEL(library_calls) {
    assert(p[threadIdx.x] < 32);
    if (p[threadIdx.x] < 0) printf("%d\n", p[0]);
    p[threadIdx.x] = 1000 * sin(1e10 + p[threadIdx.x]);
}

extern __shared__ int dynamic[];
KERNEL(dynamic_shared) {
    dynamic[threadIdx.x] = p[threadIdx.x];
    __syncthreads();
    p[threadIdx.x] = dynamic[31 - threadIdx.x];
}
KERNEL(both_shared) {
    __shared__ int fixed[33];
    fixed[threadIdx.x] = 100, dynamic[threadIdx.x] = p[threadIdx.x];
    __syncthreads();
    p[threadIdx.x] = dynamic[31 - threadIdx.x] + fixed[31 - threadIdx.x];
}

template <int N> __global__ void __launch_bounds__(32) rotate(int* p) {
    __shared__ int tile[32 * N];
    tile[threadIdx.x * N] = p[threadIdx.x];
    __syncthreads();
    p[threadIdx.x] = tile[(threadIdx.x + N) % 32 * N];
}
template <> __global__ void rotate<9>(int* p) { p[threadIdx.x] = -9; }
namespace inner {
__global__ void overloaded(int* p) { p[threadIdx.x] = 1; }
__global__ void overloaded(unsigned* p) { p[threadIdx.x] = 2; }
}  // namespace inner

// The same source as fatbins or cubins, ended by a null pointer.
extern "C" const void* const modules[];

static int failures;
static cudaLibrary_t loaded;

static void check(bool holds, const char* what) {
    if (!holds) failures++, printf("wrong: %s (%s)\n", what, cudaGetErrorString(cudaGetLastError()));
}

// Runs a kernel on the numbers 0 to 31, of the loaded module if there is one.
template <class T, class F> static void run(void (*linked)(T*), F expected) {
    const char* name = "a kernel";
    const void* kernel = (const void*)linked;
    check(cudaFuncGetName(&name, kernel) == cudaSuccess, name);
    if (loaded) check(cudaLibraryGetKernel((cudaKernel_t*)&kernel, loaded, name) == cudaSuccess, name);
    int values[32], *p;
    for (int i = 0; i < 32; i++) values[i] = i;
    cudaMalloc(&p, sizeof values);
    cudaMemcpy(p, values, sizeof values, cudaMemcpyHostToDevice);
    void* arguments[] = {&p};
    bool holds = cudaLaunchKernel(kernel, 1, 32, arguments, sizeof values, 0) == cudaSuccess;
    holds &= cudaMemcpy(values, p, sizeof values, cudaMemcpyDeviceToHost) == cudaSuccess;
    for (int i = 0; i < 32; i++) holds &= values[i] == expected(i);
    check(holds, name);
    cudaFree(p);
}
#define RUN(kernel, value) run(kernel, [](int i) { return (int)(value); })

template <class T> static T* address(T& linked, const char* name) {
    void* found = nullptr;
    size_t size;
    check((loaded ? cudaLibraryGetGlobal(&found, &size, loaded, name) : cudaGetSymbolAddress(&found, linked)) == 0, name);
    return (T*)found;
}

static void run_all() {
    int value = 7;
    cudaMemcpy(address(scale, "scale"), &value, sizeof value, cudaMemcpyHostToDevice);
    RUN(read_scale, 7 * i);
    RUN(write_counter, i);
    RUN(read_counter, 2 * 37);
    cudaMemcpy(&value, address(counter, "counter"), sizeof value, cudaMemcpyDeviceToHost);
    check(value == 37, "counter");
    cudaMemcpy(&value, address(only_for_the_host, "only_for_the_host"), sizeof value, cudaMemcpyDeviceToHost);
    check(value == 77, "only_for_the_host");
    RUN(read_hidden, 51);
    RUN(write_private, i);
    check(managed == 12, "managed");
    RUN(read_in_file, 21), RUN(read_of_type, 31), RUN(read_hidden, 53), RUN(read_offsets, i % 4 + 1);
    RUN(read_primes, "\2\3\5\7\13\15\21\23"[i % 8] + 'e');
    RUN(text_a, 'a' + i % 4), RUN(text_b, 'w' + i % 4), RUN(text_c, '0' + i % 4);
    RUN(call_a, 2 * i + 1), RUN(call_b, 3 * i + 1), RUN(call_c, 4 * i + 1);
    RUN(library_calls, 1000 * sin(1e10 + i));
    RUN(dynamic_shared, 31 - i), RUN(both_shared, 131 - i);
    RUN(rotate<1>, (i + 1) % 32), RUN(rotate<2>, (i + 2) % 32), RUN(rotate<3>, (i + 3) % 32);
    RUN(rotate<4>, (i + 4) % 32), RUN(rotate<5>, (i + 5) % 32), RUN(rotate<9>, -9);
    RUN((void (*)(int*))inner::overloaded, 1), RUN((void (*)(unsigned*))inner::overloaded, 2);
}

int main() {
    run_all();
    for (const void* const* module = modules; *module; module++) {
        check(cudaLibraryLoadData(&loaded, *module, nullptr, nullptr, 0, nullptr, nullptr, 0) == cudaSuccess, "loading");
        run_all();
    }
    printf("%d wrong\n", failures);
    return failures != 0;
}
