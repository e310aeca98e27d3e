#pragma once

// Raw values in a message. Both ends are the same program, so their layouts agree.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace tandem {

using Bytes = std::vector<std::byte>;

template <typename T>
concept Raw = std::is_trivially_copyable_v<T>;

class ByteWriter {
 public:
  explicit ByteWriter(Bytes& out) : out_(out) { out.clear(); }

  template <Raw T>
  void put(const T& value) {
    put_all(std::span(&value, 1));
  }
  template <Raw T>
  void put_all(std::span<T> values) {
    const auto bytes = std::as_bytes(values);
    out_.insert(out_.end(), bytes.begin(), bytes.end());
  }
  void put_size(std::size_t size) { put(static_cast<std::uint32_t>(size)); }

 private:
  Bytes& out_;
};

// Throws if the message is too short.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> in) : rest_(in) {}

  template <Raw T>
  T get() {
    T value{};
    get_all(std::span(&value, 1));
    return value;
  }
  template <Raw T>
  void get_all(std::span<T> values) {
    const auto bytes = take(values.size_bytes());
    if (!bytes.empty()) std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
  }
  // Of items that follow, each of at least one byte.
  std::size_t get_size() {
    const std::size_t size = get<std::uint32_t>();
    require(size);
    return size;
  }
  std::span<const std::byte> take(std::size_t bytes) {
    require(bytes);
    const auto taken = rest_.first(bytes);
    rest_ = rest_.subspan(bytes);
    return taken;
  }

 private:
  void require(std::size_t bytes) const {
    if (bytes > rest_.size()) fail("a message between the ranks is cut short");
  }

  std::span<const std::byte> rest_;
};

}  // namespace tandem
