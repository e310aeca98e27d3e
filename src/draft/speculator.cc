#include "draft/speculator.h"

namespace tandem {
namespace {

std::unique_ptr<Drafter> load_drafter(const DraftTarget& target, const DrafterSpec& spec) {
  try {
    return spec.layer ? load_layer_drafter(target, spec) : load_medusa(target, spec);
  } catch (const Error& error) {
    fail("the {} drafter cannot be used: {}{}", kDrafterNames[spec.kind], error.what(),
         spec.folder ? "" : ", or serve without it: --speculate off");
  }
}

}  // namespace

std::unique_ptr<Draft> Speculator::open(DraftTree& tree, int expected_length, bool greedy,
                                        bool forced) {
  if (drafters_.empty()) return nullptr;
  tree.reset(0);
  Acceptance* shared = greedy ? &greedy_ : &sampled_;
  auto draft = std::make_unique<Draft>(tree, forced ? nullptr : shared);
  for (const auto& drafter : drafters_)
    draft->memories[drafter->kind()] = drafter->open(expected_length);
  return draft;
}

void Speculator::advance(std::span<const Progress> sequences, const Tensor& taps,
                         const Appetite& appetite) {
  for (const auto& drafter : drafters_) drafter->advance(sequences, taps, appetite);
}

Speculator load_speculator(const DraftTarget& target, bool ngram,
                           const std::optional<DrafterSpec>& learned) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  if (ngram || learned) drafters.push_back(make_grammar_drafter());
  if (ngram) drafters.push_back(make_ngram_drafter(target.cpu));
  if (learned) drafters.push_back(load_drafter(target, *learned));
  return Speculator(std::move(drafters));
}

}  // namespace tandem
