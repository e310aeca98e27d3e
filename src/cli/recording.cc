#include "cli/recording.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/cpu/cpu.h"
#include "base/error.h"
#include "base/json.h"
#include "model/ends.h"
#include "ops/scalar/float_bits.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr int kRecordingFormat = 1;

template <typename T>
void write_values(std::ofstream& file, std::span<const T> values, const fs::path& path) {
  if (!file.write(reinterpret_cast<const char*>(values.data()),
                  static_cast<std::streamsize>(values.size_bytes()))
           .flush()) {
    fail("cannot write {}: {}", path.string(), last_system_error());
  }
}

void write_as_bf16(const StoredTensor& tensor, const fs::path& path) {
  std::ofstream file(path, std::ios::binary);
  std::vector<float> values(tensor.columns);
  std::vector<std::uint16_t> rounded(tensor.columns);
  for (int row = 0; row < tensor.rows; ++row) {
    read_floats(tensor, row, 0, values);
    std::ranges::transform(values, rounded.begin(), to_bf16);
    write_values<std::uint16_t>(file, rounded, path);
  }
}

void write_ends(const Blueprint& model, const fs::path& folder) {
  const auto tensors = model.checkpoint.open_tensors();
  CountingBackend unused;
  const WeightLoader weights(tensors.get(), {}, unused, WeightFormat::kF32);
  write_as_bf16(find_embedding(weights, model.spec), folder / "embedding.bf16");
  write_as_bf16(find_head(weights, model.spec), folder / "head.bf16");
}

// EAGLE-3's usual ones.
std::vector<int> layers_to_record(int layers) {
  std::vector<int> chosen{2, layers / 2, layers - 3};
  for (int& layer : chosen) layer = std::clamp(layer, 0, layers - 1);
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace

Recording::Recording(const fs::path& folder, const Blueprint& model, const std::string& source)
    : path_(folder / "replies.bin"),
      states_{HiddenStateRequest::kOfAllRows, layers_to_record(model.profile.layers())} {
  const Json description = {{"format", kRecordingFormat},
                            {"source", source},
                            {"vocab_size", model.spec.vocab_size},
                            {"hidden_size", model.spec.hidden_size},
                            {"logit_scale", model.spec.logit_scale},
                            {"entering", states_.entering}};
  // It is written last, so a folder that has it is whole.
  if (const fs::path described = folder / "model.json"; !fs::exists(described)) {
    fs::create_directories(folder);
    write_ends(model, folder);
    std::ofstream(path_, std::ios::binary).close();
    const fs::path partial = folder / "model.json.partial";
    std::ofstream file(partial);
    write_values<char>(file, description.dump(), partial);
    fs::rename(partial, described);
  } else if (read_json_file(described) != description) {
    fail(
        "{} holds replies of other weights, prompts, precision or length. Delete it, or give "
        "another --data",
        folder.string());
  }
  read_earlier_replies(states_.width(model.spec.hidden_size));
  replies_.open(path_, std::ios::binary | std::ios::app);
}

// An interruption may have left a part of the last.
void Recording::read_earlier_replies(int width) {
  const auto size = static_cast<std::int64_t>(fs::file_size(path_));
  std::ifstream file(path_, std::ios::binary);
  std::int64_t whole = 0;
  for (ReplyHeader header{};
       file.seekg(whole).read(reinterpret_cast<char*>(&header), sizeof(header));) {
    const std::int64_t tokens = header.tokens;
    const std::int64_t end =
        whole + std::int64_t{sizeof(header)} + 4 * tokens + 2 * (tokens - 1) * width;
    if (header.prompt_tokens < 1 || tokens <= header.prompt_tokens || end > size) break;
    answered_.insert(header.prompt_index);
    earlier_tokens_ += tokens - header.prompt_tokens;
    whole = end;
  }
  fs::resize_file(path_, whole);
}

void Recording::add(const ReplyHeader& header, std::span<const TokenId> tokens,
                    std::span<const std::uint16_t> states) {
  write_values(replies_, std::span(&header, 1), path_);
  write_values(replies_, tokens, path_);
  write_values(replies_, states, path_);
}

}  // namespace tandem
