// Expected values are those of tools/make_quantized.py.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checkpoint/safetensors.h"
#include "model/copies.h"
#include "ops/encoded_tensor.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

std::filesystem::path quantized_model(const std::string& name) {
  return fixtures() / "quantized" / name;
}

struct QuantizedCase {
  const char* name;
  const char* called;  // nothing if it loads as floats do
  std::optional<WeightFormat> format;
  bool reordered = false;
};

std::ostream& operator<<(std::ostream& out, const QuantizedCase& each) { return out << each.name; }

constexpr QuantizedCase kQuantizedCases[] = {
    {"awq", "AWQ", WeightFormat::kZeroPointF16},
    {"gptq", "GPTQ-Int4", WeightFormat::kQ4_0},
    {"gptq_zeros", "GPTQ-Int4", WeightFormat::kZeroPointF16},
    {"gptq_v2", "GPTQ-Int4", WeightFormat::kZeroPointF16},
    {"gptq_act_order", "GPTQ-Int4", WeightFormat::kQ4_0, true},
    {"gptq_groups_of_16", "GPTQ-Int4"},
    {"gptq_int8", "GPTQ-Int8", WeightFormat::kQ8_0},
    {"gptq_int8_zeros", "GPTQ-Int8"},
    {"gptq_dynamic", "GPTQ-Int4", WeightFormat::kQ8_0},
    {"ct_w4a16", "W4A16", WeightFormat::kInt4},
    {"ct_w4a16_zeros", "W4A16", WeightFormat::kZeroPointBf16},
    {"ct_act_order", "W4A16", WeightFormat::kZeroPointBf16, true},
    {"ct_f32_scales", "W4A16"},
    {"ct_mixed", "W4A16+W8A16", WeightFormat::kQ4_0},
    {"ct_w3a16", "W3A16", WeightFormat::kInt4},
    {"ct_w6a16_zeros", "W6A16", WeightFormat::kInt8},
    {"ct_w8a16", "W8A16", WeightFormat::kInt8},
    {"ct_w8a8", "W8A8", WeightFormat::kInt8},
    {"ct_fp8_tensor", "FP8"},
    {"ct_fp8_channel", "FP8"},
    {"ct_fp8_block", "FP8"},
    {"ct_mxfp8", "FP8"},
    {"ct_nvfp4", "NVFP4", WeightFormat::kNvfp4},
    {"ct_mxfp4", "MXFP4", WeightFormat::kMxfp4},
    {"fp8_tensor", nullptr},
    {"fp8_tensor_inv", nullptr},
    {"modelopt_fp8", "FP8"},
    {"modelopt_fp8_channel", "FP8_PER_CHANNEL_PER_TOKEN"},
    {"modelopt_nvfp4", "NVFP4", WeightFormat::kNvfp4},
    {"mxfp4", "MXFP4", WeightFormat::kMxfp4}};

class Quantized : public testing::TestWithParam<QuantizedCase> {
 protected:
  // Calls check(matrix, its expected products) for each, and ends with a down_proj.
  void for_each_matrix(const auto& check) {
    constexpr std::pair<const char*, int> kInputs[] = {
        {"self_attn.q_proj.weight", 64}, {"self_attn.k_proj.weight", 64},
        {"self_attn.v_proj.weight", 64}, {"self_attn.o_proj.weight", 64},
        {"mlp.gate_proj.weight", 64},    {"mlp.up_proj.weight", 64},
        {"mlp.down_proj.weight", 160},   {"mlp.experts.gate_up_proj", 64},
        {"mlp.experts.down_proj", 32}};
    for (const auto& [leaf, inputs] : kInputs) {
      const std::string name = std::string("model.layers.0.") + leaf;
      if (!expected_.contains(name)) continue;
      SCOPED_TRACE(name);
      ASSERT_TRUE(tensors_->contains(name));
      const TensorSource::Shape shape = expected_.shape_of(name);
      const std::vector<StoredTensor> stack =
          shape.size() == 1 ? std::vector{tensors_->take(name, {shape[0], inputs})}
                            : tensors_->take_stacked(name, shape[0], shape[1], inputs);
      for (int index = 0; const StoredTensor& matrix : stack) {
        check(matrix, row_of(expected_.take(name, shape), index++));
      }
    }
    expected_.skip("logprobs");
    expected_.require_all_used();
  }

  static std::vector<float> row_of(const StoredTensor& tensor, int row) {
    std::vector<float> values(tensor.columns);
    read_floats(tensor, row, 0, values);
    return values;
  }

