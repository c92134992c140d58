// Device code of many kinds, whose preprocessed text is the same on every architecture.
// It is there to show any way in which cicc treats architectures differently.
#include <cstdio>

__constant__ float table[16] = {1, 2, 3};
__device__ unsigned counter;

namespace {
template <typename T>
__global__ void maths(const T* in, T* out) {
    T x = in[threadIdx.x], y = in[threadIdx.x + 1];
    T sum = sin(x) + exp(y) + log(x) + pow(x, y) + tanh(x) + erf(y) + sqrt(x) + rsqrt(y) + x / y + fmod(x, y) + atan2(x, y);
    out[threadIdx.x] = sum + fmin(fmin(x, y), sum) + copysign(fmax(fabs(x), fabs(y)), x * y) + rint(x);
}
}  // namespace

struct alignas(32) Wide {
    float lanes[8];
};

static __global__ void __launch_bounds__(256, 2) vectors(const Wide* __restrict__ in, Wide* out, const float2* pairs, int count) {
    Wide wide = in[threadIdx.x];
    for (int i = 0; i < count; ++i) {
        float2 pair = __ldg(pairs + i);
        for (int lane = 0; lane < 8; lane += 2) {
            wide.lanes[lane] = wide.lanes[lane] * pair.x + table[lane];
            wide.lanes[lane + 1] = wide.lanes[lane + 1] * pair.y + table[lane + 1];
        }
    }
    out[threadIdx.x] = wide;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" __global__ void integers(int* data, unsigned long long* wide, double* total) {
    __shared__ int tile[1024];
    int own = data[threadIdx.x], scratch[32];
    for (int i = 0; i < 32; ++i) scratch[i] = data[i] / (own | 1);
    tile[threadIdx.x] = __shfl_xor_sync(~0u, own, 1) + __popc(__ballot_sync(~0u, own > 0)) + __dp4a(own, own, 1);
    __syncthreads();
    atomicAdd(tile, max(max(own, tile[1]), scratch[own & 31]) + __vmaxs2(own, tile[2]) + fibonacci(own));
    atomicCAS(wide, own, min(wide[1], wide[2]) * wide[3] + __umul64hi(wide[4], wide[5]));
    atomicAdd(total, __expf(own) + __fdividef(own, tile[3]));
    __threadfence();
    switch (atomicInc(&counter, 9)) {
        case 0: printf("%d\n", own); break;
        case 1: data[0] = __clz(own); break;
        case 2: data[1] = __brev(own); break;
        case 3: __nanosleep(own); break;
        default: data[2] = tile[own & 1023];
    }
}

// Enough live values for cicc to recompute some, which it decides differently among the Blackwell architectures.
extern "C" __global__ void blend(size_t count, size_t rank, const size_t* shape, const long long* a, const double* b,
                                 const double* c, double* out) {
    auto place = [=](unsigned rest, const size_t* strides) {
        unsigned at = 0;
        for (unsigned d = 0; d < rank; ++d) {
            unsigned axis = rank - 1 - d;
            at += rest % shape[axis] * strides[axis];
            rest /= shape[axis];
        }
        return at;
    };
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x)
        out[i] = a[place(i, shape + rank)] * b[place(i, shape + 2 * rank)] + c[place(i, shape + 3 * rank)];
}

void launch() {
    maths<float><<<1, 1>>>(nullptr, nullptr);
    maths<double><<<1, 1>>>(nullptr, nullptr);
    vectors<<<1, 1>>>(nullptr, nullptr, nullptr, 0);
}
