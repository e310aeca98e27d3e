// The exactness test over real MPI ranks: mpirun -n RANKS layouts_test GROUP_SIZE TENSOR_SIZE

#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

#include "backends/cuda/gpu.h"
#include "exactness/checker.h"
#include "exactness/rank_trial.h"
#include "exactness/resized_model.h"
#include "support/draws.h"
#include "support/scratch_folder.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

class Layouts : public testing::Test, protected Checker {
 public:
  // GoogleTest has no other way to a fixture.
  static Checker& job() {
    static Checker checker;
    return checker;
  }

 protected:
  Layouts() : Checker(job()) {}
  void TearDown() override { print_coverage(); }

  std::vector<int> one_layer_each_but_the_last(const ModelSpec& spec) const {
    std::vector<int> split(layout.stages, 1);
    split.back() += static_cast<int>(spec.layers.size()) - layout.stages;
    return split;
  }

  // With room for everything, so that nothing but the layout can change a draft.
  Setting roomy_setting(int chunk) const {
    return {{.precision = precision,
             .cache_type = cache_type(),
             .isa = supported_isas().back(),
             .threads = 1,
             .kv_cache_tokens = 400 * kPageTokens,
             .max_batch_prefill_tokens = chunk,
             .max_batch_size = 32,
             .max_snapshots = 4,
             .draft = {.fixed_tokens = 4, .width = 3, .max_rows = 128}}};
  }

  // Returns false if the model has too few layers.
  bool compare_with_one_process(const std::string& model, const char* folder_of_drafter, int chunk,
                                const std::vector<int>& lengths, int max_tokens) {
    SCOPED_TRACE(testing::Message()
                 << model << ", " << folder_of_drafter << ", chunks of " << chunk);
    const ModelSpec spec = read_model_spec(Checkpoint(trained_fixture(model)));
    if (layout.stages > std::ssize(spec.layers)) return false;
    Setting setting = roomy_setting(chunk);
    if (*folder_of_drafter != 0) setting.options.draft.drafter = trained_fixture(folder_of_drafter);

    Draws draw(seed());
    std::vector<Arrival> arrivals;
    for (const int length : lengths) {
      Request& request = arrivals.emplace_back().request;
      request.prompt = draw_letters(draw, length);
      request.max_tokens = max_tokens;
      request.sampling.temperature = draw.one_of({0.F, 0.8F});
    }
    Coverage ignored;
    const auto expected = run_trial(trained_fixture(model), spec, setting, arrivals, ignored);
    spread(setting, one_layer_each_but_the_last(spec), 1);
    const auto actual = run_trial(trained_fixture(model), spec, setting, arrivals, coverage);
    compare(actual, expected);
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(actual[i].drafts, expected[i].drafts) << i;
    return true;
  }
};

TEST_F(Layouts, EveryFamily) {
  if (layout.stages > 3) GTEST_SKIP() << "the families' tiny models have few layers";
  precision = kPrecisions[(layout.stages + seed()) % kPrecisions.size()];
  // Two pipelines take the families between them, and so do two groups.
  check_families({6, 300, 24, 2, false}, {2, layout.ranks()});
  for (const char* what : {"preemptions", "tokens from the prefix cache", "resumed requests",
                           "sequences beside another adapter", "states resumed from a snapshot",
                           "steps past a window"}) {
    EXPECT_GT(coverage[what], 0) << what;
  }
  for (int rank = 0; rank < layout.ranks(); ++rank)
    EXPECT_GT(coverage[fmt::format("rows of rank {}", rank)], 0);
  EXPECT_EQ(coverage["steps that overlap"] > 0, layout.stages > 1);
}

TEST_F(Layouts, QuantizedFilesAndTheirAdapters) {
  if (layout.stages > 2) GTEST_SKIP() << "these models have two layers";
  precision = Precision::kStored;
  check_files({6, 100, 12, 2, false, true});
  EXPECT_GT(coverage["sequences beside another adapter"], 0);
}