  // As the packed matrix has it, from a start in the middle.
  static std::vector<float> row_by_groups(const StoredTensor& tensor, int row) {
    const EncodedTensor::Description about = tensor.encoded->describe();
    std::vector<QuantizedGroup> groups(tensor.columns / kGroup);
    tensor.encoded->read_groups(row, 1, std::span(groups).subspan(1));
    tensor.encoded->read_groups(row, 0, std::span(groups).first(1));
    const LevelLayout layout = level_layout(*about.format);
    std::vector<std::byte> panel(panel_bytes(*about.format, static_cast<int>(groups.size())));
    pack_groups(*about.format, groups, {kPanel, 0, 0}, panel.data());
    std::vector<float> values(tensor.columns);
    for (int index = 0, place = 0; index < std::ssize(groups); ++index) {
      std::array<float, kGroup> unpacked{};
      dequantize(layout, unpack_group(layout, {kPanel, 0, index}, panel.data()), unpacked);
      for (const float value : unpacked) {
        values[about.input_order.empty() ? place : about.input_order[place]] = value;
        ++place;
      }
    }
    return values;
  }

  const std::filesystem::path folder_ = quantized_model(GetParam().name);
  const std::unique_ptr<TensorSource> tensors_ = Checkpoint(folder_).open_tensors();
  Safetensors expected_{folder_ / "expected.safetensors", "config.json"};
};

TEST_P(Quantized, WeightsAreThoseOfTheMakers) {
  for_each_matrix([&](const StoredTensor& matrix, const std::vector<float>& products) {
    for (int row = 0; row < matrix.rows; ++row) {
      const std::vector<float> values = row_of(matrix, row);
      double sum = 0;
      double size = 0;
      for (int i = 0; i < matrix.columns; ++i) {
        sum += values[i] * (1.0 + i * 37 % 101);
        size += std::abs(values[i]) * (1.0 + i * 37 % 101);
      }
      ASSERT_NEAR(sum, products[row], 2e-7 * size) << "row " << row;
      std::vector<float> again(matrix.columns);
      ASSERT_TRUE(fetch_row(matrix, row, again));
      read_floats(matrix, row, 13, std::span(again).subspan(13));
      ASSERT_EQ(again, values);
    }
  });
}

TEST_P(Quantized, PackingKeepsEveryValue) {
  StoredTensor last;
  for_each_matrix([&](const StoredTensor& matrix, const std::vector<float>& /*products*/) {
    last = matrix;
    for (int row = 0; own_format(matrix) && row < matrix.rows; ++row) {
      ASSERT_EQ(row_by_groups(matrix, row), row_of(matrix, row)) << "row " << row;
    }
  });
  EXPECT_EQ(own_format(last), GetParam().format);
  EXPECT_EQ(!own_input_order(last).empty(), GetParam().reordered);
}

