#include "backends/cuda/staging.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/numbers.h"

namespace tandem::cuda {

Staging::Room Staging::take(std::size_t bytes) {
  constexpr std::size_t kLeastBlockBytes = 1 << 20;
  constexpr std::size_t kAlignment = 16;
  const std::size_t padded = round_up(bytes, kAlignment);
  auto block = std::ranges::find_if(
      blocks_, [&](const Block& each) { return each.used + padded <= each.host.size(); });
  if (block == blocks_.end()) {
    const std::size_t size = std::max(kLeastBlockBytes, std::bit_ceil(padded));
    block =
        blocks_.insert(block, {{driver_, size, Memory::kPinned}, {driver_, size, Memory::kDevice}});
  }
  const Room room{{block->host.data() + block->used, bytes}, block->device.data() + block->used};
  block->used += padded;
  bytes_ += padded;
  return room;
}

const std::byte* Staging::share(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  auto known = std::ranges::find_if(recent_, [&](const Room& room) {
    return room.host.size() == bytes.size() &&
           std::memcmp(room.host.data(), bytes.data(), bytes.size()) == 0;
  });
  if (known == recent_.end()) {
    *--known = take(bytes.size());
    std::memcpy(known->host.data(), bytes.data(), bytes.size());
  }
  std::rotate(recent_.begin(), known, known + 1);
  return recent_.front().device;
}

void Staging::upload() {
  for (Block& block : blocks_) {
    const std::size_t sent = std::exchange(block.sent, block.used);
    if (block.used > sent)
      driver_.upload({block.host.data() + sent, block.used - sent}, block.device.data() + sent);
  }
}

void Staging::clear() {
  for (Block& block : blocks_) block.used = block.sent = 0;
  bytes_ = 0;
  recent_ = {};
}

}  // namespace tandem::cuda
