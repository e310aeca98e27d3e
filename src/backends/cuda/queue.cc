#include "backends/cuda/queue.h"

#include <bit>

#include "base/check.h"
#include "base/error.h"
#include "base/units.h"

namespace tandem::cuda {

bool Queue::is_possible(const LaunchShape& shape) const {
  constexpr int kMostBlocks = 65535;  // in a grid's second and third dimension
  TANDEM_ASSERT(!submitted_);
  if (shape.shared_bytes > gpu().block_shared_bytes) {
    fail("this model's heads need {} of shared memory, but the GPU has {}. Give --device cpu",
         format_bytes(shape.shared_bytes), format_bytes(gpu().block_shared_bytes));
  }
  if (shape.grid.y > kMostBlocks || shape.grid.z > kMostBlocks) {
    fail("a step is too large for the GPU. Lower --max-batch-prefill-tokens, or give --device cpu");
  }
  return shape.grid.x > 0 && shape.grid.y > 0 && shape.grid.z > 0;
}

void Queue::send() {
  if (launches_.empty()) return;
  staging_.upload();
  ++(graphs_.run(launches_) ? counters_.graph_replays : counters_.plain_batches);
  launches_.clear();
}

void Queue::submit() {
  send();
  submitted_ = true;
}

std::span<std::byte> Queue::results(std::size_t bytes) {
  if (bytes > results_.size()) results_ = {driver_, std::bit_ceil(bytes), Memory::kPinned};
  return {results_.data(), bytes};
}

void Queue::fetch(const void* device, std::span<std::byte> into_results) {
  TANDEM_ASSERT(submitted_);
  driver_.download(static_cast<const std::byte*>(device), into_results);
  counters_.fetched_bytes += into_results.size();
}

void Queue::wait() {
  submit();
  driver_.wait();
  staging_.clear();
  recorded_ = 0;
  submitted_ = false;
}

void Queue::limit_backlog() {
  constexpr std::size_t kMostBytes = 64 << 20;
  constexpr std::size_t kMostLaunches = 1 << 13;
  if (staging_.bytes() > kMostBytes || launches_.size() > kMostLaunches) wait();
}

}  // namespace tandem::cuda
