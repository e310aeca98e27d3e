#include "checkpoint/gguf/files.h"

#include "base/log.h"
#include "checkpoint/gguf/file_names.h"

namespace tandem::gguf {

Files::Files(const std::filesystem::path& first) {
  metadata_ = add_part(first);
  const std::int64_t count = metadata_->integer("split.count").value_or(1);
  if (count <= 1) return;
  const std::vector<std::string> parts = list_parts(first);
  if (std::ssize(parts) != count || metadata_->integer("split.no") != 0) {
    fail(
        "{} is one of {} parts. Keep them together, and give the one named "
        "NAME-00001-of-{:05}.gguf",
        origin(), count, count);
  }
  for (int index = 1; index < count; ++index) {
    if (!std::filesystem::exists(parts[index])) {
      fail("{} is missing. Download all {} parts into one folder", parts[index], count);
    }
    const Metadata part = add_part(parts[index]);
    if (part.integer("split.no") != index || part.integer("split.count") != count) {
      fail("{} is not the part that its name says. Download it again", parts[index]);
    }
  }
  if (metadata_->integer("split.tensors.count") != std::ssize(tensors_)) {
    fail("the parts of {} do not belong together. Download them again", origin());
  }
}

Metadata Files::add_part(const std::filesystem::path& path) {
  const MappedFile& file = parts_.emplace_back(path);
  const std::size_t size = file.bytes().size();
  Header header =
      parse_header({reinterpret_cast<const char*>(file.bytes().data()), size}, path.string());
  if (parts_.size() == 1) first_header_bytes_ = header.bytes;
  const bool has_values = !is_header_only(path);
  if (has_values && !header.tensors.empty()) {
    const std::uint64_t end = header.tensors.back().offset + header.tensors.back().bytes();
    if (end > size) {
      fail("{} is cut short: it has {} of {} bytes. Download it again", path.string(), size, end);
    }
  }
  for (Tensor& tensor : header.tensors) {
    const std::string_view name = tensor.name;
    if (has_values) tensor.file = &file;
    if (!tensors_.emplace(name, std::move(tensor)).second) {
      fail("{} is damaged: tensor {} is there twice. Download it again", path.string(),
           printable(name));
    }
  }
  return std::move(header.metadata);
}

const Tensor* Files::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void Files::release_metadata() const {
  parts_.front().release(parts_.front().bytes().first(first_header_bytes_));
}

}  // namespace tandem::gguf
