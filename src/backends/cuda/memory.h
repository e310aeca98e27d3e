#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/driver.h"

namespace tandem::cuda {

// Memory that a driver has given. Throws an Error, with a remedy, if there is no room.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Driver& driver, std::size_t bytes, Memory memory);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  struct Release {
    Driver* driver;
    Memory memory;
    void operator()(std::byte* address) const { driver->release(address, memory); }
  };

  std::unique_ptr<std::byte, Release> data_;
  std::size_t size_ = 0;
};

// Hands out device memory that lives as long as the arena.
class DeviceArena {
 public:
  explicit DeviceArena(Driver& driver) : driver_(driver) {}

  template <typename T>
  T* allocate(std::size_t count, std::byte fill = {}) {
    return reinterpret_cast<T*>(allocate_bytes(count * sizeof(T), fill));
  }

  // The values have been read when it returns.
  template <typename T>
  const T* upload(std::span<const T> values) {
    return reinterpret_cast<const T*>(upload_bytes(std::as_bytes(values)));
  }

 private:
  std::byte* allocate_bytes(std::size_t bytes, std::byte fill);
  const std::byte* upload_bytes(std::span<const std::byte> bytes);

  Driver& driver_;
  std::vector<Buffer> buffers_;
};

}  // namespace tandem::cuda
