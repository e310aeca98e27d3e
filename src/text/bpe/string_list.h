#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::bpe {

// Many short strings in one allocation.
class StringList {
 public:
  void push_back(std::string_view text) {
    bytes_ += text;
    starts_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  }

  std::size_t size() const { return starts_.size() - 1; }
  std::string_view operator[](std::size_t index) const {
    return {bytes_.data() + starts_[index], starts_[index + 1] - starts_[index]};
  }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> starts_{0};
};

}  // namespace tandem::bpe
