#pragma once

#include <cstring>

#include "backends/cuda/graph_cache.h"
#include "backends/cuda/staging.h"
#include "ops/device_counters.h"

namespace tandem::cuda {

// Records launches, and sends them in batches. A step's first few go ahead, so that the device
// works while the host prepares the rest. Those follow once the host needs a result. Each batch
// reaches the device as one copy and, if it is like an earlier one, as one graph.
class Queue {
 public:
  Queue(Driver& driver, DeviceCounters& counters)
      : driver_(driver), counters_(counters), staging_(driver), graphs_(driver) {}

  const GpuInfo& gpu() const { return driver_.info(); }

  // These give addresses on the device, which are good for the launches up to the next wait.
  template <typename T>
  const T* list(std::span<const T> values) {
    return reinterpret_cast<const T*>(staging_.share(std::as_bytes(values)));
  }
  template <typename T>
  const T* list(const std::vector<T>& values) {
    return list(std::span(values));
  }
  // Fill it before the next launch.
  Staging::Room stage(std::size_t bytes) { return staging_.take(bytes); }

  template <typename Job>
  void launch(Job job, const LaunchShape& shape) {
    static_assert(std::is_trivially_copyable_v<Job> && sizeof(Job) <= sizeof(Launch::job));
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&job);  // or equal steps might not be recognized
#endif
    if (!is_possible(shape)) return;
    std::memcpy(launches_.emplace_back(Launch{Job::kKind, 0, shape}).job.data(), &job, sizeof(job));
    if (++recorded_ == kHeadStart) send();
  }

  // Sets what has been recorded going. Only fetch() may come between this and wait().
  void submit();
  // Room in the host's memory, which lasts until the next call.
  std::span<std::byte> results(std::size_t bytes);
  void fetch(const void* device, std::span<std::byte> into_results);
  // Submits, if that has yet to be done.
  void wait();
  // Bounds the memory that waits to be sent. Call it only between operations.
  void limit_backlog();

 private:
  static constexpr int kHeadStart = 24;  // launches, which are about three layers

  void send();
  // False for an empty grid. Throws if the GPU is too small.
  bool is_possible(const LaunchShape& shape) const;

  Driver& driver_;
  DeviceCounters& counters_;
  Staging staging_;
  GraphCache graphs_;
  std::vector<Launch> launches_;  // that have yet to be sent
  int recorded_ = 0;              // since the last wait
  bool submitted_ = false;
  Buffer results_;
};

}  // namespace tandem::cuda
