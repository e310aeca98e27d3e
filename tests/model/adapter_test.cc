#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/copies.h"

namespace tandem {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class AdapterCopy : public Copy {
 public:
  explicit AdapterCopy(const std::string& name, const std::string& family = "llama")
      : Copy(tiny_adapters(family) / name, Adapter::kConfigFile, Adapter::kWeightsFile) {}

  SpecOptions options() const { return {.adapters = {{"mine", path()}}}; }

  SpecOptions patched(const std::string& changes) const {
    patch_file(changes);
    return options();
  }

  SpecOptions renamed(const std::string& from, const std::string& to) const {
    change_weights([&](Json& header, std::string&) {
      Json changed;
      for (const auto& [key, value] : header.items()) {
        std::string name = key;
        if (const auto at = name.find(from); at != name.npos) name.replace(at, from.size(), to);
        changed[name] = value;
      }
      header = changed;
    });
    return options();
  }
};

TEST(Adapter, RankFourAndAlphaTwelveUnderRsLoraScaleBySix) {
  Adapter adapter({"mine", tiny_adapters("llama") / "rslora"}, Checkpoint(tiny_model("llama")));
  EXPECT_EQ(adapter.take("model.layers.0.self_attn.q_proj", 144, 72)->scale, 6);
  EXPECT_FALSE(adapter.take("model.layers.0.self_attn.k_proj", 48, 72));
}

TEST(Adapter, WhatIsNotSupportedIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"peft_type": "IA3"})", "peft_type is \"IA3\""},
      {R"({"task_type": "SEQ_CLS", "modules_to_save": ["score"]})", "modules_to_save"},
      {R"({"use_dora": true})", "use_dora is true"},
      {R"({"bias": "all"})", "bias is \"all\""},
      {R"({"lora_bias": true})", "lora_bias"},
      {R"({"modules_to_save": ["lm_head"]})", "modules_to_save"},
      {R"({"target_parameters": ["experts.down_proj"]})", "target_parameters"},
      {R"({"layer_replication": [[0, 2], [1, 3]]})", "layer_replication"},
      {R"({"trainable_token_indices": [0]})", "trainable_token_indices"},
      {R"({"alora_invocation_tokens": [5]})", "alora_invocation_tokens"},
      {R"({"init_lora_weights": "pissa_niter_4"})", "init_lora_weights"},
      {R"({"rank_pattern": {"(": 4}})", "'(' is no regular expression"},
      {R"({"alpha_pattern": {"(.*)*[yz]": 4}})", "takes too long"},
      {R"({"lora_alpha": 1e300})", "lora_alpha"},
      {R"({"alpha_pattern": {"q_proj": "big"}})", "alpha_pattern.q_proj"},
      {R"({"r": 0})", "r is 0"},
      {R"({"r": 5})", "lora_A.weight has shape [8, 72], but adapter_config.json calls for [5, 72]"},
      {R"({"context_length": "long"})", "context_length"},
  };
  const ModelCopy llama;
  for (const auto& [changes, message] : cases) {
    EXPECT_THAT(llama.error(AdapterCopy("all").patched(changes)),
                AllOf(HasSubstr("adapter mine"), HasSubstr(message)));
  }
}

TEST(Adapter, ItCannotStretchGemma4sRope) {
  const AdapterCopy adapter("all", "gemma4");
  EXPECT_THAT(ModelCopy("gemma4").error(adapter.patched(R"({"context_length": 4096})")),
              HasSubstr("context_length cannot stretch"));
}

TEST(Adapter, AnyTaskTypeLoads) {
  const ModelCopy llama;
  for (const char* changes : {R"({"task_type": "FEATURE_EXTRACTION"})",
                              R"({"task_type": "SEQ_2_SEQ_LM"})", R"({"task_type": null})"}) {
    EXPECT_EQ(llama.error(AdapterCopy("all").patched(changes)), "(it loads)") << changes;
  }
}

TEST(Adapter, NoTensorIsLeftOutUnnoticed) {
  const ModelCopy llama;
  EXPECT_THAT(llama.error(AdapterCopy("rslora").renamed("base_model.model.", "base.")),
              HasSubstr("base.model.layers.0.mlp.up_proj.lora_A.weight"));
  EXPECT_THAT(llama.error(AdapterCopy("all").renamed("model.layers.2.mlp.up_proj", "lm_head")),
              HasSubstr("base_model.model.lm_head.lora_A.weight"));
  EXPECT_THAT(
      llama.error(AdapterCopy("all").renamed("1.mlp.up_proj.lora_B", "1.mlp.up_proj.lora_C")),
      HasSubstr("lacks tensor base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"));
  EXPECT_THAT(llama.error(AdapterCopy("all", "mistral").options()), HasSubstr("has shape"));
  EXPECT_THAT(llama.error(AdapterCopy("all").renamed(".layers.", ".visual.")),
              HasSubstr("has no tensor"));
}

TEST(Adapter, MissingFilesGetARemedy) {
  const AdapterCopy adapter("all");
  std::filesystem::rename(adapter.path() / Adapter::kWeightsFile,
                          adapter.path() / "adapter_model.bin");
  EXPECT_THAT(ModelCopy().error(adapter.options()), HasSubstr("save_pretrained"));
  std::filesystem::remove(adapter.path() / Adapter::kConfigFile);
  EXPECT_THAT(ModelCopy().error(adapter.options()), HasSubstr("has no adapter_config.json"));
}

TEST(Adapter, UnknownKeysAreReportedAndEmptyOnesAskForNothing) {
  const AdapterCopy adapter("all");
  EXPECT_THAT(spec_in(tiny_model("llama"), adapter.options()).warnings, testing::IsEmpty());
  adapter.patch_file(R"({"modules_to_save": [], "use_magic": true})");
  EXPECT_THAT(spec_in(tiny_model("llama"), adapter.options()).warnings,
              testing::ElementsAre(HasSubstr("use_magic")));
}

TEST(Adapter, FitsQwenWhetherItWasTrainedWithTheVisionTowerOrWithout) {
  for (const char* family : {"qwen3_5", "qwen3_5_moe"}) {
    const AdapterCopy adapter("all", family);
    const ModelCopy checkpoint(family);
    const auto expected = checkpoint.logprobs(adapter.renamed(".language_model.", "."));
    EXPECT_NE(expected, checkpoint.logprobs());
    EXPECT_EQ(checkpoint.logprobs(adapter.renamed(".layers.", ".language_model.layers.")),
              expected);
  }
}

}  // namespace
}  // namespace tandem
