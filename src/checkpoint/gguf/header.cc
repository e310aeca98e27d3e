#include "checkpoint/gguf/header.h"

#include <algorithm>

#include "base/log.h"
#include "base/numbers.h"
#include "checkpoint/gguf/bytes.h"

namespace tandem::gguf {
namespace {

constexpr std::uint64_t kMostEntries = 1 << 16;  // keys, and tensors
constexpr std::uint64_t kMostNameBytes = 1 << 10;
constexpr std::uint32_t kMostDimensions = 4;
constexpr std::uint64_t kLongestDimension = 1 << 29;  // Qwen4's n-grams take 320 million rows
constexpr std::uint64_t kFarthestOffset = std::uint64_t{1} << 50;
constexpr std::int64_t kUsualAlignment = 32;

class HeaderParser {
 public:
  HeaderParser(std::string_view start, const std::string& origin)
      : start_(start), origin_(origin) {}

  Header parse() {
    read_signature();
    const std::uint64_t tensors = read_count("tensors");
    const std::uint64_t keys = read_count("keys");
    Header header{Metadata(origin_)};
    for (std::uint64_t i = 0; i < keys; ++i) {
      const std::string_view key = read_name();
      header.metadata.add(key, read_value(key));
    }
    for (std::uint64_t i = 0; i < tensors; ++i) header.tensors.push_back(read_tensor());
    header.bytes = at_;
    place_tensors(header);
    return header;
  }

 private:
  [[noreturn]] void fail_damaged(const std::string& flaw) const {
    fail("{} is damaged: {}. Download it again", origin_, printable(flaw));
  }

  std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
    if (count > (kMostHeaderBytes - at_) / size) {
      fail_damaged(fmt::format("its header would be larger than {} MiB", kMostHeaderBytes >> 20));
    }
    if (count * size > start_.size() - at_) {
      throw HeaderCutShort(
          fmt::format("{} is cut short within its header. Download it again", origin_));
    }
    at_ += count * size;
    return start_.substr(at_ - count * size, count * size);
  }

  template <typename T>
  T read() {
    return read_as<T>(take(sizeof(T)).data());
  }

  void read_signature() {
    if (start_.starts_with("version https://git-lfs")) {
      fail("{} is only a pointer to the weights. Run git lfs pull", origin_);
    }
    if (!kMagic.starts_with(start_.substr(0, kMagic.size()))) {
      fail("{} is no GGUF file. Download it again", origin_);
    }
    take(kMagic.size());
    const auto version = read<std::uint32_t>();
    if (version != 0 && version % (1 << 24) == 0) {
      fail("{} is big-endian. Convert it with gguf-convert-endian", origin_);
    }
    if (version != 2 && version != 3) {
      fail("{} is in version {} of GGUF, and Tandem reads 2 and 3. Use another file", origin_,
           version);
    }
  }

  std::uint64_t read_count(std::string_view what) {
    const auto count = read<std::uint64_t>();
    if (count > kMostEntries) {
      fail_damaged(fmt::format("it claims {} {}, and the limit is {}", count, what, kMostEntries));
    }
    return count;
  }

  std::string_view read_name() {
    const auto size = read<std::uint64_t>();
    if (size > kMostNameBytes)
      fail_damaged(fmt::format("a name is longer than {} bytes", kMostNameBytes));
    return take(size);
  }

  Metadata::Value read_value(std::string_view key) {
    Metadata::Value value{read<ValueType>()};
    if (value.type == ValueType::kArray) {
      value.type = read<ValueType>();
      value.items = read<std::uint64_t>();
    }
    if (value.type == ValueType::kArray || value.type > ValueType::kF64) {
      fail_damaged(fmt::format("the key {} has no known type", key));
    }
    const std::size_t first = at_;
    if (value.type == ValueType::kString) {
      for (std::uint64_t i = 0; i < value.items.value_or(1); ++i) take(read<std::uint64_t>());
    } else {
      take(value.items.value_or(1), value_bytes(value.type));
    }
    value.bytes = start_.substr(first, at_ - first);
    return value;
  }

  Tensor read_tensor() {
    Tensor tensor{.name = read_name()};
    const auto refuse = [&](std::string_view flaw) {
      fail_damaged(fmt::format("tensor {} {}", tensor.name, flaw));
    };
    const auto dimensions = read<std::uint32_t>();
    if (dimensions > kMostDimensions) refuse("has more than 4 dimensions");
    for (std::uint32_t i = 0; i < dimensions; ++i) {
      const auto size = read<std::uint64_t>();
      if (size == 0 || size > kLongestDimension) refuse("has a dimension of 0, or above 2^29");
      if (i > 0 && size * tensor.rows > kLongestDimension) refuse("has more than 2^29 rows");
      if (i > 0) tensor.rows *= static_cast<int>(size);
      tensor.shape.insert(tensor.shape.begin(), static_cast<std::int64_t>(size));
    }
    if (dimensions == 0) tensor.shape = {1};
    const auto type = read<std::uint32_t>();
    tensor.type = find_tensor_type(type);
    if (tensor.type == nullptr) {
      fail(
          "{}: tensor {} has the type {}, which Tandem does not read. Use a file in another "
          "quantization, such as Q4_K_M",
          origin_, printable(tensor.name), name_unread_type(type));
    }
    if (tensor.columns() % tensor.type->block_values != 0) {
      refuse(fmt::format("has rows that are no whole blocks of {}", tensor.type->name));
    }
    tensor.offset = read<std::uint64_t>();
    if (tensor.offset > kFarthestOffset) refuse("lies outside the file");
    return tensor;
  }

  void place_tensors(Header& header) const {
    constexpr std::string_view kKey = "general.alignment";
    const std::int64_t alignment = header.metadata.integer(kKey).value_or(kUsualAlignment);
    if (alignment <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(alignment))) {
      header.metadata.refuse(kKey, "it must be a power of two");
    }
    const std::uint64_t data = round_up<std::uint64_t>(header.bytes, alignment);
    std::ranges::sort(header.tensors, {}, &Tensor::offset);
    for (std::uint64_t end = data; Tensor & tensor : header.tensors) {
      tensor.offset += data;
      if (tensor.offset < end || tensor.offset % alignment != 0) {
        fail_damaged(fmt::format("tensor {} overlaps another, or is not aligned", tensor.name));
      }
      end = tensor.offset + tensor.bytes();
    }
  }

  std::string_view start_;
  const std::string& origin_;
  std::size_t at_ = 0;
};

}  // namespace

Header parse_header(std::string_view start, const std::string& origin) {
  return HeaderParser(start, origin).parse();
}

}  // namespace tandem::gguf