// The tiny models' heads are too ragged to be split, unlike those of published ones.
TEST_F(Layouts, HeadsAreSplitWithTheirCaches) {
  if (layout.tensor_size == 1) GTEST_SKIP() << "it takes tensor parallelism";
  constexpr std::pair<const char*, const char*> kModels[] = {
      {"llama", R"({"head_dim": 32, "num_attention_heads": 9, "num_key_value_heads": 3})"},
      {"qwen3", R"({"head_dim": 48, "num_attention_heads": 8, "num_key_value_heads": 4})"},
      {"gemma4", R"({"head_dim": 32, "global_head_dim": 64})"},
      {"gemma4_moe", R"({"head_dim": 32, "global_head_dim": 64, "moe_intermediate_size": 100})"},
      {"gpt_oss_bf16", R"({"head_dim": 32, "intermediate_size": 100})"},
      {"gpt2", R"({"n_embd": 96})"},
      {"qwen3_5", R"({"head_dim": 32, "linear_key_head_dim": 32, "linear_value_head_dim": 48})"},
      {"qwen3_next", R"({"head_dim": 32, "linear_key_head_dim": 32, "linear_value_head_dim": 32})"},
      {"deepseek_v2", R"({"v_head_dim": 16})"},
      {"deepseek_v32", R"({"v_head_dim": 32})"}};
  for (std::uint64_t index = seed(); const auto& [family, changes] : kModels) {
    const ScratchFolder folder;
    write_resized_model(family, changes, folder.path());
    const ModelSpec spec = read_model_spec(Checkpoint(folder.path()));
    const ModelProfile whole(spec, {});
    const ModelProfile half(spec, {}, {{1, 1}});
    for (int layer = 0; layer < whole.layers(); ++layer) {
      const auto work = [&](const ModelProfile& profile) {
        return profile.layer(layer).work.key_operations +
               profile.layer(layer).work.state_operations;
      };
      EXPECT_LT(work(half), work(whole)) << family << ", layer " << layer;
    }
    precision = kPrecisions[(index + layout.ranks()) % kPrecisions.size()];
    check(folder.path(), {4, 100, 12, 2, false}, index++);
  }
}

TEST_F(Layouts, SharesKeepTheLevelsAndTheInputOrderOfQuantizedFiles) {
  if (layout.tensor_size == 1 || layout.stages > 1) GTEST_SKIP() << "it takes one split stage";
  precision = Precision::kStored;
  for (const char* method :
       {"gptq_act_order", "gptq_dynamic", "awq", "ct_mixed", "ct_nvfp4", "ct_fp8_block"})
    check(fixtures() / "quantized" / method, {3, 40, 6, 1, false}, seed());
  EXPECT_GT(coverage["rows compared"], 0);
}

TEST_F(Layouts, ContextsOfSeveralSpansOnEachShard) {
  if (layout.group_size == 1) GTEST_SKIP() << "it takes context parallelism";
  const Scale scale{5, 990, 30, 3, false, false, true};
  check(trained_fixture("llama"), scale, seed(), {}, {.drafter = trained_fixture("eagle3")});
  check(trained_fixture("deepseek_v3"), scale, seed() + 1);
  check(tiny_model("gemma4"), {3, 800, 10, 2, false}, seed() + 2);
  // Drafts that reach from one shard's span into the next one's.
  compare_with_one_process("llama", "eagle3", 512, {245, 250, 253, 255, 256, 506, 510}, 16);
  for (const char* what : {"partials of a shard", "pages fetched from shards", "branches of drafts",
                           "tokens from the prefix cache", "evictions"}) {
    EXPECT_GT(coverage[what], 0) << what;
  }
}

TEST_F(Layouts, EveryDrafter) {
  check_trained_drafters({7, 100, 40, 4, false, false, true});
  for (const char* drafter : {"medusa", "eagle", "eagle3"}) {
    EXPECT_GT(coverage[fmt::format("tokens accepted in {} trees", drafter)], 0) << drafter;
    EXPECT_GT(coverage[fmt::format("tokens rejected in {} trees", drafter)], 0) << drafter;
  }
}

TEST_F(Layouts, GrammarsAndThinkingBudgets) { check_rules(3); }

TEST_F(Layouts, SevenLayers) {
  check(trained_fixture("llama"), {4, 300, 16, 3, false, false, true, 7}, seed());
  EXPECT_GT(coverage["rows compared"], 0);
}

TEST_F(Layouts, FixedDraftsAreThoseOfOneProcess) {
  std::vector<int> lengths(20);
  std::iota(lengths.begin(), lengths.end(), 1);
  for (const int chunk : {7, 512}) {
    for (const char* mtp : {"deepseek_v3", "qwen3_5"})
      compare_with_one_process(mtp, "", chunk, lengths, 10);
    for (const char* drafter : {"eagle1", "eagle3", "medusa_v2"}) {
      compare_with_one_process("llama", drafter, chunk, lengths, 10);
    }
  }
  for (const char* drafter : {"eagle3_speculators", "mtp_attached", "dflash", "deepseek_v3"}) {
    compare_with_one_process("llama", drafter, 7, {1, 5, 16, 20}, 10);
  }
  EXPECT_GT(coverage["tokens accepted in eagle3 trees"], 0);
  if (layout.stages <= 2) {
    EXPECT_GT(coverage["tokens accepted in mtp trees"], 0);
  }
}

