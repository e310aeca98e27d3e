#include "engine/plan.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::int64_t kGiB = 1 << 30;

// Llama 3.1 8B: 7.5 billion weights at 8.5 bits, and 128 KiB of cache for a token.
ModelSpec llama_8b(int context = 131072) {
  return {.vocab_size = 128256,
          .hidden_size = 4096,
          .mlp_size = 14336,
          .heads = {32, 8, 128},
          .layers = std::vector<LayerSpec>(32),
          .usual_context = context,
          .longest_context = context};
}

TEST(Plan, FitsTheContextToMemoryOrGivesARemedy) {
  const ModelSpec spec = llama_8b();
  EXPECT_EQ(make_plan(spec, {}, 64 * kGiB).weight_bytes, 7'504'658'432 * 17 / 16);
  EXPECT_EQ(make_plan(spec, {}, 64 * kGiB).limits.max_total_tokens, 131072);
  EXPECT_NEAR(make_plan(spec, {.threads = 2}, 16 * kGiB).limits.max_total_tokens, 34'500, 300);
  EXPECT_EQ(make_plan(spec, {.max_total_tokens = 60'000}, 16 * kGiB).model.pages, 3750);
  EXPECT_EQ(make_plan(spec, {.kv_cache_tokens = 1024}, 16 * kGiB).limits.max_total_tokens, 1024);

  const auto refused = [&](const EngineOptions& options, std::int64_t memory, const char* text) {
    EXPECT_THAT([&] { make_plan(spec, options, memory); }, ThrowsMessage<Error>(HasSubstr(text)));
  };
  refused({}, 6 * kGiB, "needs 7.6 GiB at int8, but 6.0 GiB is available. Try --precision int4");
  refused({.precision = Precision::kF32}, 16 * kGiB, "Try --precision bf16");
  refused({.max_batch_prefill_tokens = 32768}, 9 * kGiB, "Lower --max-batch-prefill-tokens");
  refused({}, kGiB, "Use a smaller model");
  refused({.max_total_tokens = 100'000}, 16 * kGiB, "Lower --max-total-tokens");
  refused({.max_total_tokens = 200'000}, 64 * kGiB, "131072 positions");
  refused({.max_total_tokens = 100, .kv_cache_tokens = 32}, 64 * kGiB, "cannot hold one request");
}

TEST(Plan, AnAdapterHasItsOwnContextWithinTheFlagAndThePool) {
  ModelSpec spec = llama_8b(1000);
  spec.adapters = {{}, {.context = 4000}, {.context = 500}};
  const auto contexts = [&](const EngineOptions& options) {
    const EngineLimits limits = make_plan(spec, options, 64 * kGiB).limits;
    return std::vector{limits.context(0), limits.context(1), limits.context(2), limits.context(3)};
  };
  EXPECT_THAT(contexts({}), ElementsAre(1000, 1000, 4000, 500));
  EXPECT_THAT(contexts({.max_total_tokens = 3000}), ElementsAre(1000, 1000, 3000, 500));
  EXPECT_THAT(contexts({.max_total_tokens = 600}), ElementsAre(600, 600, 600, 500));
  EXPECT_THAT(contexts({.kv_cache_tokens = 1600}), ElementsAre(1000, 1000, 1600, 500));
  EXPECT_THROW(contexts({.max_total_tokens = 4001}), Error);
}

TEST(Plan, RecurrentStatesFitBesideEverythingElse) {
  ModelSpec spec = llama_8b();
  for (int i = 0; i < 24; ++i) spec.layers[i].recurrent = {16, 32, 128, 128, 4};
  for (const std::int64_t memory : {9 * kGiB, 16 * kGiB, 256 * kGiB}) {
    const Plan plan = make_plan(spec, {}, memory);
    const StateCounts states = plan.scheduler.cache.states;
    EXPECT_EQ(plan.scheduler.max_sequences, states.running);
    EXPECT_GT(states.snapshots, 0);
    EXPECT_EQ(plan.state_bytes, states.total() * 24LL * (32 * 128 * 128 + 3 * 8192) * 4);
    EXPECT_LT(plan.weight_bytes + plan.cache_bytes + plan.state_bytes, memory);
  }
  EXPECT_NO_THROW(make_plan(spec, {.threads = 2, .max_total_tokens = 131072}, 13 * kGiB));
  EXPECT_EQ(make_plan(spec, {.prefix_cache = false}, 16 * kGiB).scheduler.cache.states.snapshots,
            0);
  EXPECT_THAT([&] { make_plan(spec, {.max_snapshots = 500}, 16 * kGiB); },
              ThrowsMessage<Error>(HasSubstr("Lower --max-batch-size or --max-snapshots")));
}

}  // namespace
}  // namespace tandem
