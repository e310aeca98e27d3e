// The files come from llama.cpp's converter, by tools/make_gguf_fixtures.py.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "checkpoint/gguf/files.h"
#include "checkpoint/gguf/view.h"
#include "model/run_model.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

std::filesystem::path gguf_fixture(const std::string& name) {
  return std::filesystem::path(TANDEM_FIXTURES) / "gguf" / name;
}

std::uint32_t hash_floats(std::span<const float> values) {
  std::uint32_t hash = 0x811c9dc5;
  for (const float value : values) {
    const auto word = value == 0 ? 0 : std::bit_cast<std::uint32_t>(value);
    hash = (hash ^ word ^ word >> 16) * 0x01000193;
  }
  return hash;
}

// read(row, out) gives a row.
std::uint32_t hash_rows(int rows, int columns, const auto& read) {
  std::vector<float> values(std::size_t{1} * rows * columns);
  for (int row = 0; row < rows; ++row) read(row, std::span(values).subspan(row * columns, columns));
  return hash_floats(values);
}

TEST(GgufTypes, UnpackAsInTheGgufPackage) {
  const gguf::Files files(gguf_fixture("types.gguf"));
  ASSERT_EQ(files.tensors().size(), gguf::level_types().size() + gguf::decoded_types().size() + 2);
  for (const auto& [name, tensor] : files.tensors()) {
    SCOPED_TRACE(name);
    const int rows = tensor.rows;
    const int columns = tensor.columns();
    const auto reader = gguf::open_view({&tensor, tensor.shape, {.size = rows}, {.size = columns}});
    const auto expected = files.metadata().integer(name);
    EXPECT_EQ(reader->describe().type, name);
    EXPECT_EQ(expected, hash_rows(rows, columns, [&](int row, std::span<float> out) {
                reader->read_floats(row, 0, out.first(301));
                reader->read_floats(row, 301, out.subspan(301));
              }));
    EXPECT_EQ(expected, hash_rows(rows, columns, [&](int row, std::span<float> out) {
                EXPECT_TRUE(reader->fetch_row(row, out));
              }));

    const std::optional<WeightFormat> format = reader->describe().format;
    if (!format) continue;
    const LevelLayout layout = level_layout(*format);
    EXPECT_EQ(expected, hash_rows(rows, columns, [&](int row, std::span<float> out) {
                std::vector<QuantizedGroup> groups(columns / kGroup);
                reader->read_groups(row, 0, std::span(groups).first(3));
                reader->read_groups(row, 3, std::span(groups).subspan(3));
                std::vector<std::byte> panel(panel_bytes(*format, columns / kGroup));
                pack_groups(*format, groups, {kPanel, 0, 0}, panel.data());
                for (int i = 0; i < std::ssize(groups); ++i) {
                  dequantize(layout, unpack_group(layout, {kPanel, 0, i}, panel.data()),
                             out.subspan(i * kGroup).first<kGroup>());
                }
              }));
  }
}

Json gguf_goldens() { return read_json_file(gguf_fixture("goldens.json")); }

class GgufFamily : public testing::TestWithParam<std::string> {
 protected:
  // Of each next token's logprob from the reference's, in ascending order.
  std::vector<double> errors(const std::string& file, Precision precision, const char* reference,
                             const SpecOptions& options = {}) const {
    const std::vector<TokenId> tokens = golden_["tokens"];
    const Logprobs actual = all_logprobs(gguf_fixture(file), precision, tokens, options);
    std::vector<double> all;
    for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
      all.push_back(std::abs(actual[i][tokens[i + 1]] - golden_[reference][i].get<double>()));
    }
    std::ranges::sort(all);
    return all;
  }

  void expect_to_match(const char* reference, const SpecOptions& options = {}) const {
    EXPECT_LT(errors(file_, Precision::kF32, reference, options).back(), 1e-3);
    // int8 holds these weights exactly too, and reads them as f32 does. Both round activations.
    const std::vector<double> stored = errors(file_, Precision::kStored, reference, options);
    const std::vector<double> int8 = errors(file_, Precision::kInt8, reference, options);
    EXPECT_LT(stored[stored.size() / 2], 1.25 * int8[int8.size() / 2]);
  }

  Json golden_ = gguf_goldens()[GetParam()];
  std::string file_ = GetParam() + ".gguf";
};

TEST_P(GgufFamily, LogprobsMatchTransformers) {
  // longrope always warns that it scales short requests too.
  const std::vector<std::string> warnings = spec_in(gguf_fixture(file_)).warnings;
  EXPECT_EQ(warnings.size(), GetParam() == "phi3" ? 1 : 0) << testing::PrintToString(warnings);
  expect_to_match("logprobs");

  const auto tensors = Checkpoint(gguf_fixture(file_)).open_tensors();
  for (const auto& [name, hash] : golden_["tensors"].items()) {
    ASSERT_TRUE(tensors->contains(name)) << name;
    const StoredTensor tensor = tensors->take(name, tensors->shape_of(name));
    const auto read = [&](int row, std::span<float> out) { read_floats(tensor, row, 0, out); };
    EXPECT_EQ(hash_rows(tensor.rows, tensor.columns, read), hash) << name;
  }
}

class GgufAdapter : public GgufFamily {};

TEST_P(GgufAdapter, LogprobsMatchPeft) {
  const SpecOptions options{.adapters = {{"tested", gguf_fixture(GetParam() + "-lora.gguf")}}};
  expect_to_match("adapted_logprobs", options);
}

class GgufParts : public GgufFamily {};

TEST_P(GgufParts, AreOneModelWhicheverIsNamed) {
  EXPECT_LT(errors("parts-00002-of-00003.gguf", Precision::kF32, "logprobs").back(), 1e-3);
}

std::vector<std::string> gguf_families() { return Config(gguf_goldens(), "goldens.json").keys(); }

constexpr auto kByFamily = [](const auto& each) { return each.param; };
INSTANTIATE_TEST_SUITE_P(All, GgufFamily, testing::ValuesIn(gguf_families()), kByFamily);
INSTANTIATE_TEST_SUITE_P(All, GgufAdapter, testing::Values("llama", "qwen3_5"), kByFamily);
INSTANTIATE_TEST_SUITE_P(All, GgufParts, testing::Values("llama"), kByFamily);

}  // namespace
}  // namespace tandem
