// The input is a whole file or, if it starts with a brace, the header of one with 64 bytes of data.

#include "checkpoint/safetensors.h"

#include <cstring>

#include "fuzz/target.h"
#include "support/scratch_folder.h"

namespace tandem {
namespace {

void read_tensors(const ScratchFolder& folder, std::string_view file) {
  folder.write("model.safetensors", file);
  Safetensors tensors(folder.path());
  for (const auto& [name, shape] : {std::pair{"a", std::vector<std::int64_t>{2, 4}}, {"b", {16}}}) {
    if (!tensors.contains(name)) continue;
    const StoredTensor tensor = tensors.take(name, shape);
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.data),
                                 tensor.rows * tensor.row_bytes());
    require(file.find(bytes) != std::string_view::npos);
  }
  tensors.require_all_used();
}

}  // namespace

void fuzz(std::string_view input) {
  static const ScratchFolder folder;
  if (!input.starts_with('{')) return read_tensors(folder, input);
  const std::uint64_t size = input.size();
  std::string file(sizeof size, 0);
  std::memcpy(file.data(), &size, sizeof size);
  read_tensors(folder, file.append(input).append(64, 'x'));
}

}  // namespace tandem
