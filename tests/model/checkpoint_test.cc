#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/copies.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(Config, EverySpellingOfRopeGivesTheSameLogits) {
  const std::vector<double> expected = ModelCopy().logprobs();
  for (const std::string key : {"type", "rope_type"}) {
    EXPECT_EQ(
        ModelCopy()
            .patch(R"({"rope_parameters": null, "rope_theta": 5000, "rope_scaling": {")" + key +
                   R"(": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                         "original_max_position_embeddings": 128.0}})")
            .logprobs(),
        expected);
  }
  EXPECT_EQ(ModelCopy().patch(R"({"rope_scaling": {}})").logprobs(), expected);
  EXPECT_NE(ModelCopy().patch(R"({"rope_parameters": null, "rope_theta": 5000})").logprobs(),
            expected);
}

TEST(Config, WindowsFollowTransformersRules) {
  const auto windows = [](const ModelCopy& checkpoint) {
    std::vector<int> sizes;
    const ModelProfile profile(spec_in(checkpoint.path()), {});
    for (const CacheSpec& cache : profile.caches({0, profile.layers()})) {
      sizes.push_back(cache.window.value_or(0));
    }
    return sizes;
  };
  EXPECT_EQ(windows(ModelCopy("qwen2").patch(R"({"layer_types": null})")),
            (std::vector{0, 300, 300}));
  EXPECT_EQ(
      windows(ModelCopy("qwen2").patch(R"({"layer_types": null, "use_sliding_window": false})")),
      (std::vector{0, 0, 0}));
  const ModelCopy mistral("mistral");
  EXPECT_EQ(windows(mistral.patch(R"({"sliding_window": null})")), (std::vector{4096, 4096, 4096}));
  mistral.write("config.json", R"({"sliding_window": null,)" +
                                   read_file(mistral.path() / "config.json").substr(1));
  EXPECT_EQ(windows(mistral), (std::vector{0, 0, 0}));
}

TEST(Config, OtherSpellingsThatTransformersTakesGiveTheSameLogits) {
  const auto same = [](const char* family, const std::string& usual, const std::string& other,
                       const SpecOptions& options = {}) {
    EXPECT_EQ(ModelCopy(family).patch(other).logprobs(options),
              ModelCopy(family).patch(usual).logprobs(options))
        << other;
  };
  const std::string windows = R"("sliding_window": 9,
      "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]})";
  same("mistral", R"({"model_type": "ministral",)" + windows, "{" + windows);

  const Json types = read_json_file(tiny_model("granitemoehybrid") / "config.json")["layer_types"];
  same("granitemoehybrid", "{}",
       R"({"layer_types": null, "layers_block_type":)" + types.dump() + "}");

  const auto longrope = [](const char* type) {
    const Json factors = std::vector(6, 1.5);
    const Json section = {{"type", type}, {"short_factor", factors}, {"long_factor", factors}};
    return Json{{"rope_scaling", section}}.dump();
  };
  same("phi3", longrope("longrope"), longrope("yarn"));

  same("gemma3", "{}",
       R"({"text_config": {"rope_theta": null, "rope_scaling": null, "rope_parameters": {
           "full_attention": {"rope_type": "linear", "factor": 4, "rope_theta": 50000},
           "sliding_attention": {"rope_type": "default"}}}})",
       {.rope = {.factor = 8}});
}

TEST(Config, Mistral3TiesItsEmbeddingUnlessItSaysOtherwise) {
  const ModelCopy copy("mistral3");
  EXPECT_FALSE(spec_in(copy.path()).tied_embeddings);
  copy.patch(R"({"tie_word_embeddings": null, "text_config": {"tie_word_embeddings": null}})");
  EXPECT_TRUE(spec_in(copy.path()).tied_embeddings);
}

TEST(Config, Gemma4sRopeIsNotStretched) {
  EXPECT_THAT(ModelCopy("gemma4").error({.rope = {.factor = 2}}), HasSubstr("cannot be scaled"));
}

