#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/tensor_source.h"

namespace tandem {

// Throws unless all of it has reached the disk.
void write_whole_file(const std::filesystem::path& path,
                      std::span<const std::span<const std::byte>> pieces);
void write_whole_file(const std::filesystem::path& path, std::string_view text);

// Writes a model's safetensors files one after another, and with the last their index.
class ShardWriter {
 public:
  struct Entry {
    std::string name;
    std::string type;
    TensorSource::Shape shape;
    std::span<const std::byte> bytes;
  };

  ShardWriter(std::filesystem::path folder, int shards)
      : folder_(std::move(folder)), shards_(shards) {}

  void write_shard(std::span<const Entry> tensors);
  std::int64_t bytes() const { return bytes_; }

 private:
  std::filesystem::path folder_;
  int shards_;
  int written_ = 0;
  std::int64_t bytes_ = 0;
  std::map<std::string, std::string> file_of_;
};

}  // namespace tandem
