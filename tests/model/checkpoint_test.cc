#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "model/run_model.h"
#include "support/scratch_folder.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// A copy of a tiny checkpoint, to be changed.
class Checkpoint : public ScratchFolder {
 public:
  explicit Checkpoint(const std::string& family = "llama") { fs::copy(tiny_model(family), path()); }

  // Takes a JSON merge patch, in which null removes a key.
  const Checkpoint& patch(const std::string& changes, const char* file = "config.json") const {
    Json json = read_json_file(path() / file);
    json.merge_patch(Json::parse(changes));
    write(file, json.dump());
    return *this;
  }

  const Checkpoint& patch_header(const std::string& changes) const {
    const std::string bytes = read_file(path() / "model.safetensors");
    std::uint64_t length = 0;
    std::memcpy(&length, bytes.data(), 8);
    Json header = Json::parse(bytes.substr(8, length));
    header.merge_patch(Json::parse(changes));
    const std::string text = header.dump() + " ";
    const std::uint64_t new_length = text.size();
    write("model.safetensors", std::string(reinterpret_cast<const char*>(&new_length), 8) + text +
                                   bytes.substr(8 + length));
    return *this;
  }

  std::vector<double> logprobs() const {
    std::vector<TokenId> tokens(50);
    std::iota(tokens.begin(), tokens.end(), 7);
    return all_logprobs(path(), Precision::kF32, tokens).back();
  }

  std::string error() const {
    try {
      logprobs();
    } catch (const Error& error) {
      return error.what();
    }
    return "(it loads)";
  }
};

TEST(Config, EverySpellingOfRopeGivesTheSameLogits) {
  const std::vector<double> expected = Checkpoint().logprobs();
  for (const std::string key : {"type", "rope_type"}) {
    EXPECT_EQ(
        Checkpoint()
            .patch(R"({"rope_parameters": null, "rope_theta": 5000, "rope_scaling": {")" + key +
                   R"(": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                         "original_max_position_embeddings": 128.0}})")
            .logprobs(),
        expected);
  }
  EXPECT_EQ(Checkpoint().patch(R"({"rope_scaling": {}})").logprobs(), expected);
  EXPECT_NE(Checkpoint().patch(R"({"rope_parameters": null, "rope_theta": 5000})").logprobs(),
            expected);
}

TEST(Config, WindowsFollowTransformersRules) {
  const auto windows = [](const Checkpoint& checkpoint) {
    std::vector<int> sizes;
    for (const auto& layer : read_model_spec(checkpoint.path()).layers) {
      sizes.push_back(layer.window.value_or(0));
    }
    return sizes;
  };
  EXPECT_EQ(windows(Checkpoint("qwen2").patch(R"({"layer_types": null})")),
            (std::vector{0, 300, 300}));
  EXPECT_EQ(
      windows(Checkpoint("qwen2").patch(R"({"layer_types": null, "use_sliding_window": false})")),
      (std::vector{0, 0, 0}));
  const Checkpoint mistral("mistral");
  EXPECT_EQ(windows(mistral.patch(R"({"sliding_window": null})")), (std::vector{4096, 4096, 4096}));
  mistral.write("config.json", R"({"sliding_window": null,)" +
                                   read_file(mistral.path() / "config.json").substr(1));
  EXPECT_EQ(windows(mistral), (std::vector{0, 0, 0}));
}

TEST(Config, UnknownKeysAreReported) {
  for (const char* family : kFamilies)
    EXPECT_TRUE(read_model_spec(tiny_model(family)).unknown_keys.empty());
  EXPECT_THAT(read_model_spec(Checkpoint().patch(R"({"logit_scale": 2})").path()).unknown_keys,
              testing::ElementsAre("logit_scale"));
}

TEST(Config, WhatCannotRunIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model_type": "gemma"})", "model_type is \"gemma\": it must be one of llama, mistral"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})",
       "LlamaForSequenceClassification"},
      {R"({"quantization_config": {"quant_method": "awq"}})",
       "awq), which Tandem does not read. Use"},
      {R"({"quantization_config": {"quant_method": "gptq"}})", "gptq"},
      {R"({"rope_parameters": {"rope_type": "spiral"}})", "rope_type is \"spiral\""},
      {R"({"rope_scaling": {"type": "yarn", "factor": 4}})", "rope_scaling.type is \"yarn\""},
      {R"({"rope_parameters": {"mscale": 2}})", "rope_parameters.mscale"},
      {R"({"rope_parameters": {"factor": null}})", "lacks rope_parameters.factor"},
      {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"({"hidden_act": "gelu"})", "hidden_act is \"gelu\""},
      {R"({"hidden_size": "72"})", "hidden_size is \"72\": it must be a whole number"},
      {R"({"hidden_size": null})", "lacks hidden_size"},
      {R"({"num_key_value_heads": 4})", "must divide"},
      {R"({"num_hidden_layers": 4})", "lacks tensor model.layers.3."},
      {R"({"num_hidden_layers": 2})", "does not use: model.layers.2."},
      {R"({"mlp_bias": false})", "does not use: model.layers.0.mlp.down_proj.bias"},
      {R"({"tie_word_embeddings": false})", "lacks tensor lm_head.weight"},
      {R"({"intermediate_size": 99})", "has shape [100, 72], but config.json calls for [99, 72]"},
  };
  for (const auto& [changes, message] : cases) {
    EXPECT_THAT(Checkpoint().patch(changes).error(), HasSubstr(message));
  }
}

TEST(Safetensors, OtherFormatsGetARemedy) {
  const Checkpoint checkpoint;
  checkpoint.write("model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(checkpoint.error(), HasSubstr("git lfs pull"));
  fs::rename(checkpoint.path() / "model.safetensors", checkpoint.path() / "pytorch_model.bin");
  EXPECT_THAT(checkpoint.error(), HasSubstr("save_pretrained"));
  fs::rename(checkpoint.path() / "config.json", checkpoint.path() / "model-Q8_0.gguf");
  EXPECT_THAT(checkpoint.error(), HasSubstr("GGUF model, which Tandem does not read. Use"));
}

TEST(Safetensors, DamageIsNamed) {
  for (const int size : {0, 5, 100, 100'000}) {
    const Checkpoint checkpoint;
    fs::resize_file(checkpoint.path() / "model.safetensors", size);
    EXPECT_THAT(checkpoint.error(), HasSubstr("model.safetensors is damaged"));
  }
  for (const std::string entry :
       {R"({"shape": [73]})", R"({"shape": [-72]})", R"({"shape": [4294967296, 4294967296]})",
        R"({"data_offsets": [9, 1]})", R"({"data_offsets": [0, -1]})", R"({"dtype": "I16"})",
        "7"}) {
    EXPECT_THAT(Checkpoint().patch_header(R"({"model.norm.weight":)" + entry + "}").error(),
                HasSubstr("model.norm.weight"));
  }
  const char* index = "model.safetensors.index.json";
  EXPECT_THAT(Checkpoint("qwen2").patch(R"({"weight_map": {"x": "../x"}})", index).error(),
              HasSubstr("a file beside it"));
  EXPECT_THAT(Checkpoint("qwen2").patch(R"({"weight_map": {"x": "lost"}})", index).error(),
              HasSubstr("lost: No such file"));
}

TEST(Safetensors, StoredRopeFrequenciesAreSkipped) {
  EXPECT_EQ(Checkpoint()
                .patch_header(R"({"model.layers.0.self_attn.rotary_emb.inv_freq":
                                  {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})")
                .logprobs(),
            Checkpoint().logprobs());
}

}  // namespace
}  // namespace tandem
