// Faster, never different: a request's logits are those of its run alone on the scalar kernels,
// whatever the workload and the setting. Every feature that could break that adds its axis here.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "exactness/trial.h"
#include "kernels/matrix.h"
#include "model/spec.h"
#include "support/draws.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

struct Scale {
  int requests;
  int longest_prompt;
  int longest_output;
  int settings_per_isa;
  bool scalar_reference;  // else the scalar kernels are too slow for more than a few tokens
  bool together = false;  // too few settings to leave it to chance that requests meet
  bool letters = false;   // prompts are of the few tokens that the trained models know
};

std::vector<TokenId> draw_text(Draws& draw, const Scale& scale, int length, int vocab_size) {
  constexpr int kLetters = 24;
  constexpr TokenId kFirstLetter = 35;
  std::vector<TokenId> text = draw.integers(length, scale.letters ? kLetters : vocab_size);
  for (TokenId& token : text) token += scale.letters ? kFirstLetter : 0;
  return text;
}

// Every other setting takes trees, where the model can.
void add_drafts(Draws& draw, int index, const std::optional<DrafterSpec>& drafter,
                Setting& setting) {
  SchedulerOptions& options = setting.scheduler;
  const bool recurrent = options.cache.states.running > 0;
  setting.drafter = drafter;
  setting.ngram = !drafter || draw.one_in(2);
  options.drafts = {draw.one_of({7, 128, 128}), draw.one_of({0, draw.between(1, 6), 32}),
                    recurrent || index % 2 == 1 ? 1 : draw.between(2, 4)};
  options.cache.states.drafts = recurrent ? options.drafts.max_rows : 0;
  options.cache.lookahead = drafter && drafter->layer ? 1 : 0;
}

Request draw_request(Draws& draw, const Scale& scale, int vocab_size,
                     const std::vector<TokenId>& stem, bool longest) {
  Request request;
  const int length = draw.between(longest ? scale.longest_prompt * 19 / 20 : 1,
                                  longest ? scale.longest_prompt : scale.longest_prompt / 4 + 1);
  request.prompt = draw_text(draw, scale, length, vocab_size);
  std::copy_n(stem.begin(), draw.one_of({0, length, draw.between(0, length)}),
              request.prompt.begin());
  request.max_tokens = draw.between(scale.longest_output / 2, scale.longest_output);
  request.seed = draw.bits();
  request.choice = draw.between(0, 2);
  request.sampling = {.repetition_penalty = draw.one_of({1.F, 1.3F}),
                      .frequency_penalty = draw.one_of({0.F, 0.5F}),
                      .share_penalty = draw.one_of({0.F, 2.F}),
                      .temperature = draw.one_of({0.F, 0.7F, 1.5F}),
                      .top_k = draw.one_of({0, 20}),
                      .top_p = draw.one_of({1.F, 0.9F}),
                      .min_p = draw.one_of({0.F, 0.02F}),
                      .typical_p = draw.one_of({1.F, 0.8F})};
  if (scale.letters && draw.one_in(3)) request.stop_tokens = draw_text(draw, scale, 1, vocab_size);
  request.logprobs_after_sampling = draw.one_in(2);
  if (draw.one_in(2)) request.logprobs = draw.between(0, 5);
  if (!longest && draw.one_in(4)) request.prompt_logprobs = draw.between(0, 2);
  return request;
}

class Exactness : public testing::TestWithParam<Precision> {
 protected:
  void check(const std::filesystem::path& checkpoint, const Scale& scale, std::uint64_t seed,
             const SpecOptions& options = {}, const DraftOptions& learned = {}) {
    SCOPED_TRACE(checkpoint.string() + ", seed " + std::to_string(seed));
    Draws draw(seed * kPrecisions.size() + static_cast<int>(GetParam()));
    const ModelSpec spec = read_model_spec(checkpoint, options);
    const int pages = divide_up(scale.longest_prompt + scale.longest_output, kPageTokens);
    const std::optional<DrafterSpec> drafter = read_drafter_spec(spec, learned, GetParam());
    const std::vector<TokenId> stem = draw_text(draw, scale, scale.longest_prompt, spec.vocab_size);
    std::vector<Arrival> arrivals(scale.requests);
    for (int i = 0; i < scale.requests; ++i) {
      arrivals[i].request = draw_request(draw, scale, spec.vocab_size, stem, i == 0);
      arrivals[i].request.adapter = draw.between(0, static_cast<int>(spec.adapters.size()));
    }

    std::vector<Isa> isas = supported_isas();
    if (!scale.scalar_reference && isas.size() > 1) isas.erase(isas.begin());
    Coverage ignored;
    const auto states = [&](int running, int snapshots) {
      return spec.recurrent_layers() > 0 ? StateCounts{running, snapshots} : StateCounts{};
    };
    const Setting alone{
        isas.front(), 1, {{pages, false, {}, states(1, 0)}, scale.longest_prompt, 1}};
    const auto expected = run_trial(checkpoint, spec, GetParam(), alone, arrivals, ignored);

    for (const Isa isa : isas) {
      for (int i = 0; i < (isa == Isa::kScalar ? 1 : scale.settings_per_isa); ++i) {
        Setting setting{
            isa,
            draw.between(1, 4),
            {.cache = {pages + draw.one_of({0, 0, 2, 4 * pages}), !draw.one_in(4), spec.window()},
             .max_prefill_rows = draw.one_of({draw.between(3, 70), 256, 1000}),
             .max_sequences = draw.one_of({2, 64, 64})},
            draw.bits()};
        setting.scheduler.cache.states =
            states(setting.scheduler.max_sequences, draw.one_of({2, 5}));
        if (draw.one_in(2)) {
          setting.scheduler.streaming = {draw.between(50, 400) / 1000.0, 3};
          setting.scheduler.prompts_only = {1, 12};
        }
        if (scale.letters || scale.together || !draw.one_in(3))
          add_drafts(draw, i, drafter, setting);
        if (scale.together) setting.scheduler.cache.pages = scale.requests * pages;
        for (Arrival& arrival : arrivals) {
          arrival.step =
              scale.together ? 0 : draw.one_of({0, draw.between(0, 2 * scale.longest_output)});
          arrival.resumed_after.reset();
          if (draw.one_in(5)) arrival.resumed_after = draw.between(1, scale.longest_output);
        }
        SCOPED_TRACE(testing::Message() << isa_name(isa) << ", setting " << i);
        compare(run_trial(checkpoint, spec, GetParam(), setting, arrivals, coverage_), expected);
      }
    }
  }

