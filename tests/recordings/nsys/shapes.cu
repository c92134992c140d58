// A program with the awkward shapes that a profiler must cope with: names full of markup,
// every kind of NVTX range, one kernel at several sizes, a graph, and a second thread.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <thread>

namespace ops {
template <typename T, int Step>
__global__ void scale(T* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= Step;  // </script><img src=x onerror=alert("source")> & "quoted", too
}
}  // namespace ops

static __global__ void add_one(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
extern "C" __global__ void in_graph(float* x) { x[threadIdx.x] += 2; }
__global__ void crash(float* x) { x[threadIdx.x] = 1; }

int main(int argc, char** argv) {
    const char* mode = argc > 1 ? argv[1] : "";
    const int n = 1 << 24;
    float* x;
    if (cudaMalloc(&x, n * sizeof(float)) != cudaSuccess) return 1;
    cudaMemset(x, 0, n * sizeof(float));

    ops::scale<float, 2><<<1, 256>>>(x, 256);
    nvtxRangePushA("</script><img src=x onerror=alert(\"range\")>");
    for (int i = 0; i < 4; ++i) ops::scale<float, 2><<<n / 256, 256>>>(x, n);
    nvtxRangePop();

    nvtxRangePushA("a/b,c@d [é]");
    for (int i = 0; i < 4; ++i) ops::scale<float, 3><<<n / 256, 256>>>(x, n);
    nvtxRangePop();

    nvtxRangeId_t range = nvtxRangeStartA("across threads");
    std::thread([&] { for (int i = 0; i < 4; ++i) add_one<<<n / 256, 256>>>(x); }).join();
    nvtxRangeEnd(range);

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 3; ++i) in_graph<<<1, 32, 0, stream>>>(x);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&runnable, graph);

    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t step = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    step.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    step.message.registered = nvtxDomainRegisterStringA(domain, "step");
    nvtxDomainRangePushEx(domain, &step);
    for (int i = 0; i < 2; ++i) cudaGraphLaunch(runnable, stream);
    nvtxDomainRangePop(domain);
    cudaMemcpy(x, x + n / 2, n / 2 * sizeof(float), cudaMemcpyDeviceToDevice);

    if (!strcmp(mode, "crash")) crash<<<1, 32>>>(nullptr);
    if (cudaDeviceSynchronize() != cudaSuccess) return 7;
    while (!strcmp(mode, "forever")) {
        add_one<<<n / 256, 256>>>(x);
        cudaDeviceSynchronize();
        usleep(10000);
    }
}
