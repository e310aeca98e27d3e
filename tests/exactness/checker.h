#pragma once

#include "exactness/trial.h"
#include "support/draws.h"

namespace tandem {

struct Scale {
  int requests;
  int longest_prompt;
  int longest_output;
  int settings_per_isa;
  bool scalar_reference;  // else the scalar kernels are too slow for more than a few tokens
  bool together = false;  // too few settings to leave it to chance that requests meet
  bool letters = false;   // prompts are of the few tokens that the trained models know
  int most_layers = 1000;
  bool rules = false;  // most requests have a grammar or a thinking budget
};

// Draws a workload, runs each request alone, and demands the same logits under drawn settings.
struct Checker {
  void check(const std::filesystem::path& checkpoint, const Scale& scale, std::uint64_t seed,
             const SpecOptions& options = {}, const DraftOptions& learned = {});
  // Takes every `turns`-th family, so that other runs can take the rest. The seed shifts which.
  struct Rotation {
    int turns = 1;
    int turn = 0;
  };
  void check_families(const Scale& scale, Rotation rotation);
  // The tiny models of the families draft too, but only these are often right.
  void check_trained_drafters(const Scale& scale);
  // Those whose weights are random, and small models.
  void check_further_drafters(const Scale& scale);
  // Quantized GGUF files in parts, with reordered inputs and with experts, and their adapters.
  void check_files(const Scale& scale);
  void check_rules(int settings_per_isa);
  void compare(const std::vector<Outcome>& actual, const std::vector<Outcome>& expected);
  void spread(Setting& setting, std::vector<int> split, int least_dealt_rows);
  void print_coverage() const;

  // Three precisions have an f16 cache, so one of them takes int8, as does the largest group.
  std::optional<CacheType> cache_type() const {
    if (precision == Precision::kInt4 || layout.group_size > 2) return CacheType::kInt8;
    return std::nullopt;
  }

  Precision precision = Precision::kInt8;
  Network* network = nullptr;
  Layout layout;
  Coverage coverage;
  bool on_gpu = false;  // all but the runs alone
  int gpu_turn = 0;     // says which ranks get the GPUs next
};

// Another --gtest_random_seed draws other workloads.
std::uint64_t seed();
std::filesystem::path trained_fixture(const std::string& name);
// Of the few tokens that those know.
std::vector<TokenId> draw_letters(Draws& draw, int length);

}  // namespace tandem