  void compare(const std::vector<Outcome>& actual, const std::vector<Outcome>& expected) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      for (const auto& [position, only] : expected[i].logit_bits) {
        const std::vector<std::uint32_t>& bits = only.front();
        ASSERT_GT(std::ranges::count(actual[i].logit_bits.at(position), bits), 0)
            << "request " << i << ", position " << position;
        ASSERT_NE(bits[0] & 0x7f800000, 0x7f800000) << "a logit is not finite";
        ++coverage_["rows compared"];
      }
      ASSERT_EQ(actual[i].tokens, expected[i].tokens);
      ASSERT_EQ(actual[i].prompt_scores, expected[i].prompt_scores);
    }
  }

  void TearDown() override {
    for (const auto& [what, count] : coverage_) std::cout << "  " << what << ": " << count << "\n";
    for (const Isa isa : {Isa::kAvx2, Isa::kAvx512, Isa::kAvx512Bf16}) {
      if (std::ranges::count(supported_isas(), isa) == 0) {
        std::cout << "  SKIPPED " << isa_name(isa) << ": this processor lacks it\n";
      }
    }
  }

  Coverage coverage_;
};

// Another --gtest_random_seed draws other workloads.
std::uint64_t seed() { return GTEST_FLAG_GET(random_seed); }

bool about_drafts(const std::string& counter) {
  return counter.find("draft") != counter.npos || counter.find("ed in ") != counter.npos;
}

std::vector<AdapterSource> adapters_of(const std::string& family) {
  std::vector<AdapterSource> adapters;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(tiny_adapters(family), none)) {
    adapters.push_back({entry.path().filename(), entry.path()});
  }
  std::ranges::sort(adapters, {}, &AdapterSource::name);
  return adapters;
}

TEST_P(Exactness, TinyModels) {
#ifdef __SANITIZE_ADDRESS__
  constexpr Scale kScale{7, 540, 40, 4, false};
#else
  constexpr Scale kScale{7, 540, 40, 4, true};
#endif
  std::uint64_t next_seed = seed() * kFamilies.size();
  for (const char* family : kFamilies) {
    check(tiny_model(family), kScale, next_seed++, {.adapters = adapters_of(family)});
  }
  for (const auto& [what, count] : coverage_) {
    if (!about_drafts(what)) {
      EXPECT_GT(count, 0) << what;
    }
  }
  EXPECT_GT(
      coverage_["tokens accepted in ngram chains"] + coverage_["tokens accepted in ngram trees"],
      0);
}

// The tiny models above draft too, but only these are often right.
TEST_P(Exactness, TrainedDrafters) {
  constexpr Scale kScale{7, 270, 40, 4, false, false, true};
  const auto folder = std::filesystem::path(TANDEM_FIXTURES) / "drafting";
  std::uint64_t next_seed = seed() * 8;
  for (const char* drafter : {"medusa_v1", "medusa_v2", "eagle1", "eagle3"}) {
    check(folder / "llama", kScale, next_seed++, {}, {.drafter = folder / drafter});
  }
  for (const char* model : {"deepseek_v3", "qwen3_5", "llama"})
    check(folder / model, kScale, next_seed++);
  for (const auto& [what, count] : coverage_) {
    if (about_drafts(what)) {
      EXPECT_GT(count, 0) << what;
    }
  }
  EXPECT_GT(coverage_["preemptions"], 0);
  EXPECT_GT(coverage_["tokens from the prefix cache"], 0);
}

TEST_P(Exactness, RealModel) {
  const char* checkpoint = std::getenv("TANDEM_REAL_MODEL");
  if (checkpoint == nullptr) GTEST_SKIP() << "tests/e2e runs this, with TANDEM_REAL_MODEL set";
  check(checkpoint, {1, 3, 2, 1, true}, seed());
  check(checkpoint, {3, 280, 8, 1, false, true}, seed());
  EXPECT_GT(coverage_["spans folded by one thread"] + coverage_["spans dealt out to threads"], 0);
  EXPECT_GT(coverage_["steps with batch mates"], 0);
}

INSTANTIATE_TEST_SUITE_P(Precisions, Exactness, testing::ValuesIn(kPrecisions),
                         [](const auto& each) { return std::string(precision_name(each.param)); });

}  // namespace
}  // namespace tandem
