#include <gtest/gtest.h>

#include "model/model_cost.h"
#include "model/run_model.h"
#include "support/configs.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

ModelCost cost_of(std::string_view config, Precision precision = Precision::kInt8) {
  return ModelCost(ModelProfile(spec_of(config), Formats::of(precision)));
}

double billions(std::int64_t count) { return static_cast<double>(count) / 1e9; }

constexpr const char* kDeepSeekV2Lite = R"({
  "model_type": "deepseek_v2", "vocab_size": 102400, "hidden_size": 2048, "intermediate_size": 10944,
  "moe_intermediate_size": 1408, "num_hidden_layers": 27, "num_attention_heads": 16,
  "num_key_value_heads": 16, "n_shared_experts": 2, "n_routed_experts": 64, "num_experts_per_tok": 6,
  "first_k_dense_replace": 1, "kv_lora_rank": 512, "q_lora_rank": null, "qk_nope_head_dim": 128,
  "qk_rope_head_dim": 64, "v_head_dim": 128, "max_position_embeddings": 163840,
  "rope_scaling": {"type": "yarn", "factor": 40}, "tie_word_embeddings": false})";

constexpr const char* kDeepSeekV3 = R"({
  "model_type": "deepseek_v3", "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
  "moe_intermediate_size": 2048, "num_hidden_layers": 61, "num_attention_heads": 128,
  "num_key_value_heads": 128, "n_shared_experts": 1, "n_routed_experts": 256, "num_experts_per_tok": 8,
  "first_k_dense_replace": 3, "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128,
  "qk_rope_head_dim": 64, "v_head_dim": 128, "max_position_embeddings": 163840,
  "quantization_config": {"quant_method": "fp8"}, "tie_word_embeddings": false})";

constexpr const char* kMixtral = R"({
  "model_type": "mixtral", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
  "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
  "num_local_experts": 8, "num_experts_per_tok": 2, "max_position_embeddings": 32768,
  "sliding_window": null, "tie_word_embeddings": false})";

// Two layers with 4 query heads and 2 cached ones of size 16.
constexpr const char* kSmall = R"({
  "model_type": "mistral", "vocab_size": 128, "hidden_size": 64, "intermediate_size": 256,
  "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
  "max_position_embeddings": 1000, "sliding_window": 100})";

TEST(ModelCost, GivesThePublishedSizes) {
  EXPECT_NEAR(billions(cost_of(kDeepSeekV2Lite).parameters()), 15.7, 0.05);
  EXPECT_NEAR(billions(cost_of(kDeepSeekV2Lite).active_parameters()), 2.4, 0.1);
  EXPECT_NEAR(billions(cost_of(kDeepSeekV3).parameters()), 671, 0.5);
  EXPECT_NEAR(billions(cost_of(kDeepSeekV3).active_parameters()), 37, 0.5);
  EXPECT_NEAR(billions(cost_of(kMixtral).parameters()), 46.7, 0.05);
  EXPECT_NEAR(billions(cost_of(kMixtral).active_parameters()), 12.9, 0.2);
}

TEST(ModelCost, LatentAttentionCachesOnlyTheLatent) {
  EXPECT_EQ(cost_of(kDeepSeekV3).kv_bytes_per_token(), 61 * (512 + 64) * 2);
  EXPECT_EQ(cost_of(kMixtral).kv_bytes_per_token(), 32 * 2 * 8 * 128 * 2);
  EXPECT_EQ(cost_of(kMixtral, Precision::kF32).kv_bytes_per_token(), 32 * 2 * 8 * 128 * 4);
}

TEST(ModelCost, MoreRowsWakeMoreExperts) {
  const ModelCost cost = cost_of(kMixtral);
  const auto bytes = [&](int rows) { return cost.trunk(rows).bytes + cost.readout(rows).bytes; };
  const auto all = static_cast<double>(cost.weight_bytes());
  EXPECT_NEAR(bytes(1) / all, 12.9 / 46.7, 0.01);
  EXPECT_NEAR(bytes(100) / all, 1, 1e-6);
  EXPECT_DOUBLE_EQ(cost.trunk(100).operations, 100 * cost.trunk(1).operations);
}

TEST(ModelCost, OnlyRowsThatAreReadPayForTheHeadAndTheLastLayer) {
  const ModelCost cost = cost_of(kSmall);
  constexpr int kQkv = 64 * (64 + 32 + 32);
  constexpr int kRest = 64 * 64 + 3 * 64 * 256;
  EXPECT_EQ(cost.trunk(10).operations, 2 * 10 * (2 * kQkv + kRest));
  EXPECT_EQ(cost.readout(3).operations, 2 * 3 * (kRest + 128 * 64));
  EXPECT_EQ(cost.readout(0).bytes, 0);
}

TEST(ModelCost, AttentionGrowsWithTheContextUntilTheWindow) {
  const ModelCost cost = cost_of(kSmall);
  for (const RowRun run : {RowRun{0, 1, 0}, {10, 50, 59}, {80, 50, 0}, {500, 7, 900}}) {
    double keys = 0;
    for (int position = run.position; position < run.position + run.rows; ++position) {
      keys += std::min(position + 1, 100) * (position >= run.first_read ? 2 : 1);
    }
    EXPECT_EQ(cost.attention(run).operations, 4 * 64 * keys) << run.position;
  }
}

