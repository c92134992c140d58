// The first external name, from which nvcc makes the module's name, differs between architectures.
#if __CUDA_ARCH__ >= 860
__device__ int only_on_later_gpus() { return 1; }
#endif

namespace {
__device__ int hidden;
__global__ void anonymous(int* out) { *out = ++hidden; }
}  // namespace

void launch_private() { anonymous<<<1, 1>>>(nullptr); }
