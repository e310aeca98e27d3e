// A Driver whose GPU is the processor. These variables, read when it opens, make it misbehave:
//
//   EMULATED_GPU_COUNT         how many there are [1]
//   EMULATED_GPU_MIB           its memory [4096]
//   EMULATED_GPU_ARCHITECTURE  [90]
//   EMULATED_GPU_FAULT_FILE    it faults for good once this file exists
//   EMULATED_GPU_SKIPS         it leaves out the kernels of this KernelKind

#include "backends/cuda/driver.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <vector>

#include "backends/cuda/kernels/catalog.h"
#include "cuda/emulation/grid.h"

namespace tandem::cuda {
namespace {

int setting(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : usual;
}

class EmulatedDriver final : public Driver {
 public:
  EmulatedDriver() {
    if (const char* path = std::getenv("EMULATED_GPU_FAULT_FILE")) fault_file_ = path;
  }

  const GpuInfo& info() const override { return info_; }
  std::size_t free_bytes() override { return free_; }

  // Fresh memory holds NaN, and so does a guard behind it.
  std::byte* allocate(std::size_t bytes, Memory memory) override {
    if (memory == Memory::kDevice && bytes > free_) return nullptr;
    auto* address = static_cast<std::byte*>(operator new(bytes + kGuardBytes, kAlignment));
    std::memset(address, 0xff, bytes + kGuardBytes);
    free_ -= memory == Memory::kDevice ? bytes : 0;
    sizes_[address] = bytes;
    return address;
  }

  void release(std::byte* address, Memory memory) noexcept override {
    const std::size_t bytes = sizes_.extract(address).mapped();
    if (std::count(address + bytes, address + bytes + kGuardBytes, std::byte{0xff}) !=
        kGuardBytes) {
      std::fputs("emulation: a kernel has written beyond an allocation\n", stderr);
      std::abort();
    }
    free_ += memory == Memory::kDevice ? bytes : 0;
    operator delete(address, kAlignment);
  }

  void fill(std::span<std::byte> device, std::byte value) override {
    std::ranges::fill(device, value);
  }

  void upload(std::span<const std::byte> host, std::byte* device) override {
    std::ranges::copy(host, device);
  }

  // It lands only when the host waits.
  void download(const std::byte* device, std::span<std::byte> host) override {
    downloads_.emplace_back(std::vector(device, device + host.size()), host.data());
    std::ranges::fill(host, std::byte{0xff});
  }

  void launch(std::span<const Launch> launches) override {
    for (const Launch& launch : launches) {
      if (static_cast<int>(launch.kind) == skipped_kind_) continue;
      const void* entry = kernels_.at({launch.kind, launch.shape.variant});
      machine_.run(reinterpret_cast<emulation::Kernel>(const_cast<void*>(entry)), launch);
    }
  }

  Graph capture(std::span<const Launch> launches) override {
    const Graph graph{next_graph_++};
    graphs_[graph].assign(launches.begin(), launches.end());
    return graph;
  }

  void replay(Graph graph) override { launch(graphs_.at(graph)); }
  void discard(Graph graph) noexcept override { graphs_.erase(graph); }

  void wait() override {
    if (!fault_file_.empty() && std::filesystem::exists(fault_file_)) {
      throw std::runtime_error("the GPU failed: an emulated fault");
    }
    for (const auto& [bytes, host] : std::exchange(downloads_, {})) std::ranges::copy(bytes, host);
  }

 private:
  static constexpr int kGuardBytes = 256;
  static constexpr std::align_val_t kAlignment{256};

  // Few processors, so that small models take the tiles of large ones. Shared memory is as small
  // as on any GPU that Tandem takes.
  GpuInfo info_{"emulated GPU", setting("EMULATED_GPU_ARCHITECTURE", 90), 4, 99 << 10, 100 << 10};
  std::size_t free_ = std::size_t{1 << 20} * setting("EMULATED_GPU_MIB", 4096);
  int skipped_kind_ = setting("EMULATED_GPU_SKIPS", -1);
  std::filesystem::path fault_file_;
  Catalog kernels_ = all_kernels();
  emulation::Machine machine_;
  std::map<std::byte*, std::size_t> sizes_;
  std::vector<std::pair<std::vector<std::byte>, std::byte*>> downloads_;
  std::map<Graph, std::vector<Launch>> graphs_;
  int next_graph_ = 0;
};

}  // namespace
}  // namespace tandem::cuda

int tandem_count_cuda_devices() { return tandem::cuda::setting("EMULATED_GPU_COUNT", 1); }

tandem::cuda::Driver* tandem_open_cuda_driver(int device) {
  if (device >= tandem_count_cuda_devices())
    throw std::runtime_error("there is no GPU " + std::to_string(device));
  return new tandem::cuda::EmulatedDriver();
}
