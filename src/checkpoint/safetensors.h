#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/stored_tensor.h"
#include "checkpoint/tensor_filter.h"

namespace tandem {

// A checkpoint's tensors, from one safetensors file or an index and its shards. It remembers which
// were taken, so that none is left out unnoticed. A shard is opened only once it is needed.
class Safetensors {
 public:
  using Shape = std::vector<std::int64_t>;

  // A model's weights. FP8 tensors are read only if the shape of their blocks is given.
  explicit Safetensors(const std::filesystem::path& folder,
                       std::optional<BlockShape> f8_block = std::nullopt);
  // One file, whose shapes follow from the file `config_name`.
  Safetensors(const std::filesystem::path& file, std::string config_name);

  bool contains(const std::string& name) const { return entries_.contains(name); }
  bool contains_prefix(const std::string& prefix) const;
  std::vector<Shape> shapes() const;
  // Empty if there is no such tensor.
  Shape shape_of(const std::string& name) const;
  // Throws unless the tensor is there, with this shape and a float type. Valid while this lives.
  StoredTensor take(const std::string& name, const Shape& shape);
  // The same, for `count` matrices in one tensor.
  std::vector<StoredTensor> take_stacked(const std::string& name, int count, int rows, int columns);
  std::vector<std::int64_t> take_integers(const std::string& name, std::int64_t count);
  // Knowingly leaves out every tensor whose name has `part` in it.
  void skip(std::string_view part);
  // Leaves out the others, and opens the files of these.
  void keep_only(const TensorFilter& wanted);
  // The tensors that were neither taken nor skipped: the first few by name, or nothing.
  std::optional<std::string> describe_unused() const;
  // Throws if there are any.
  void require_all_used() const;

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
  BlockScales take_scales(const std::string& name, Shape shape);

  std::string config_name_ = "config.json";
  std::optional<BlockShape> f8_block_;
  std::set<std::filesystem::path> shards_;
  mutable std::list<MappedFile> files_;
  mutable std::map<std::string, Entry> entries_;
};

}  // namespace tandem
