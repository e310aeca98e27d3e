#include "quantize/shard_writer.h"

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace tandem {

void write_whole_file(const std::filesystem::path& path,
                      std::span<const std::span<const std::byte>> pieces) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "wb"), close);
  bool written = file != nullptr;
  for (const std::span<const std::byte> piece : pieces)
    written = written && std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size();
  if (!written || std::fflush(file.get()) != 0 || ::fsync(::fileno(file.get())) != 0)
    fail("cannot write {}: {}", path.string(), last_system_error());
}

void write_whole_file(const std::filesystem::path& path, std::string_view text) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
  write_whole_file(path, {&bytes, 1});
}

void ShardWriter::write_shard(std::span<const Entry> tensors) {
  const std::string name = fmt::format("model-{:05}-of-{:05}.safetensors", ++written_, shards_);
  nlohmann::json header = nlohmann::json::object();
  std::vector<std::span<const std::byte>> pieces(2);
  std::size_t end = 0;
  for (const Entry& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.type},
                           {"shape", tensor.shape},
                           {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += tensor.bytes.size();
    pieces.push_back(tensor.bytes);
    file_of_[tensor.name] = name;
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  const std::uint64_t length = text.size();
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(text));
  write_whole_file(folder_ / name, pieces);
  bytes_ += static_cast<std::int64_t>(end);
  if (written_ < shards_) return;
  const nlohmann::json index = {{"metadata", {{"total_size", bytes_}}}, {"weight_map", file_of_}};
  write_whole_file(folder_ / "model.safetensors.index.json", index.dump(1));
}

}  // namespace tandem
