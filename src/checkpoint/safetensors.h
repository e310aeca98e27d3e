#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "checkpoint/tensor_source.h"

namespace tandem {

// A tensor of any type, as the file has it.
struct RawTensor {
  std::string_view type;  // such as "I32"
  std::span<const std::byte> bytes;
  const MappedFile* file = nullptr;
};

// Nothing unless safetensors calls a type of floats so.
std::optional<StoredType> float_type(std::string_view name);

// One safetensors file, or an index and its shards. A shard is opened only once it is needed.
class Safetensors final : public TensorSource {
 public:
  // A model's weights. FP8 tensors are read only if the shape of their blocks is given.
  explicit Safetensors(const std::filesystem::path& folder,
                       std::optional<BlockShape> f8_block = std::nullopt);
  // One file, whose shapes follow from the file `config_name`.
  Safetensors(const std::filesystem::path& file, std::string config_name);

  bool contains(const std::string& name) const override { return entries_.contains(name); }
  bool contains_prefix(const std::string& prefix) const override;
  std::vector<Shape> shapes() const override;
  Shape shape_of(const std::string& name) const override;
  StoredTensor take(const std::string& name, const Shape& shape) override;
  std::vector<StoredTensor> take_stacked(const std::string& name, int count, int rows,
                                         int columns) override;
  std::vector<std::int64_t> take_integers(const std::string& name, std::int64_t count) override;
  void skip(std::string_view part) override;
  void keep_only(const TensorFilter& wanted) override;
  std::optional<std::string> describe_unused() const override;
  void require_all_used() const override;

  std::vector<std::string> names() const;
  // These two are empty if there is no such tensor.
  std::string_view type_of(const std::string& name) const;
  std::span<const std::byte> bytes_of(const std::string& name) const;
  // Throws unless the tensor is there, with this shape and one of these types.
  RawTensor take_raw(const std::string& name, std::initializer_list<std::string_view> types,
                     const Shape& shape);
  // Knowingly leave out a tensor if it is there, and those whose names end so.
  void skip_one(const std::string& name);
  void skip_endings(std::span<const std::string_view> endings);

 private:
  struct Entry {
    std::string type;
    Shape shape;
    std::span<const std::byte> bytes;
    const MappedFile* file = nullptr;  // null until `shard` is open
    const std::filesystem::path* shard = nullptr;
    bool used = false;
  };

  void read_index(const std::filesystem::path& folder);
  void add_file(const std::filesystem::path& path) const;
  // Null if there is no such tensor.
  Entry* open(const std::string& name) const;
  Entry& require(const std::string& name) const;
  void require_shape(const std::string& name, const Entry& entry, const Shape& shape) const;
  BlockScales take_scales(const std::string& name, Shape shape);

  std::string config_name_ = "config.json";
  std::optional<BlockShape> f8_block_;
  std::set<std::filesystem::path> shards_;
  mutable std::list<MappedFile> files_;
  mutable std::map<std::string, Entry> entries_;
};

}  // namespace tandem
