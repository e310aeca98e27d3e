#pragma once

// All that Tandem asks of CUDA. It lies in a library of its own, with the kernels, so that the
// program runs where there is no driver. Tests load an emulation in its place.

#include <span>
#include <string>

#include "backends/cuda/launch.h"

namespace tandem::cuda {

struct GpuInfo {
  std::string name;
  int architecture = 0;            // 90 for compute capability 9.0
  int processors = 0;              // streaming multiprocessors (SMs)
  int block_shared_bytes = 0;      // the most that a block may have
  int processor_shared_bytes = 0;  // of all blocks on one processor
};

enum class Memory { kDevice, kPinned };
enum class Graph : int {};

// One GPU, and one stream on it. Calls take effect in order, and only wait() waits for them. Any
// may throw a std::runtime_error. One caller at a time.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const GpuInfo& info() const = 0;
  virtual std::size_t free_bytes() = 0;

  // Null if there is no room.
  virtual std::byte* allocate(std::size_t bytes, Memory memory) = 0;
  virtual void release(std::byte* address, Memory memory) noexcept = 0;
  virtual void fill(std::span<std::byte> device, std::byte value) = 0;
  virtual void upload(std::span<const std::byte> host, std::byte* device) = 0;
  virtual void download(const std::byte* device, std::span<std::byte> host) = 0;

  virtual void launch(std::span<const Launch> launches) = 0;
  // Makes a CUDA graph of the launches, without running them.
  virtual Graph capture(std::span<const Launch> launches) = 0;
  virtual void replay(Graph graph) = 0;
  virtual void discard(Graph graph) noexcept = 0;

  virtual void wait() = 0;
};

}  // namespace tandem::cuda

// The library's symbols. The caller owns the driver. A library and a program work together only if
// they were built from the same sources.
extern "C" [[gnu::visibility("default")]] int tandem_count_cuda_devices();
extern "C" [[gnu::visibility("default")]] tandem::cuda::Driver* tandem_open_cuda_driver(int device);
