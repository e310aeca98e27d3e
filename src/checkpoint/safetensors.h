#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/stored_tensor.h"

namespace tandem {

// A checkpoint's tensors, from one safetensors file or an index and its shards. It remembers which
// were taken, so that none is left out unnoticed.
class Safetensors {
 public:
  explicit Safetensors(const std::filesystem::path& folder);

  bool contains(const std::string& name) const { return entries_.contains(name); }
  // Throws unless the tensor is there, with this shape and a float type. Valid while this lives.
  StoredTensor take(const std::string& name, const std::vector<std::int64_t>& shape);
  // Knowingly leaves out every tensor whose name ends with `suffix`.
  void skip(std::string_view suffix);
  // Throws, naming them, if some tensors were neither taken nor skipped.
  void require_all_used() const;

 private:
  struct Entry {
    std::string type;
    std::vector<std::int64_t> shape;
    std::span<const std::byte> bytes;
    const MappedFile* file = nullptr;
    bool used = false;
  };

  void add_file(const std::filesystem::path& path);

  std::vector<MappedFile> files_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tandem