TEST(Config, UnknownKeysAreReported) {
  for (const char* family : kFamilies) {
    EXPECT_THAT(spec_in(tiny_model(family)).warnings, testing::IsEmpty());
  }
  EXPECT_THAT(spec_in(ModelCopy().patch(R"({"logit_scale": 2})").path()).warnings,
              testing::ElementsAre(HasSubstr("logit_scale")));
}

TEST(Config, WhatCannotRunIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model_type": "gemma"})", "model_type is \"gemma\": it must be one of llama, mistral"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})",
       "LlamaForSequenceClassification"},
      {R"({"quantization_config": {"quant_method": "hqq"}})",
       "hqq), which Tandem does not read. Use"},
      {R"({"quantization_config": {"quant_method": "gptq"}})", "lacks quantization_config.bits"},
      {R"({"rope_parameters": {"rope_type": "spiral"}})", "rope_type is \"spiral\""},
      {R"({"rope_scaling": {"type": "mrope"}})", "rope_scaling.type is \"mrope\""},
      {R"({"rope_scaling": {"type": "longrope", "short_factor": [1]}})", "it must list 12 numbers"},
      {R"({"rope_scaling": {"sliding_attention": {"rope_theta": 9}}})",
       "rope_scaling.full_attention"},
      {R"({"quantization_config": {"quant_method": "fp8", "fmt": "e5m2"}})", "fmt is \"e5m2\""},
      {R"({"rope_parameters": {"mscale": 2}})", "rope_parameters.mscale"},
      {R"({"rope_parameters": {"factor": null}})", "lacks rope_parameters.factor"},
      {R"({"partial_rotary_factor": 0.3})", "partial_rotary_factor is 0.3"},
      {R"({"hidden_act": "gelu"})", "hidden_act is \"gelu\""},
      {R"({"hidden_size": "72"})", "hidden_size is \"72\": it must be a whole number"},
      {R"({"intermediate_size": 1000000000})",
       "intermediate_size is 1000000000: that is too large"},
      {R"({"hidden_size": null})", "lacks hidden_size"},
      {R"({"num_key_value_heads": 4})", "must divide"},
      {R"({"num_hidden_layers": 4})", "lacks tensor model.layers.3."},
      {R"({"num_hidden_layers": 2})", "does not use: model.layers.2."},
      {R"({"mlp_bias": false})", "does not use: model.layers.0.mlp.down_proj.bias"},
      {R"({"tie_word_embeddings": false})", "lacks tensor lm_head.weight"},
      {R"({"intermediate_size": 99})", "has shape [100, 72], but config.json calls for [99, 72]"},
  };
  for (const auto& [changes, message] : cases) {
    EXPECT_THAT(ModelCopy().patch(changes).error(), HasSubstr(message));
  }
}

TEST(Config, WhatTheNewerFamiliesCannotRunIsRefusedByName) {
  const std::array<const char*, 3> cases[] = {
      {"mixtral", R"({"num_experts_per_tok": 99})", "num_experts_per_tok is 99"},
      {"mixtral", R"({"num_local_experts": 3})", "gate.weight has shape"},
      {"qwen3_moe", R"({"mlp_only_layers": ["0"]})", "mlp_only_layers"},
      {"deepseek_v2", R"({"topk_method": "random"})", "topk_method is \"random\""},
      {"deepseek_v2", R"({"n_group": 7})", "n_group is 7"},
      {"deepseek_v2", R"({"topk_group": 50})", "topk_group is 50"},
      {"deepseek_v2", R"({"qk_rope_head_dim": 7})", "qk_rope_head_dim is 7"},
      {"deepseek_v3", R"({"scoring_func": "relu"})", "scoring_func is \"relu\""},
      {"deepseek_v3", R"({"quantization_config": null})", "is stored as F8_E4M3"},
      {"deepseek_v3", R"({"quantization_config": {"weight_block_size": [8, 8]}})",
       "weight_scale_inv has shape"},
      {"deepseek_v3", R"({"num_nextn_predict_layers": 0})", "does not use: model.layers.3."},
      {"qwen3_5", R"({"text_config": {"attn_output_gate": false}})",
       "text_config.attn_output_gate"},
      {"qwen3_5", R"({"text_config": {"linear_num_key_heads": 11}})", "must divide"},
      {"qwen3_5_moe", R"({"layer_types": ["mamba", "mamba", "mamba", "mamba"]})", "one is mamba"},
  };
  for (const auto& [family, changes, message] : cases) {
    EXPECT_THAT(ModelCopy(family).patch(changes).error(), HasSubstr(message));
  }
}

