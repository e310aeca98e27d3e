// Faster, never different: a request's logits are those of its run alone on the scalar kernels,
// whatever the workload and the setting. Every feature that could break that adds its axis here.

#include <gtest/gtest.h>

#include <cstdlib>

#include "backends/cuda/gpu.h"
#include "exactness/checker.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

class Exactness : public testing::TestWithParam<Precision>, protected Checker {
 protected:
  Exactness() : Checker{GetParam()} {}
  void TearDown() override { print_coverage(); }
};

bool about_drafts(const std::string& counter) {
  return counter.find("draft") != counter.npos || counter.find("ed in ") != counter.npos;
}

TEST_P(Exactness, TinyModels) {
#ifdef __SANITIZE_ADDRESS__
  constexpr Scale kScale{7, 540, 40, 4, false};
#else
  constexpr Scale kScale{7, 540, 40, 4, true};
#endif
  check_families(kScale, {2, static_cast<int>(precision)});
  for (const auto& [what, count] : coverage) {
    if (!about_drafts(what)) {
      EXPECT_GT(count, 0) << what;
    }
  }
  EXPECT_GT(
      coverage["tokens accepted in ngram chains"] + coverage["tokens accepted in ngram trees"], 0);
}

TEST_P(Exactness, TrainedDrafters) {
  check_trained_drafters({7, 270, 40, 8, false, false, true});
  for (const auto& [what, count] : coverage) {
    if (about_drafts(what)) {
      EXPECT_GT(count, 0) << what;
    }
  }
  EXPECT_GT(coverage["preemptions"], 0);
  EXPECT_GT(coverage["pages and snapshots from the disk"], 0);
  EXPECT_GT(coverage["tokens from the prefix cache"], 0);
}

TEST_P(Exactness, FurtherDrafters) { check_further_drafters({7, 100, 30, 4, false, false, true}); }

TEST_P(Exactness, GrammarsAndThinkingBudgets) { check_rules(4); }

// TANDEM_CUDA_LIBRARY says whether a GPU runs these, or the emulation. The runs alone are the
// CPU's.
TEST_P(Exactness, OnTheGpuTinyModels) {
  if (!cuda::has_driver()) GTEST_SKIP() << "there is no GPU, and no emulation is named";
  on_gpu = true;
  check_families({5, 280, 12, 2, false}, {kPrecisions.size(), static_cast<int>(precision)});
  for (const char* what :
       {"graphs replayed", "layers left to the CPU", "layers whose experts were left to the CPU",
        "rows that gave only their best token", "sequences beside another adapter",
        "states resumed from a snapshot", "steps past a window", "tokens from the prefix cache"}) {
    EXPECT_GT(coverage[what], 0) << what;
  }
}

TEST_P(Exactness, OnTheGpuDraftersAndGrammars) {
  if (!cuda::has_driver()) GTEST_SKIP() << "there is no GPU, and no emulation is named";
  on_gpu = true;
  check_trained_drafters({4, 60, 16, 2, false, true, true});
  const Scale with_rules{4, 30, 30, 2, false, false, true, 1000, true};
  check(trained_fixture("llama"), with_rules, seed(), {}, {.drafter = trained_fixture("eagle3")});
  for (const char* what : {"branches of drafts", "tokens accepted in grammar drafts",
                           "tokens accepted in medusa trees", "tokens accepted in eagle trees",
                           "tokens accepted in mtp chains"}) {
    EXPECT_GT(coverage[what], 0) << what;
  }
}

TEST_P(Exactness, OnTheGpuFurtherDrafters) {
  if (!cuda::has_driver()) GTEST_SKIP() << "there is no GPU, and no emulation is named";
  on_gpu = true;
  check_further_drafters({4, 30, 10, 2, false, true, true});
}

TEST_P(Exactness, RealModel) {
  const char* checkpoint = std::getenv("TANDEM_REAL_MODEL");
  if (checkpoint == nullptr) GTEST_SKIP() << "tests/e2e runs this, with TANDEM_REAL_MODEL set";
  check(checkpoint, {1, 3, 2, 1, true}, seed());
  check(checkpoint, {3, 280, 8, 1, false, true}, seed());
  EXPECT_GT(coverage["spans folded by one thread"] + coverage["spans dealt out to threads"], 0);
  EXPECT_GT(coverage["steps with batch mates"], 0);
}

INSTANTIATE_TEST_SUITE_P(Precisions, Exactness, testing::ValuesIn(kPrecisions),
                         [](const auto& each) { return std::string(precision_name(each.param)); });

}  // namespace
}  // namespace tandem