TEST_P(Quantized, LogprobsAreThoseOfTransformers) {
  const ModelSpec spec = spec_in(folder_);
  EXPECT_THAT(spec.warnings, testing::IsEmpty());
  EXPECT_STREQ(spec.quantized ? spec.quantized->quantization.name.c_str() : nullptr,
               GetParam().called);
  const std::vector<float> wanted = row_of(expected_.take("logprobs", {spec.vocab_size}), 0);
  std::vector<TokenId> tokens(20);
  std::iota(tokens.begin(), tokens.end(), 3);
  EXPECT_THAT(all_logprobs(folder_, Precision::kF32, tokens).back(),
              testing::Pointwise(testing::DoubleNear(1e-4), wanted));
  // Here the activations are rounded to int8, and so is the head.
  EXPECT_THAT(all_logprobs(folder_, Precision::kStored, tokens).back(),
              testing::Pointwise(testing::DoubleNear(0.1), wanted));
  const ModelProfile profile(spec, Formats::of(Precision::kStored));
  if (spec.quantized) {
    EXPECT_EQ(profile.census.describe_widened().has_value(), !GetParam().format);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Quantized, testing::ValuesIn(kQuantizedCases),
                         testing::PrintToStringParamName());

struct QuantizedCopy : Copy {
  explicit QuantizedCopy(const std::string& name)
      : Copy(quantized_model(name), "config.json", "model.safetensors") {}

  std::string error() const {
    try {
      all_logprobs(path(), Precision::kStored, {3});
    } catch (const Error& error) {
      return error.what();
    }
    return "(it loads)";
  }
};

TEST(QuantizedConfig, IsFoundWhereVllmLooksForIt) {
  const std::filesystem::path original = quantized_model("ct_w8a8");
  const Json settings = read_json_file(original / "config.json")["quantization_config"];
  for (const char* place : {"/compression_config", "/text_config/quantization_config"}) {
    Json changes{{"quantization_config", nullptr}};
    changes[Json::json_pointer(place)] = settings;
    const QuantizedCopy copy("ct_w8a8");
    copy.patch_file(changes.dump());
    EXPECT_EQ(all_logprobs(copy.path(), Precision::kStored, {3, 4}),
              all_logprobs(original, Precision::kStored, {3, 4}))
        << place;
  }
}

TEST(QuantizedConfig, WhatIsNotReadIsRefusedByName) {
  const auto weights = [](const std::string& keys) {
    return R"({"config_groups": {"group_0": {"weights": )" + keys + "}}}";
  };
  const std::array<std::string, 3> cases[] = {
      {"awq", R"({"quant_method": "bitsandbytes"})", "bitsandbytes), which Tandem does not read"},
      {"awq", R"({"version": "gemv"})", "version is \"gemv\""},
      {"awq", R"({"bits": 8})", "bits is 8"},
      {"awq", R"({"group_size": 64})", "q_proj.scales has shape [2, 64]"},
      {"gptq", R"({"bits": 3})", "bits is 3"},
      {"gptq", R"({"bits": 8})", "q_proj.qweight has shape [8, 64]"},
      {"gptq", R"({"checkpoint_format": "marlin"})", "checkpoint_format is \"marlin\""},
      {"gptq", R"({"quant_method": "awq"})", "q_proj.qweight has shape"},
      {"ct_w4a16", R"({"format": "marlin-24"})", "format is \"marlin-24\""},
      {"ct_w4a16", R"({"transform_config": {"config_groups": {}}})", "transform_config"},
      {"ct_w4a16", R"({"sparsity_config": {"format": "sparse-bitmask"}})", "sparse-bitmask"},
      {"ct_w4a16", weights(R"({"symmetric": false})"), "lacks tensor model.layers.0.self_attn"},
      {"ct_w4a16", weights(R"({"actorder": "group"})"), "q_proj.weight_g_idx"},
      {"ct_w4a16", weights(R"({"num_bits": 8})"), "weight_packed has shape"},
      {"ct_w4a16", weights(R"({"type": "float"})"), "is stored as I32"},
      {"ct_w4a16", weights(R"({"type": "codebook"})"), "type is \"codebook\""},
      {"ct_w4a16_zeros", weights(R"({"symmetric": true})"), "does not use"},
      {"ct_nvfp4", weights(R"({"group_size": 8})"), "group_size is 8"},
      {"modelopt_fp8", R"({"quant_algo": "W4A8_AWQ"})", "quant_algo is \"W4A8_AWQ\""}};
  for (const auto& [name, changes, message] : cases) {
    const QuantizedCopy copy(name);
    copy.patch_file(R"({"quantization_config": )" + changes + "}");
    EXPECT_THAT(copy.error(), testing::HasSubstr(message)) << changes;
  }
}

TEST(QuantizedFile, BadValuesAreNamed) {
  const std::array<std::string, 4> cases[] = {
      {"gptq_act_order", "g_idx", "\x09", "g_idx names a group beyond the 2"},
      {"gptq", "bias", "\x01", "does not use: model.layers.0.mlp.up_proj.bias"},
      {"gptq", "scales", "\xff\x7f", "up_proj.weight holds NaN"},
      {"ct_mxfp4", "weight_scale", "\xff", "up_proj.weight holds NaN"},
      {"ct_nvfp4", "weight_global_scale", std::string(4, 0), "weight_global_scale is 0"}};
  for (const auto& [name, leaf, bytes, message] : cases) {
    const QuantizedCopy copy(name);
    const std::string tensor = "model.layers.0.mlp.up_proj." + leaf;
    copy.change_weights([&, start = bytes](Json& header, std::string& data) {
      data.replace(header[tensor]["data_offsets"][0].get<std::size_t>(), start.size(), start);
    });
    EXPECT_THAT(copy.error(), testing::HasSubstr(message));
  }
}

TEST(QuantizedFile, ARowOfAFileThatWasCutShortIsNotRead) {
  const QuantizedCopy copy("ct_w4a16");
  const auto tensors = Checkpoint(copy.path()).open_tensors();
  const StoredTensor matrix = tensors->take("model.layers.0.mlp.up_proj.weight", {160, 64});
  std::filesystem::resize_file(copy.path() / "model.safetensors", 100);
  std::vector<float> row(64);
  EXPECT_FALSE(fetch_row(matrix, 5, row));
}

}  // namespace
}  // namespace tandem
