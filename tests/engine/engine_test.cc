#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <semaphore>

#include "backends/cpu/cpu.h"
#include "base/error.h"
#include "engine/local_engine.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

// Predicts each token's successor, and runs `before_step` first.
class CountingModel final : public Model {
 public:
  int vocab_size() const override { return kVocab; }
  std::optional<RemoteCost> finish(const Step& /*step*/) override { return RemoteCost(); }
  void start(const Step& step) override {
    before_step(step);
    logits_.clear();
    for (const Step::Row& row : step.rows) {
      if (!row.read) continue;
      logits_.resize(logits_.size() + kVocab);
      logits_[logits_.size() - kVocab + (row.token + 1) % kVocab] = 50;
    }
  }
  HostTensor read_logits(int first, std::span<LogitRow> rows) override {
    const HostTensor logits{&logits_[first * kVocab], static_cast<int>(rows.size()), kVocab,
                            kVocab};
    for (int row = 0; row < logits.rows; ++row) {
      rows[row].best =
          static_cast<TokenId>(std::ranges::max_element(logits.row(row)) - logits.row(row).begin());
    }
    return logits;
  }

  std::function<void(const Step&)> before_step = [](const Step&) {};

 private:
  static constexpr int kVocab = 100;
  std::vector<float> logits_;
};

class EngineTest : public testing::Test {
 protected:
  explicit EngineTest(std::chrono::milliseconds grace = std::chrono::hours(1)) : grace_(grace) {}

  // All of a request's events, joined.
  Event run(Request request) {
    const auto done = std::make_shared<std::promise<Event>>();
    const auto generation =
        engine_.generate(std::move(request), [done, whole = Event{}](Event event) mutable {
          if (!event.prompt_scores.empty()) whole.prompt_scores = event.prompt_scores;
          whole.tokens.insert(whole.tokens.end(), event.tokens.begin(), event.tokens.end());
          if (!event.finish) return;
          event.prompt_scores = whole.prompt_scores;
          event.tokens = whole.tokens;
          done->set_value(event);
        });
    return done->get_future().get();
  }

  static std::vector<TokenId> tokens(const Event& event) {
    std::vector<TokenId> ids(event.tokens.size());
    std::ranges::transform(event.tokens, ids.begin(), &ScoredToken::token);
    return ids;
  }

  std::chrono::milliseconds grace_;
  Cpu cpu_{Isa::kScalar, 2};
  CountingModel model_;
  std::atomic<double> now_ = 0;
  Speculator speculator_;
  StepRunner runner_{cpu_,        model_,
                     speculator_, {.cache = {{{8}}}, .max_prefill_rows = 55},
                     {},          [this] { return now_.load(); }};
  LocalEngine engine_{
      runner_, LazyTokenizer(Checkpoint("no such folder")), {64, model_.vocab_size(), 128}, grace_};
};

TEST_F(EngineTest, EndsAtAStopTokenAtMaxTokensOrAtTheContextsEnd) {
  const Event stopped = run({.prompt = {1}, .max_tokens = 9, .stop_tokens = {50, 4}});
  EXPECT_THAT(tokens(stopped), ElementsAre(2, 3, 4));
  EXPECT_EQ(stopped.finish, FinishReason::kStopToken);
  EXPECT_THAT(tokens(run({.prompt = {1}, .max_tokens = 2})), ElementsAre(2, 3));
  const Event full = run({.prompt = std::vector<TokenId>(61, 7), .max_tokens = INT_MAX});
  EXPECT_THAT(tokens(full), ElementsAre(8, 9, 10));
  EXPECT_EQ(full.finish, FinishReason::kLength);
  EXPECT_THAT(tokens(run({.prompt = {1}, .generated = {20, 21}, .max_tokens = 3})),
              ElementsAre(22));
}

TEST_F(EngineTest, ScoresAWholeContextAcrossChunksEvenWhenItIsCached) {
  std::vector<TokenId> prompt(64, 7);
  prompt[60] = 8;
  run({.prompt = prompt});
  const Event event = run({.prompt = prompt, .prompt_logprobs = 1});
  EXPECT_TRUE(event.tokens.empty());
  ASSERT_EQ(event.prompt_scores.size(), 63);
  for (int i = 0; i < 63; ++i) {
    EXPECT_EQ(event.prompt_scores[i].token, prompt[i + 1]);
    EXPECT_NEAR(event.prompt_scores[i].logprob, i == 59 ? 0 : -50, 1e-5);
    EXPECT_EQ(event.prompt_scores[i].top.at(0).token, prompt[i] + 1);
  }
}

