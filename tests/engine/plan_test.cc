#include "assembly/plan.h"

#include <gmock/gmock.h>

#include "assembly/device_spread.h"
#include "assembly/layout_survey.h"
#include "base/error.h"
#include "support/configs.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::int64_t kGiB = 1 << 30;

template <typename T>
testing::Matcher<T> between(T least, T most) {
  return testing::AllOf(testing::Ge(least), testing::Le(most));
}

// Llama 3.1 8B: 7.5 billion weights at 8.5 bits, and 128 KiB of cache for a token.
ModelSpec llama_8b(int context = 131072, const std::string& family = R"("model_type": "llama")") {
  return spec_of("{" + family + R"(, "vocab_size": 128256, "hidden_size": 4096,
    "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
    "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": )" +
                 std::to_string(context) + "}");
}

Blueprint with(const ModelSpec& spec, const EngineOptions& options) {
  return {Checkpoint("none"), options, spec};
}

TEST(Plan, FitsTheContextToMemoryOrGivesARemedy) {
  const ModelSpec spec = llama_8b();
  EXPECT_EQ(make_plan(with(spec, {}), 64 * kGiB).weight_bytes, 7'504'658'432 * 17 / 16);
  EXPECT_EQ(make_plan(with(spec, {}), 64 * kGiB).limits.max_total_tokens, 131072);
  EXPECT_NEAR(make_plan(with(spec, {.threads = 2}), 16 * kGiB).limits.max_total_tokens, 34'500,
              300);
  EXPECT_EQ(
      make_plan(with(spec, {.max_total_tokens = 60'000}), 16 * kGiB).model.cache.front().pages,
      3750);
  EXPECT_EQ(make_plan(with(spec, {.kv_cache_tokens = 1024}), 16 * kGiB).limits.max_total_tokens,
            1024);

  const auto refused = [&](const EngineOptions& options, std::int64_t memory, const char* text) {
    EXPECT_THAT([&] { make_plan(with(spec, options), memory); },
                ThrowsMessage<Error>(HasSubstr(text)));
  };
  refused({}, 6 * kGiB, "needs 7.6 GiB at int8, but 6.0 GiB is available. Try --precision int4");
  refused({.precision = Precision::kF32}, 16 * kGiB, "Try --precision bf16");
  refused({.max_batch_prefill_tokens = 32768}, 9 * kGiB, "Lower --max-batch-prefill-tokens");
  refused({}, kGiB, "Use a smaller model");
  refused({.max_total_tokens = 100'000}, 16 * kGiB, "Lower --max-total-tokens");
  refused({.max_total_tokens = 200'000}, 64 * kGiB, "131072 positions");
  refused({.max_total_tokens = 100, .kv_cache_tokens = 32}, 64 * kGiB, "cannot hold one request");
}

TEST(Plan, ExpertsArePagedIfTheWeightCacheCanHoldThem) {
  // Mixtral 8x7B: 44.6 GiB of experts at int8, of which a token takes a quarter.
  const Blueprint mixtral = with(llama_8b(32768, R"("model_type": "mixtral", "num_local_experts": 8,
        "num_experts_per_tok": 2)"),
                                 {});
  EXPECT_EQ(make_plan(mixtral, 64 * kGiB, 64 * kGiB).paged_bytes, 0);
  const Plan paged = make_plan(mixtral, 24 * kGiB, 64 * kGiB);
  EXPECT_EQ(paged.paged_bytes, std::int64_t{32} * 8 * 3 * 4096 * 14336 * 17 / 16);
  EXPECT_THAT(paged.cache_bytes, between(kGiB, 2 * kGiB));
  EXPECT_NEAR(make_plan(mixtral, 16 * kGiB, 64 * kGiB).limits.max_total_tokens, 8192, 16);
  EXPECT_THAT([&] { make_plan(mixtral, 24 * kGiB, 40 * kGiB); },
              ThrowsMessage<Error>(HasSubstr("paged from a weight cache of 46.")));
  EXPECT_THROW(make_plan(mixtral, 12 * kGiB, 64 * kGiB), Error);
  EXPECT_THROW(make_plan(with(llama_8b(), {}), 6 * kGiB, 64 * kGiB), Error);

  // The weights fit, but not with these 4 GiB of keys and values.
  EXPECT_EQ(make_plan(mixtral, 48 * kGiB, 64 * kGiB).paged_bytes, 0);
  const Plan longest =
      make_plan(with(mixtral.spec, {.max_total_tokens = 32768}), 48 * kGiB, 64 * kGiB);
  EXPECT_EQ(longest.paged_bytes, paged.paged_bytes);
  EXPECT_EQ(longest.limits.max_total_tokens, 32768);
}

TEST(Plan, AnAdapterHasItsOwnContextWithinTheFlagAndThePool) {
  ModelSpec spec = llama_8b(1000);
  spec.adapters = {{}, {.context = 4000}, {.context = 500}};
  const auto contexts = [&](const EngineOptions& options) {
    const EngineLimits limits = make_plan(with(spec, options), 64 * kGiB).limits;
    return std::vector{limits.context(0), limits.context(1), limits.context(2), limits.context(3)};
  };
  EXPECT_THAT(contexts({}), ElementsAre(1000, 1000, 4000, 500));
  EXPECT_THAT(contexts({.max_total_tokens = 3000}), ElementsAre(1000, 1000, 3000, 500));
  EXPECT_THAT(contexts({.max_total_tokens = 600}), ElementsAre(600, 600, 600, 500));
  EXPECT_THAT(contexts({.kv_cache_tokens = 1600}), ElementsAre(1000, 1000, 1600, 500));
  EXPECT_THROW(contexts({.max_total_tokens = 4001}), Error);
}

TEST(Plan, RecurrentStatesFitBesideEverythingElse) {
  // Three layers in four are recurrent.
  const ModelSpec spec = llama_8b(131072, R"("model_type": "qwen3_5_text")");
  for (const std::int64_t memory : {9 * kGiB, 16 * kGiB, 256 * kGiB}) {
    const Plan plan = make_plan(with(spec, {}), memory);
    const StateCounts states = plan.scheduler.cache.states;
    EXPECT_EQ(plan.scheduler.max_sequences, states.running);
    EXPECT_GT(states.snapshots, 0);
    EXPECT_EQ(plan.state_bytes, states.total() * 24LL * (32 * 128 * 128 + 3 * 8192) * 4);
    EXPECT_LT(plan.weight_bytes + plan.cache_bytes + plan.state_bytes, memory);
  }
  EXPECT_NO_THROW(make_plan(with(spec, {.threads = 2, .max_total_tokens = 131072}), 13 * kGiB));
  EXPECT_EQ(
      make_plan(with(spec, {.prefix_cache = false}), 16 * kGiB).scheduler.cache.states.snapshots,
      0);
  EXPECT_THAT([&] { make_plan(with(spec, {.max_snapshots = 500}), 16 * kGiB); },
              ThrowsMessage<Error>(HasSubstr("Lower --max-batch-size or --max-snapshots")));
}

TEST(Plan, WindowedLayersLeaveTheirMemoryToTheOthers) {
  const std::string qwen =
      R"("model_type": "qwen2", "sliding_window": 1024, "max_window_layers": 4)";
  const ModelSpec full = llama_8b(1 << 20, qwen);
  const ModelSpec mixed = llama_8b(1 << 20, qwen + R"(, "use_sliding_window": true)");
  const EngineOptions options{.threads = 2, .max_batch_size = 4};
  const Plan before = make_plan(with(full, options), 16 * kGiB);
  const Plan after = make_plan(with(mixed, options), 16 * kGiB);
  // Each of four sequences holds its window and a chunk of 512 rows, which may straddle a page.
  EXPECT_THAT(after.model.cache, ElementsAre(testing::FieldsAre(testing::_, std::nullopt, 1),
                                             testing::FieldsAre(4 * (96 + 1), 1024, 1)));
  EXPECT_NEAR(after.cache_bytes, before.cache_bytes, 4 << 20);
  EXPECT_GT(after.limits.max_total_tokens, 6 * before.limits.max_total_tokens);

  const Plan asked = make_plan(with(mixed, {.kv_cache_tokens = 16000}), 16 * kGiB);
  EXPECT_EQ(asked.model.cache.back().pages, 1000);
}

// `speed` is relative.
RankFacts host(int machine, std::int64_t memory, double speed = 1) {
  return {"host", machine, memory, 4, {speed * 20e9, speed * 500e9, speed * 100e9, 1e6}};
}

EngineOptions staged(int stages, int group_size = 1) {
  EngineOptions options;
  options.layout = {stages, group_size};
  return options;
}

std::vector<int> split_of(const EngineOptions& options, const std::vector<RankFacts>& ranks) {
  return make_spread(with(llama_8b(4096), options), ranks).layout.layer_split;
}

TEST(Spread, TheSplitFollowsSpeedAsFarAsMemoryAllows) {
  EXPECT_THAT(split_of(staged(2), {host(0, 64 * kGiB), host(1, 64 * kGiB)}),
              ElementsAre(between(15, 16), between(16, 17)));
  EXPECT_THAT(split_of(staged(2), {host(0, 64 * kGiB), host(1, 64 * kGiB, 3)}),
              ElementsAre(between(7, 8), between(24, 25)));
  // A layer takes 221 MiB, and 32 MiB for twice the context. 128 MiB are for the work.
  EXPECT_THAT(split_of(staged(2), {host(0, 64 * kGiB), host(1, 2 * kGiB, 3)}), ElementsAre(25, 7));
  // A group is as slow as its slowest member.
  EXPECT_THAT(split_of(staged(2, 2), {host(0, 64 * kGiB), host(1, 64 * kGiB), host(2, 64 * kGiB, 9),
                                      host(3, 64 * kGiB)}),
              ElementsAre(between(14, 16), between(16, 18)));
  // Ranks of one machine differ only by noise.
  EXPECT_THAT(split_of(staged(2), {host(0, 64 * kGiB), host(0, 64 * kGiB, 3)}),
              ElementsAre(between(15, 16), between(16, 17)));
}

TEST(Spread, HostsHoldTogetherWhatNoneHoldsAlone) {
  const ModelSpec spec = llama_8b();
  const auto plan_on = [&](const EngineOptions& options, const std::vector<RankFacts>& ranks) {
    return make_plan(with(spec, options), make_spread(with(spec, options), ranks).machines());
  };
  const std::vector three = {host(0, 3 * kGiB), host(1, 4 * kGiB), host(2, 3 * kGiB)};
  const Plan plan = plan_on(staged(3), three);
  EXPECT_EQ(plan.weight_bytes, make_plan(with(spec, {}), 64 * kGiB).weight_bytes);
  EXPECT_LT(plan.weight_bytes + plan.cache_bytes, 10 * kGiB);
  EXPECT_GT(plan.limits.max_total_tokens, 4096);

  const auto refused = [&](const EngineOptions& options, const std::vector<RankFacts>& ranks,
                           const char* text) {
    EXPECT_THAT([&] { plan_on(options, ranks); }, ThrowsMessage<Error>(HasSubstr(text)));
  };
  refused(staged(2), {three[0], three[1]}, "Add hosts");
  refused(staged(2), {host(0, 6 * kGiB), host(0, 6 * kGiB)}, "the host of rank 0 needs 7.8 GiB");
  EngineOptions options = staged(3);
  options.layout.layer_split = {1, 1, 30};
  refused(options, three, "the host of rank 2 needs");
  options.layout.layer_split = {1, 1, 1};
  refused(options, three, "adds up to 3 layers, but the model has 32");
  refused(staged(33), {}, "Lower --pipeline");

  // After a restart, open requests must find the context that they were promised.
  options = staged(3);
  options.kept_limits = plan.limits;
  EXPECT_EQ(plan_on(options, {host(0, 64 * kGiB), host(1, 64 * kGiB), host(2, 64 * kGiB)})
                .limits.max_total_tokens,
            plan.limits.max_total_tokens);
  options.kept_limits->max_total_tokens = 100'000;
  EXPECT_THAT(plan_on(options, three).limits.max_total_tokens,
              between(plan.limits.max_total_tokens * 2 - 16, 30'000));
}

RankOffer with_gpu(int machine, int index, double gib, bool demanded = false) {
  return {host(machine, 64 * kGiB),
          GpuFacts{index, "GPU", demanded, static_cast<std::int64_t>(gib * kGiB),
                   host(0, 0, 30).rates}};
}

TEST(Spread, EachGpuIsAMachineWithItsOwnMemoryAndSpeed) {
  const Blueprint blueprint = with(llama_8b(), staged(4));
  const Spread spread = spread_over_devices(
      blueprint,
      {with_gpu(0, 0, 24), with_gpu(0, 1, 16), with_gpu(0, 0, 23), {host(0, 64 * kGiB)}});
  const std::vector<Machine> machines = spread.machines();
  ASSERT_EQ(machines.size(), 3);
  EXPECT_EQ(machines[0].ranks.size(), 2);
  EXPECT_EQ(machines[0].memory, 23 * kGiB - kGiB / 2);
  EXPECT_EQ(machines[1].memory, 16 * kGiB - kGiB / 4);
  EXPECT_EQ(machines[2].memory, 64 * kGiB);
  EXPECT_EQ(spread.layout.layer_split.back(), 1);
}

TEST(Spread, GpusThatAreTooSmallGiveWayUnlessTheyAreDemanded) {
  const Blueprint blueprint = with(llama_8b(), staged(2));
  const auto devices = [&](const RankOffer& first, const RankOffer& second) {
    const Spread spread = spread_over_devices(blueprint, {first, second});
    return spread.ranks[0].device + " " + spread.ranks[1].device;
  };
  EXPECT_EQ(devices(with_gpu(0, 0, 6), with_gpu(1, 0, 6)), "cuda:0 cuda:0");
  // These hold the weights, but no useful context.
  EXPECT_EQ(devices(with_gpu(0, 0, 4.5), with_gpu(1, 0, 4.4)), "cuda:0 cpu");
  EXPECT_EQ(devices(with_gpu(0, 0, 0.4), with_gpu(1, 0, 0.3)), "cpu cpu");
  EXPECT_EQ(devices(with_gpu(0, 0, 2, true), with_gpu(1, 0, 2, true)), "cuda:0 cuda:0");
}

TEST(Spread, AContextThatNoSplitHoldsDoesNotSpoilTheSplit) {
  const Spread spread =
      make_spread(with(llama_8b(1 << 20), staged(2)), {host(0, 16 * kGiB), host(1, 16 * kGiB, 3)});
  EXPECT_LE(spread.layers_of(0).size(), 8);
}

std::vector<RankFacts> linked_hosts(int count, const Link& link, std::int64_t memory = 64 * kGiB) {
  std::vector<RankFacts> ranks(count);
  for (int machine = 0; RankFacts & rank : ranks) {
    rank = host(machine++, memory);
    rank.links.assign(count, link);
  }
  return ranks;
}

SpreadForecast forecast(const EngineOptions& options, const Link& link,
                        const SampleLoad& load = {}) {
  const Blueprint blueprint = with(llama_8b(4096), options);
  return forecast_spread(blueprint,
                         make_spread(blueprint, linked_hosts(options.layout.ranks(), link)), load);
}

EngineOptions in_shares(int count) {
  EngineOptions options;
  options.layout.tensor_size = count;
  return options;
}

TEST(Spread, SharesFollowSpeedOrElseMemory) {
  const auto shares = [](const std::vector<RankFacts>& ranks) {
    return make_spread(with(llama_8b(4096), in_shares(2)), ranks).layout.tensor_split;
  };
  EXPECT_THAT(shares({host(0, 64 * kGiB), host(1, 64 * kGiB, 1.1)}), ElementsAre(8, 8));
  EXPECT_THAT(shares({host(0, 64 * kGiB), host(1, 64 * kGiB, 4)}), ElementsAre(2, 8));
  EXPECT_THAT(shares({host(0, 8 * kGiB), host(1, 3 * kGiB, 4)}), ElementsAre(8, 3));
}

TEST(Spread, SharesAndShardsAddUpToTheModelAndItsCache) {
  const auto needs = [](const EngineOptions& options, const TensorShare& share = {}) {
    return footprint_of(with(llama_8b(), options), {{0, 32}, true, share}, 512, 1);
  };
  const Footprint whole = needs({});
  Footprint sum;
  for (int member = 0; member < 3; ++member) sum += needs({}, {{1, 1, 1}, member});
  EXPECT_EQ(sum.weight_bytes, whole.weight_bytes);
  // A page of 32 layers has 8 heads of 8 KiB in each, and one more for padding.
  EXPECT_EQ(whole.all_page_bytes(), (32 * 8 + 1) << 13);
  EXPECT_EQ(needs({}, {{1, 1}}).all_page_bytes(), (32 * 4 + 1) << 13);
  // A shard has half of the pages, and room for one layer of all.
  EXPECT_EQ(needs(staged(1, 2)).all_page_bytes(), whole.all_page_bytes() / 2 + (9 << 13));
  // Its 512 rows have two copies of 32 queries of 128 floats and a partial, beside those exchanged.
  EXPECT_EQ(needs(staged(1, 2)).working_bytes - whole.working_bytes,
            512 * 32 * 4 * (2 * 128 + 130) + (256 << 20));
}

TEST(Spread, TensorParallelismSpeedsOneStreamUpAsFarAsLatencyAllows) {
  const double four = forecast(in_shares(4), {}).decode;
  EXPECT_THAT(four / forecast({}, {}).decode, between(3.8, 4.0));
  // Four exchanges in each layer, one for the step and two for the head.
  EXPECT_NEAR(1 / forecast(in_shares(4), {.latency = 0.001}).decode, 1 / four + 0.131, 1e-6);
}

TEST(Spread, ShardsShareTheAttentionOfALongContext) {
  const auto added = [](const EngineOptions& options) {
    return 1 / forecast(options, {}, {16, 4095}).decode - 1 / forecast(options, {}, {16, 0}).decode;
  };
  EXPECT_NEAR(added(staged(1, 4)) / added({}), 0.25, 0.01);
}

TEST(LayoutSurvey, OneRankGetsTheCoresOfItsNeighbours) {
  const std::vector ranks(2, host(0, 64 * kGiB));
  const auto best = [&](const EngineOptions& options) {
    const LayoutSurvey survey(with(llama_8b(4096), options), ranks, ranks.front());
    return describe_layout(survey.best_for_one_stream()->layout);
  };
  EXPECT_EQ(best({}), "--pipeline 1");
  EXPECT_EQ(best({.threads = 4}), "--tensor-parallel 2");
}

TEST(LayoutSurvey, NamesTheBestThatFits) {
  const auto best = [](const Link& link, std::int64_t memory) {
    const std::vector<RankFacts> ranks = linked_hosts(4, link, memory);
    const LayoutSurvey survey(with(llama_8b(4096), {}), ranks, ranks.front());
    std::vector<std::string> names;
    for (const auto* each : {survey.best_for_one_stream(), survey.best_for_many_streams()})
      names.push_back(each != nullptr ? describe_layout(each->layout) : "none");
    return names;
  };
  EXPECT_THAT(best({10e9, 10e-6}, 64 * kGiB),
              ElementsAre("--tensor-parallel 4", "--tensor-parallel 4"));
  EXPECT_THAT(best({12e6, 5e-3}, 64 * kGiB), ElementsAre("--pipeline 1", "--pipeline 4"));
  EXPECT_THAT(best({12e6, 5e-3}, 3 * kGiB), ElementsAre("--pipeline 4", "--pipeline 4"));
  EXPECT_THAT(best({}, kGiB), ElementsAre("none", "none"));
}

TEST(Spread, APipelineAddsThroughputButNoSpeedForOneStream) {
  const SpreadForecast one = forecast(staged(1), {});
  const SpreadForecast four = forecast(staged(4), {});
  EXPECT_NEAR(four.decode / one.decode, 1, 0.01);
  EXPECT_THAT(four.prefill / one.prefill, between(3.0, 4.0));
  EXPECT_THAT(four.streams / one.streams, between(1.5, 4.0));
  EXPECT_THAT(forecast(staged(1, 4), {}).prefill / one.prefill, between(3.5, 4.01));
  // Each member receives three quarters of 128 KiB for a token, and rank 0 hands out as much of a
  // hidden state's 16 KiB.
  EngineOptions replicated = staged(1, 4);
  replicated.layout.shards_cache = false;
  EXPECT_NEAR(1 / forecast(replicated, {125'000}).prefill,
              ((96 + 12) << 10) / 125'000.0 + 1 / forecast(replicated, {}).prefill, 1e-3);
}

}  // namespace
}  // namespace tandem
