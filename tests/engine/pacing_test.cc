// The scheduler and its cost model, on a made-up machine with a fake clock.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <list>

#include "assembly/plan.h"
#include "engine/forecast.h"
#include "support/configs.h"
#include "support/draws.h"

namespace tandem {
namespace {

// Llama 3.2 1B, on a machine with these rates.
constexpr KernelRates kRates{20e9, 600e9, 150e9, 1e6};

Blueprint one_billion(const EngineOptions& options = {},
                      const std::string& family = R"("model_type": "llama")") {
  return {Checkpoint("none"), options, spec_of("{" + family + R"(, "vocab_size": 128256,
    "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
    "num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": true})")};
}

CostModel costs_at(const KernelRates& rates) { return {ModelCost(one_billion().profile), rates}; }

// A plain roofline, which shares no formula with the cost model.
double true_seconds(const Step& step) {
  constexpr double kLayerWeights = 973e6;
  constexpr double kHeadWeights = 263e6;
  const auto product = [](double weights, double rows) {
    if (rows == 0) return 0.0;
    return std::max(weights * 1.06 / kRates.bytes_per_second,
                    2 * weights * rows / kRates.matrix_operations_per_second);
  };
  double keys = 0;
  for (const Step::Row& row : step.rows) keys += row.position + 1;
  return product(kLayerWeights, static_cast<double>(step.rows.size())) +
         product(kHeadWeights,
                 static_cast<double>(std::ranges::count_if(step.rows, &Step::Row::read))) +
         keys * 16 * 4 * 2048 / kRates.attention_operations_per_second;
}

class Simulation {
 public:
  explicit Simulation(const EngineOptions& options = {}, const KernelRates& measured = kRates)
      : scheduler_(with_pages(plan_steps(one_billion(options))), costs_at(measured), speculator_) {}

  const Sequence& add(int prompt, int output) {
    Sequence& sequence = sequences_.emplace_back();
    sequence.id = sequences_.size();
    sequence.tokens.assign(prompt, static_cast<TokenId>(sequence.id));
    sequence.first_read = prompt - 1;
    sequence.max_length = prompt + output;
    scheduler_.add(sequence);
    return sequence;
  }

  // Runs until the sequence has one more token, and returns the time that took.
  double await_token(const Sequence& sequence) {
    seconds.clear();
    errors.clear();
    rows.clear();
    for (const int known = sequence.known(); sequence.known() == known;) step();
    return std::reduce(seconds.begin(), seconds.end());
  }

  double slowdown = 1;
  // Of each step in the last wait.
  std::vector<double> seconds;
  std::vector<double> errors;
  std::vector<int> rows;

 private:
  static SchedulerOptions with_pages(SchedulerOptions options) {
    options.cache.groups = {{4096}};
    return options;
  }

  void step() {
    const Batch& batch = *scheduler_.schedule();
    const Step& step = batch.step;
    const double taken = true_seconds(step) * slowdown * draw_.between(95, 105) / 100;
    seconds.push_back(taken);
    errors.push_back(std::abs(scheduler_.expected_seconds(batch) / taken - 1));
    rows.push_back(static_cast<int>(step.rows.size()));
    scheduler_.learn(batch, taken);
    scheduler_.end_step();
    for (const Step::Row& row : step.rows) {
      Sequence& sequence = batch.sequence_of(row);
      if (row.read) sequence.tokens.push_back(0);
      if (sequence.known() == sequence.max_length) scheduler_.remove(sequence);
    }
  }

