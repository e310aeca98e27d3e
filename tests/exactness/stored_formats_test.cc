// The promise holds for the levels and scales of quantized files, in every packed format.

#include <gtest/gtest.h>

#include <list>
#include <nlohmann/json.hpp>

#include "backends/cuda/gpu.h"
#include "checkpoint/quantized/tandem.h"
#include "checkpoint/safetensors.h"
#include "exactness/checker.h"
#include "model/profile.h"
#include "ops/level_tensor.h"
#include "quantize/shard_writer.h"
#include "support/scratch_folder.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

constexpr int kFirstQuantized = static_cast<int>(WeightFormat::kInt8);
constexpr int kQuantizedFormats = kPackedFormats - kFirstQuantized;

// A tiny model whose matrices are drawn levels, each in the format after the last one's.
void write_in_turns(const std::string& family, int& turn, const ScratchFolder& folder) {
  const Safetensors source(tiny_model(family));
  std::minstd_rand random(seed() + 1);
  std::list<std::vector<std::byte>> matrices;
  std::vector<ShardWriter::Entry> entries;
  for (const std::string& name : source.names()) {
    TensorSource::Shape shape = source.shape_of(name);
    if (shape.size() < 2 || name.find("router") != name.npos) {
      entries.push_back({name, std::string(source.type_of(name)), shape, source.bytes_of(name)});
      continue;
    }
    // A gate, which comes just before, must have the same.
    if (name.find(".up_proj") == name.npos) ++turn;
    const auto format = static_cast<WeightFormat>(kFirstQuantized + turn % kQuantizedFormats);
    const LevelLayout layout = level_layout(format);
    const auto rows = static_cast<int>(shape.size() == 3 ? shape[0] * shape[1] : shape[0]);
    LevelTensor levels = draw_levels(format, rows, static_cast<int>(shape.back()), random);
    shape.back() = layout.bytes(static_cast<int>(levels.row(0).size()));
    std::vector<std::byte>& bytes = matrices.emplace_back(rows * shape.back());
    for (int row = 0; row < rows; ++row)
      pack_groups(format, levels.row(row), {1, 0, 0}, &bytes[row * shape.back()]);
    entries.push_back({packed_name(name, format), "U8", shape, bytes});
  }
  ShardWriter(folder.path(), 1).write_shard(entries);
  Json config = read_json_file(tiny_model(family) / "config.json");
  config["quantization_config"] = {{"quant_method", "tandem"}, {"tandem_format", 1}};
  folder.write("config.json", config.dump());
  std::filesystem::copy(tiny_model(family) / "tokenizer.json", folder.path());
}

void check_stored_formats(bool on_gpu, const Scale& scale) {
  Checker checker{.precision = Precision::kStored, .on_gpu = on_gpu};
  std::set<WeightFormat> multiplied;
  int turn = 0;
  for (const char* family : {"llama_heads32", "granitemoe", "llama_heads32"}) {
    const ScratchFolder folder;
    write_in_turns(family, turn, folder);
    checker.check(folder.path(), scale, seed() + turn);
    multiplied.merge(
        ModelProfile(read_model_spec(Checkpoint(folder.path())), Formats::of(Precision::kStored))
            .census.formats());
  }
  for (int index = kFirstQuantized; index < kPackedFormats; ++index) {
    const auto format = static_cast<WeightFormat>(index);
    EXPECT_TRUE(multiplied.contains(format)) << format_name(format);
  }
  checker.check(fixtures() / "quantized" / "gptq_act_order", scale, seed());
}

TEST(StoredFormats, OnEveryInstructionSet) { check_stored_formats(false, {5, 120, 16, 3, true}); }

TEST(StoredFormats, WithAdapters) {
  Checker checker{.precision = Precision::kStored};
  checker.check_files({6, 100, 12, 2, true, true});
  EXPECT_GT(checker.coverage["sequences beside another adapter"], 0);
}

TEST(StoredFormats, OnTheGpu) {
  if (!cuda::has_driver()) GTEST_SKIP() << "there is no GPU, and no emulation is named";
  check_stored_formats(true, {4, 60, 8, 2, false});
}

}  // namespace
}  // namespace tandem