TEST(Config, ScalingSetsTheContext) {
  const auto contexts = [](const char* scaling, const RopeOverride& rope = {}) {
    const ModelCopy checkpoint("qwen3");
    checkpoint.patch(std::string(R"({"rope_scaling":)") + scaling + "}");
    const ModelSpec spec = spec_in(checkpoint.path(), {.rope = rope});
    return std::pair(spec.usual_context, spec.longest_context);
  };
  EXPECT_EQ(contexts("null"), std::pair(1024, 1024));
  EXPECT_EQ(contexts("null", {.factor = 2.5}), std::pair(2560, 2560));
  EXPECT_EQ(contexts(R"({"type": "linear", "factor": 4})"), std::pair(4096, 4096));
  EXPECT_EQ(contexts(R"({"type": "dynamic", "factor": 4})"), std::pair(1024, 1 << 24));
  const char* yarn = R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 512})";
  EXPECT_EQ(contexts(yarn), std::pair(2048, 2048));
  EXPECT_EQ(contexts(yarn, {"yarn", 8}), std::pair(4096, 4096));
  EXPECT_EQ(contexts(yarn, {"linear", 8}), std::pair(8192, 8192));
}

TEST(Safetensors, OtherFormatsGetARemedy) {
  const ModelCopy checkpoint;
  checkpoint.write("model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(checkpoint.error(), HasSubstr("git lfs pull"));
  fs::rename(checkpoint.path() / "model.safetensors", checkpoint.path() / "pytorch_model.bin");
  EXPECT_THAT(checkpoint.error(), HasSubstr("save_pretrained"));
  fs::rename(checkpoint.path() / "config.json", checkpoint.path() / "model-Q8_0.gguf");
  EXPECT_THAT(checkpoint.error(), HasSubstr("model-Q8_0.gguf is no GGUF file"));
}

TEST(Safetensors, DamageIsNamed) {
  for (const int size : {0, 5, 100, 100'000}) {
    const ModelCopy checkpoint;
    fs::resize_file(checkpoint.path() / "model.safetensors", size);
    EXPECT_THAT(checkpoint.error(), HasSubstr("model.safetensors is damaged"));
  }
  for (const std::string entry :
       {R"({"shape": [73]})", R"({"shape": [-72]})", R"({"shape": [4294967296, 4294967296]})",
        R"({"data_offsets": [9, 1]})", R"({"data_offsets": [0, -1]})", R"({"dtype": "I16"})",
        "7"}) {
    EXPECT_THAT(ModelCopy().patch_header(R"({"model.norm.weight":)" + entry + "}").error(),
                HasSubstr("model.norm.weight"));
  }
  const char* index = "model.safetensors.index.json";
  EXPECT_THAT(ModelCopy("qwen2").patch(R"({"weight_map": {"x": "../x"}})", index).error(),
              HasSubstr("a file beside it"));
  EXPECT_THAT(ModelCopy("qwen2").patch(R"({"weight_map": {"x": "lost"}})", index).error(),
              HasSubstr("lost: No such file"));
}

TEST(Safetensors, StoredRopeFrequenciesAreSkipped) {
  EXPECT_EQ(ModelCopy()
                .patch_header(R"({"model.layers.0.self_attn.rotary_emb.inv_freq":
                                  {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})")
                .logprobs(),
            ModelCopy().logprobs());
}

}  // namespace
}  // namespace tandem