TEST_F(Layouts, ALongPromptAfterAFirstStageOfOneLayer) {
  EXPECT_TRUE(compare_with_one_process("llama", "", 64, {500}, 4));
}

TEST_F(Layouts, EachRankTakesItsShareOfAPromptAndOfTheDraftersPassOverIt) {
  constexpr int kTokens = 203;
  const int members = layout.group_size;
  for (const auto& [model, drafter] :
       {std::pair("deepseek_v3", ""), {"qwen3_5", ""}, {"llama", "eagle1"}, {"llama", "eagle3"}}) {
    coverage.clear();
    if (!compare_with_one_process(model, drafter, 512, {kTokens}, 1)) continue;
    std::vector<std::uint64_t> stage_rows(layout.stages);
    std::uint64_t drafter_rows = 0;
    for (int rank = 0; rank < layout.ranks(); ++rank) {
      const std::uint64_t rows = coverage[fmt::format("rows of rank {}", rank)];
      const std::uint64_t drafters = coverage[fmt::format("drafter's rows of rank {}", rank)];
      EXPECT_NEAR(rows, 1.0 * kTokens / members, 0.99) << model << ", rank " << rank;
      const bool helps = layout.stage_of(rank) == 0 && layout.share_of(rank) == 0;
      EXPECT_NEAR(drafters, members > 1 && helps ? 1.0 * kTokens / members : 0, 1.5)
          << model << ", rank " << rank;
      stage_rows[layout.stage_of(rank)] += rows;
      drafter_rows += drafters;
    }
    // Nothing is padded, and nothing is computed twice.
    EXPECT_EQ(stage_rows, std::vector<std::uint64_t>(layout.stages, kTokens * layout.tensor_size));
    EXPECT_EQ(drafter_rows, members > 1 ? kTokens : 0);
  }
}

// These take all ranks for one kind of parallelism, whatever the arguments say. Each model runs
// with rank 0 on either device.
class GpuRanks : public Layouts {
 protected:
  void SetUp() override {
    if (!cuda::has_driver()) GTEST_SKIP() << "there is no GPU, and no emulation is named";
    on_gpu = true;
    layout = {};
  }

  void expect_coverage(std::initializer_list<const char*> paths) {
    for (const char* what : paths) EXPECT_GT(coverage[what], 0) << what;
    for (const char* what : {"trials with rank 0 on a GPU", "bytes from the GPUs of other ranks"})
      EXPECT_GT(coverage[what], 0) << what;
  }
};

TEST_F(GpuRanks, TensorParallel) {
  layout.tensor_size = network->size();
  precision = kPrecisions[(seed() + 2) % kPrecisions.size()];
  check_families({3, 30, 6, 2, false, true}, {8, 3});
  const ScratchFolder folder;
  write_resized_model("llama",
                      R"({"head_dim": 32, "num_attention_heads": 6, "num_key_value_heads": 2})",
                      folder.path());
  check(folder.path(), {3, 20, 6, 2, false, true}, seed());
  precision = Precision::kStored;
  check_files({3, 20, 6, 2, false, true});
  expect_coverage({"sequences beside another adapter"});
}

TEST_F(GpuRanks, ShardedCache) {
  layout.group_size = network->size();
  for (const int length : {253, 300}) compare_with_one_process("deepseek_v3", "", 512, {length}, 8);
  check(tiny_model("gpt_oss"), {2, 300, 8, 2, false, true}, seed());
  expect_coverage({"partials of a shard", "pages fetched from shards"});
}

TEST_F(GpuRanks, Pipeline) {
  layout.stages = network->size();
  check(trained_fixture("llama"), {3, 30, 8, 2, false, true, true}, seed(), {},
        {.drafter = trained_fixture("eagle3")});
  expect_coverage({"steps that overlap"});
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const int group_size = argc > 1 ? std::stoi(argv[1]) : 1;
  const int tensor_size = argc > 2 ? std::stoi(argv[2]) : 1;
  tandem::Network network({300, 1, [](int /*rank*/) { std::abort(); }});
  if (network.rank() > 0) {
    tandem::follow_trials(network);
    return 0;
  }
  tandem::Layouts::job().network = &network;
  tandem::Layouts::job().layout = {.stages = network.size() / group_size / tensor_size,
                                   .group_size = group_size,
                                   .tensor_size = tensor_size};
  const int status = RUN_ALL_TESTS();
  tandem::end_trials(network);
  return status;
}
