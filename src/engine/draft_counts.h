#pragma once

// What is reported of speculative decoding.

#include <array>
#include <string_view>

namespace tandem {

enum DrafterKind {
  kNgram,
  kMtp,
  kMedusa,
  kEagle,
  kEagle3,
  kGrammar,
  kModel,
  kHistory,
  kPrediction,
  kDflash,
  kDrafterKinds
};

template <typename T>
using ByDrafter = std::array<T, kDrafterKinds>;

inline constexpr ByDrafter<std::string_view> kDrafterNames = {
    "ngram",   "mtp",   "medusa",  "eagle",      "eagle3",
    "grammar", "model", "history", "prediction", "dflash"};

// Of tokens that were verified.
struct DraftCount {
  int drafted = 0;
  int accepted = 0;

  DraftCount& operator+=(const DraftCount& other) {
    drafted += other.drafted;
    accepted += other.accepted;
    return *this;
  }
};

inline DraftCount total_of(const ByDrafter<DraftCount>& counts) {
  DraftCount total;
  for (const DraftCount& count : counts) total += count;
  return total;
}

}  // namespace tandem