TEST(ModelCost, ARecurrentLayerHasAStateAndNoCache) {
  // Qwen3.5-0.8B
  const ModelCost cost = cost_of(R"({
    "model_type": "qwen3_5_text", "vocab_size": 248320, "hidden_size": 1024, "intermediate_size": 3584,
    "num_hidden_layers": 24, "num_attention_heads": 8, "num_key_value_heads": 2,
    "linear_num_value_heads": 16, "tie_word_embeddings": true})");
  EXPECT_EQ(cost.kv_bytes_per_token(), 6 * 2 * 2 * 256 * 2);
  EXPECT_EQ(cost.state_bytes(), 18 * (16 * 128 * 128 + 3 * 6144) * 4);
}

// Two periods of Gemma 4 E2B's layers.
constexpr const char* kGemma4 = R"({
  "model_type": "gemma4_text", "hidden_size": 1536, "intermediate_size": 6144,
  "num_hidden_layers": 10, "num_key_value_heads": 1, "num_kv_shared_layers": 5,
  "layer_types": ["sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
    "full_attention", "sliding_attention", "sliding_attention", "sliding_attention",
    "sliding_attention", "full_attention"]})";

TEST(ModelCost, LayersThatShareACacheHaveNoneAndOnlyRowsThatAreReadPassThem) {
  const ModelProfile profile(spec_of(kGemma4), Formats::of(Precision::kInt8));
  const ModelCost cost(profile);
  EXPECT_EQ(cost.kv_bytes_per_token(), (4 * 256 + 512) * 2 * 2);
  const BytesByGroup page =
      KvStore::page_bytes(profile.caches({0, 10}), CacheType::kF16, profile.cache_groups());
  EXPECT_EQ(page[0], 512 * 2 * 2 * kPageTokens);
  constexpr std::int64_t kSliding = 1536 * (2 * 2048 + 2 * 256 + 3 * 6144 + 2 * 256);
  constexpr std::int64_t kLastCaching = 1536 * (4096 + 2 * 512);
  EXPECT_EQ(cost.trunk(1).operations, 2 * (1536 * 10 * 256 + 4 * kSliding + kLastCaching));
}

TEST(ModelCost, ALoopHasItsWeightsOnceAndACacheForEachPass) {
  const auto with_passes = [](int passes) {
    return cost_of(
        R"({"model_type": "inkling2_loop_text", "vocab_size": 201024, "hidden_size": 2304,
      "num_hidden_layers": 24, "num_attention_heads": 24, "n_routed_experts": 128,
      "num_experts_per_tok": 8, "moe_intermediate_size": 1152, "loop_num_passes": )" +
        std::to_string(passes) + "}");
  };
  EXPECT_EQ(with_passes(3).weight_bytes(), with_passes(1).weight_bytes());
  EXPECT_EQ(with_passes(3).kv_bytes_per_token(), (6 + 3 * 12 + 6) * 2 * 8 * 128 * 2);
  EXPECT_NEAR(with_passes(3).trunk(1).operations / with_passes(1).trunk(1).operations, 2, 0.1);
}

TEST(ModelCost, BeyondItsBudgetOnlyTheIndexerOfSparseAttentionGrows) {
  std::string config = kDeepSeekV3;
  const ModelCost cost = cost_of(config.replace(config.find("_v3"), 3, "_v32"));
  const auto operations = [&](int position) { return cost.attention({position, 1, 0}).operations; };
  EXPECT_EQ(operations(32000) - operations(4000), 61 * 28000.0 * 2 * 64 * 128);
}

TEST(ModelCost, CountsEveryParameterOfACheckpoint) {
  for (const char* family : kFamilies) {
    const Checkpoint checkpoint(tiny_model(family));
    const ModelSpec spec = read_model_spec(checkpoint);
    // These files also hold tensors that the model does not run, or quantized ones.
    if (!spec.idle_tensors.empty() || spec.quantized ||
        checkpoint.config().mentions("quantization_config"))
      continue;
    const auto tensors = checkpoint.open_tensors();
    tensors->keep_only(any_tensor);
    std::int64_t stored = 0;
    for (const TensorSource::Shape& shape : tensors->shapes()) {
      stored += std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    }
    EXPECT_EQ(ModelCost(ModelProfile(spec, {})).parameters(), stored) << family;
  }
}

TEST(ModelCost, ModulesOfEqualSizeEachHaveTheirMemory) {
  const auto row_bytes = [](int mlp_size) {
    return ModelProfile(spec_of(R"({"model_type": "llama", "vocab_size": 128, "hidden_size": 64,
      "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": )" +
                                std::to_string(mlp_size) + "}"),
                        Formats::of(Precision::kF32))
        .row_bytes;
  };
  // At one of these sizes the MLP works in as many floats as attention does.
  for (int size = 96; size < 1024; size += kGroup) {
    EXPECT_EQ(row_bytes(size + kGroup) - row_bytes(size), kGroup * 4) << size;
  }
}

}  // namespace
}  // namespace tandem
