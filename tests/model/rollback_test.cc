#include <gtest/gtest.h>

#include <numeric>

#include "model/run_model.h"
#include "support/draws.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

TEST(Rollback, ASnapshotOfAnyRowTakesBackTheRowsBehindIt) {
  constexpr int kRows = 21;
  constexpr StateId kOwn = kRows;
  const std::vector<PageId> pages{0, 1};
  Cpu cpu(supported_isas().back(), 2);
  const auto folder = tiny_model("qwen3_5");
  const std::unique_ptr<Backend> backend = cpu.open();
  Transformer model(*backend, Checkpoint(folder), spec_in(folder),
                    {{}, kRows + 1, {{2}}, kRows + 1});
  const auto last_logits = [&](std::span<const TokenId> tokens, int first, StateId resumed,
                               bool snapshots) {
    Step step{.sequences = {{0, {pages}, 0, kOwn, resumed}}};
    for (int i = first; i < std::ssize(tokens); ++i) {
      step.rows.push_back({tokens[i], i, 0, i + 1 == std::ssize(tokens), snapshots ? i : kNoState});
    }
    model.forward(step);
    const std::span<const float> logits = model.logits(0, 1).row(0);
    return std::vector(logits.begin(), logits.end());
  };

  const std::vector<TokenId> drafted = Draws(1).integers(kRows, model.vocab_size());
  for (const int kept : {1, 2, 16, kRows}) {
    std::vector<TokenId> tokens(drafted.begin(), drafted.begin() + kept);
    tokens.push_back(7);
    const std::vector<float> expected = last_logits(tokens, 0, kNoState, false);
    last_logits(drafted, 0, kNoState, true);
    EXPECT_EQ(last_logits(tokens, kept, kept - 1, false), expected) << kept;
    EXPECT_NE(last_logits(tokens, kept, kOwn, false), expected) << kept;
  }
}

}  // namespace
}  // namespace tandem
