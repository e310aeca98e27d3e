#pragma once

#include <array>

#include "backends/cuda/memory.h"

namespace tandem::cuda {

// What the host has to tell the kernels of a batch of launches. It is gathered in pinned memory,
// and goes to the device in one copy before the first of them runs. Equal batches get equal
// addresses, which is what lets a graph be replayed with other tokens, positions and pages.
class Staging {
 public:
  struct Room {
    std::span<std::byte> host;
    std::byte* device;
  };

  explicit Staging(Driver& driver) : driver_(driver) {}

  // For the caller to fill.
  Room take(std::size_t bytes);
  // Layers repeat their lists, so one that equals a recent one is not stored again.
  const std::byte* share(std::span<const std::byte> bytes);

  std::size_t bytes() const { return bytes_; }
  // What has been added since the last time.
  void upload();
  // Once the device has read everything.
  void clear();

 private:
  struct Block {
    Buffer host;
    Buffer device;
    std::size_t used = 0;
    std::size_t sent = 0;
  };

  Driver& driver_;
  std::vector<Block> blocks_;  // they are kept, so that only the first steps allocate
  std::size_t bytes_ = 0;
  std::array<Room, 16> recent_{};  // the latest first
};

}  // namespace tandem::cuda
