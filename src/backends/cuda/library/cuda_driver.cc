// The Driver on CUDA's runtime, which is linked into this library.

#include <cuda_runtime_api.h>

#include <limits>
#include <set>
#include <stdexcept>

#include "backends/cuda/driver.h"
#include "backends/cuda/kernels/catalog.h"

namespace tandem::cuda {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// A driver runs every toolkit of its own major version, and older ones.
void require_recent_driver() {
  int version = 0;
  cudaDriverGetVersion(&version);
  if (version == 0) throw std::runtime_error("there is no NVIDIA driver. Install one");
  if (version / 1000 >= CUDART_VERSION / 1000) return;
  throw std::runtime_error("the NVIDIA driver is too old: it runs CUDA " + version_text(version) +
                           ", and this Tandem was built with " + version_text(CUDART_VERSION) +
                           ". Update the driver, or build with an older toolkit");
}

void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("the GPU failed: ") + cudaGetErrorString(status) + " (" +
                           cudaGetErrorName(status) + "). See nvidia-smi and the kernel's log");
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int device) : device_(device) {
    require_recent_driver();
    enter();
    cudaDeviceProp card{};
    require(cudaGetDeviceProperties(&card, device));
    info_ = {card.name, 10 * card.major + card.minor, card.multiProcessorCount,
             static_cast<int>(card.sharedMemPerBlockOptin),
             static_cast<int>(card.sharedMemPerMultiprocessor)};
    has_pool_ = card.memoryPoolsSupported != 0;
    require(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    require(cudaStreamCreateWithFlags(&capturing_, cudaStreamNonBlocking));
  }

  CudaDriver(const CudaDriver&) = delete;
  CudaDriver& operator=(const CudaDriver&) = delete;

  ~CudaDriver() override {
    cudaStreamSynchronize(stream_);
    cudaStreamDestroy(capturing_);
    cudaStreamDestroy(stream_);
  }

  const GpuInfo& info() const override { return info_; }

  std::size_t free_bytes() override {
    wait();  // for releases to take effect
    std::size_t free = 0;
    std::size_t total = 0;
    require(cudaMemGetInfo(&free, &total));
    return free;
  }

  std::byte* allocate(std::size_t bytes, Memory memory) override {
    enter();
    void* address = nullptr;
    // cudaMalloc rounds up to 2 MiB, which would waste a fifth of a model with small experts.
    const cudaError_t status = memory == Memory::kPinned ? cudaMallocHost(&address, bytes)
                               : has_pool_               ? cudaMallocAsync(&address, bytes, stream_)
                                                         : cudaMalloc(&address, bytes);
    if (status == cudaErrorMemoryAllocation) return nullptr;
    require(status);
    return static_cast<std::byte*>(address);
  }

  void release(std::byte* address, Memory memory) noexcept override {
    cudaSetDevice(device_);
    if (memory == Memory::kPinned) {
      cudaFreeHost(address);
    } else {
      has_pool_ ? cudaFreeAsync(address, stream_) : cudaFree(address);
    }
  }

  void fill(std::span<std::byte> device, std::byte value) override {
    enter();
    require(cudaMemsetAsync(device.data(), std::to_integer<int>(value), device.size(), stream_));
  }

  void upload(std::span<const std::byte> host, std::byte* device) override {
    enter();
    require(cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyHostToDevice, stream_));
  }

  void download(const std::byte* device, std::span<std::byte> host) override {
    enter();
    require(cudaMemcpyAsync(host.data(), device, host.size(), cudaMemcpyDeviceToHost, stream_));
  }

  void launch(std::span<const Launch> launches) override {
    enter();
    launch_on(stream_, launches);
  }

  Graph capture(std::span<const Launch> launches) override {
    enter();
    require(cudaStreamBeginCapture(capturing_, cudaStreamCaptureModeThreadLocal));
    launch_on(capturing_, launches);
    cudaGraph_t recorded = nullptr;
    require(cudaStreamEndCapture(capturing_, &recorded));
    cudaGraphExec_t graph = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&graph, recorded, 0);
    cudaGraphDestroy(recorded);
    require(status);
    const Graph id{next_graph_++};
    graphs_[id] = graph;
    return id;
  }

  void replay(Graph graph) override {
    enter();
    require(cudaGraphLaunch(graphs_.at(graph), stream_));
  }

  void discard(Graph graph) noexcept override {
    cudaSetDevice(device_);
    cudaGraphExecDestroy(graphs_.extract(graph).mapped());
  }

  void wait() override {
    enter();
    require(cudaStreamSynchronize(stream_));
  }

 private:
  // The current device belongs to the calling thread.
  void enter() const { require(cudaSetDevice(device_)); }

  // CUDA loads a kernel when it is first named.
  const void* prepare(const Launch& launch) {
    const void* kernel = kernels_.at({launch.kind, launch.shape.variant});
    if (!prepared_.insert(kernel).second) return kernel;
    require(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 info_.block_shared_bytes));
    // Kernels that divide a processor's memory otherwise could not run on it together.
    require(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                 cudaSharedmemCarveoutMaxShared));
    // Code for an older GPU does not wait for the kernel before it, even on a newer one.
    cudaFuncAttributes built{};
    require(cudaFuncGetAttributes(&built, kernel));
    overlaps_ = built.ptxVersion >= 90;
    return kernel;
  }

  void launch_on(cudaStream_t stream, std::span<const Launch> launches) {
    cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    for (const Launch& launch : launches) {
      const void* kernel = prepare(launch);
      const auto& [grid, threads, shared_bytes, variant] = launch.shape;
      const cudaLaunchConfig_t config{dim3(grid.x, grid.y, grid.z),
                                      dim3(threads),
                                      static_cast<std::size_t>(shared_bytes),
                                      stream,
                                      &overlap,
                                      overlaps_ && &launch != launches.data() ? 1U : 0U};
      void* job = const_cast<std::byte*>(launch.job.data());
      require(cudaLaunchKernelExC(&config, kernel, &job));
    }
  }

  int device_;
  GpuInfo info_;
  bool has_pool_ = false;
  bool overlaps_ = false;
  cudaStream_t stream_ = nullptr;
  cudaStream_t capturing_ = nullptr;  // nothing ever runs on it
  Catalog kernels_ = all_kernels();
  std::set<const void*> prepared_;
  std::map<Graph, cudaGraphExec_t> graphs_;
  int next_graph_ = 0;
};

}  // namespace
}  // namespace tandem::cuda

int tandem_count_cuda_devices() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

tandem::cuda::Driver* tandem_open_cuda_driver(int device) {
  return new tandem::cuda::CudaDriver(device);
}
