#include "backends/cuda/memory.h"

#include "base/error.h"
#include "base/units.h"

namespace tandem::cuda {

Buffer::Buffer(Driver& driver, std::size_t bytes, Memory memory)
    : data_(bytes > 0 ? driver.allocate(bytes, memory) : nullptr, {&driver, memory}), size_(bytes) {
  if (bytes == 0 || data_ != nullptr) return;
  if (memory == Memory::kPinned) {
    fail("cannot lock {} of the host's memory for the GPU. Free some, or give --device cpu",
         format_bytes(bytes));
  }
  fail(
      "the GPU is out of memory: {} more is needed, and {} is free. Stop other programs that use "
      "it, or leave them room with a lower --gpu-memory-gib",
      format_bytes(bytes), format_bytes(driver.free_bytes()));
}

std::byte* DeviceArena::allocate_bytes(std::size_t bytes, std::byte fill) {
  if (bytes == 0) return nullptr;
  std::byte* data = buffers_.emplace_back(driver_, bytes, Memory::kDevice).data();
  driver_.fill({data, bytes}, fill);
  return data;
}

const std::byte* DeviceArena::upload_bytes(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  std::byte* data = buffers_.emplace_back(driver_, bytes.size(), Memory::kDevice).data();
  driver_.upload(bytes, data);
  driver_.wait();
  return data;
}

}  // namespace tandem::cuda