TEST_F(EngineTest, RefusesWhatCannotRun) {
  EXPECT_THROW(run({.max_tokens = 1}), Error);
  EXPECT_THROW(run({.prompt = {100}, .max_tokens = 1}), Error);
  EXPECT_THROW(run({.prompt = {1}, .sampling = {.logit_bias = {{-1, 1}}}}), Error);
  EXPECT_THROW(run({.prompt = std::vector<TokenId>(64), .max_tokens = 1}), Error);
  EXPECT_TRUE(engine_.healthy());
}

TEST_F(EngineTest, CancelledWorkStopsWithinAStep) {
  std::binary_semaphore entered(0);
  std::binary_semaphore cancelled(0);
  int steps = 0;
  model_.before_step = [&](const Step& step) {
    if (step.sequences[0].id == 0 && ++steps == 3) {
      entered.release();
      cancelled.acquire();
    }
  };
  auto generation = engine_.generate({.prompt = {1}, .max_tokens = 60}, [](const Event&) {});
  entered.acquire();
  generation.reset();
  cancelled.release();
  EXPECT_EQ(run({.prompt = {1}, .max_tokens = 5}).tokens.size(), 5);
  EXPECT_EQ(steps, 3);
}

TEST_F(EngineTest, AFailedStepEndsEveryRequestAndShowsInHealth) {
  model_.before_step = [](const Step&) { throw std::runtime_error("out of cheese"); };
  EXPECT_THAT(run({.prompt = {1}, .max_tokens = 5}).error, HasSubstr("out of cheese"));
  EXPECT_FALSE(engine_.healthy());
  EXPECT_EQ(run({.prompt = {1}, .max_tokens = 5}).finish, FinishReason::kError);
}

class EngineDeathTest : public EngineTest {
 protected:
  EngineDeathTest() : EngineTest(std::chrono::milliseconds(1)) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }
};

TEST_F(EngineDeathTest, AFailedStepThenEndsTheProcess) {
  model_.before_step = [](const Step&) { throw std::runtime_error("out of cheese"); };
  const auto serve = [&] {
    run({.prompt = {1}, .max_tokens = 5});
    std::this_thread::sleep_for(std::chrono::minutes(1));
  };
  EXPECT_EXIT(serve(), testing::ExitedWithCode(EXIT_FAILURE), "");
}

TEST_F(EngineTest, AStuckStepShowsInHealthUntilItEnds) {
  std::vector<bool> health;
  model_.before_step = [&](const Step&) {
    for (const double seconds : {10, 100}) {
      now_ += seconds;
      health.push_back(engine_.healthy());
    }
  };
  std::binary_semaphore stepped(0);
  engine_.observe([&](const StepReport&) { stepped.release(); });
  run({.prompt = {1}, .max_tokens = 1});
  stepped.acquire();
  engine_.observe({});
  EXPECT_THAT(health, ElementsAre(true, false));
  now_ += 1000;
  EXPECT_TRUE(engine_.healthy());
}

TEST_F(EngineTest, ReportsEachStep) {
  model_.before_step = [&](const Step&) { now_ += 2; };
  std::vector<StepReport> reports;
  std::binary_semaphore emptied(0);
  engine_.observe([&](const StepReport& report) {
    reports.push_back(report);
    if (report.running == 0) emptied.release();
  });
  run({.prompt = std::vector<TokenId>(60, 7), .max_tokens = 2});
  emptied.acquire();
  engine_.observe({});
  const auto step = [](int prefill_rows, int decode_rows, int started, int kv_tokens) {
    return AllOf(Field(&StepReport::prefill_rows, prefill_rows),
                 Field(&StepReport::decode_rows, decode_rows),
                 Field(&StepReport::started_sequences, started),
                 Field(&StepReport::kv_tokens_in_use, kv_tokens),
                 Field(&StepReport::forward_seconds, 2));
  };
  EXPECT_THAT(reports, ElementsAre(step(55, 0, 1, 64), step(5, 0, 0, 64), step(0, 1, 0, 0)));
}

}  // namespace
}  // namespace tandem
