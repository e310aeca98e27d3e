#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <optional>

#include "checkpoint/gguf/header.h"

namespace tandem::gguf {

// A GGUF file or all of its parts, mapped, and checked against their headers.
class Files {
 public:
  explicit Files(const std::filesystem::path& first);

  const Metadata& metadata() const { return *metadata_; }
  const std::string& origin() const { return metadata_->origin(); }
  const std::map<std::string_view, Tensor>& tensors() const { return tensors_; }
  // Null if there is no such tensor.
  const Tensor* find(std::string_view name) const;
  // Takes the metadata out of resident memory. It can still be read.
  void release_metadata() const;

 private:
  Metadata add_part(const std::filesystem::path& path);

  std::list<MappedFile> parts_;
  std::optional<Metadata> metadata_;  // the first part's
  std::size_t first_header_bytes_ = 0;
  std::map<std::string_view, Tensor> tensors_;
};

}  // namespace tandem::gguf