  Speculator speculator_;
  Scheduler scheduler_;
  Draws draw_{1};
  std::list<Sequence> sequences_;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double solo_seconds(const EngineOptions& options) {
  Simulation alone(options);
  return alone.await_token(alone.add(4000, 1));
}

// Returns the time of a step that only decodes it.
double start_a_stream(Simulation& simulation) {
  const Sequence& stream = simulation.add(10, 10'000);
  for (int i = 0; i < 30; ++i) simulation.await_token(stream);
  return simulation.await_token(stream);
}

TEST(Pacing, ALongPromptNeitherStallsAStreamNorIsSlowedMuch) {
  Simulation simulation;
  const double decode_step = start_a_stream(simulation);
  const double beside = simulation.await_token(simulation.add(4000, 1));
  EXPECT_LE(std::ranges::max(simulation.seconds), 4 * decode_step);
  EXPECT_GE(solo_seconds({}) / beside, 0.8);
  EXPECT_LE(median(simulation.errors), 0.1);
  EXPECT_GT(simulation.rows.front(), 1.5 * simulation.rows.end()[-2]) << "attention grows";
}

TEST(Pacing, AloneItTakesLongStepsAndMatchesAnyFixedBudget) {
  Simulation alone;
  const double automatic = alone.await_token(alone.add(4000, 1));
  EXPECT_NEAR(median(alone.seconds), 1, 0.1);
  for (const int budget : {16, 128, 512, 4096}) {
    EXPECT_LE(automatic, 1.05 * solo_seconds({.max_batch_prefill_tokens = budget})) << budget;
  }
}

TEST(Pacing, AShortPromptIsAnsweredInAShortStepBeforeALongOne) {
  Simulation simulation;
  const Sequence& long_one = simulation.add(6000, 1);
  EXPECT_LT(simulation.await_token(simulation.add(2, 1)), 0.3);
  EXPECT_EQ(long_one.known(), 6000);
}

TEST(Pacing, RealStepsCorrectRatesThatWereMeasuredWrong) {
  for (const KernelRates& measured :
       {KernelRates{60e9, 200e9, 150e9, 1e6}, KernelRates{7e9, 1800e9, 50e9, 1e6},
        KernelRates{20e9, 600e9, 600e9, 1e4}}) {
    Simulation simulation({}, measured);
    const double decode_step = start_a_stream(simulation);
    simulation.await_token(simulation.add(4000, 1));
    EXPECT_LE(median(simulation.errors), 0.1);
    simulation.await_token(simulation.add(4000, 1));
    EXPECT_LE(std::ranges::max(simulation.seconds), 4 * decode_step);
  }
}

TEST(Pacing, HoursOfDecodingDoNotSpoilThePriceOfAPrompt) {
  Simulation simulation;
  for (int request = 0; request < 300; ++request) {
    const Sequence& stream = simulation.add(1, 300);
    for (int token = 0; token < 300; ++token) simulation.await_token(stream);
  }
  const double decode_step = start_a_stream(simulation);
  simulation.await_token(simulation.add(4000, 1));
  EXPECT_LE(std::ranges::max(simulation.seconds), 4 * decode_step);
}

TEST(Pacing, FollowsAMachineThatSlowsDown) {
  Simulation simulation({.max_step_ms = 500});
  simulation.await_token(simulation.add(2000, 1));
  EXPECT_NEAR(median(simulation.seconds), 0.5, 0.05);
  simulation.slowdown = 2;
  simulation.await_token(simulation.add(2000, 1));
  EXPECT_NEAR(median(simulation.seconds), 0.5, 0.05);
}

TEST(Pacing, AFixedBudgetIgnoresTimeAndAnImpossibleTargetStillMakesProgress) {
  Simulation fixed({.max_batch_prefill_tokens = 1000});
  start_a_stream(fixed);
  fixed.await_token(fixed.add(2500, 1));
  EXPECT_THAT(fixed.rows, testing::ElementsAre(1001, 1001, 501));

  Simulation hurried({.max_step_ms = 0.001});
  hurried.await_token(hurried.add(100, 1));
  EXPECT_LT(std::ranges::max(hurried.seconds), 0.08);
}

TEST(Forecast, WithManyExpertsAPromptStillGetsRowsEnoughToShareThem) {
  const Blueprint mixture = one_billion(
      {}, R"("model_type": "mixtral", "num_local_experts": 256, "num_experts_per_tok": 8)");
  const CostModel costs(ModelCost(mixture.profile), kRates);
  EXPECT_EQ(make_forecast(costs, plan_steps(one_billion())).prompts_only.tokens, 512);
}

TEST(Forecast, FollowsTheRoofline) {
  const Forecast forecast = make_forecast(costs_at(kRates), plan_steps(one_billion()));
  EXPECT_NEAR(forecast.decode, 20e9 / 1.313e9, 0.5);
  EXPECT_NEAR(forecast.prefill, 600e9 / (2 * 973e6), 20);
  EXPECT_NEAR(forecast.prompts_only.tokens, forecast.prefill, 15);
  EXPECT_NEAR(forecast.beside_a_stream.seconds * forecast.decode, 3.2, 0.1);
}

}  // namespace
}  // namespace tandem
