#pragma once

#include <array>
#include <string_view>

namespace tandem {

enum DrafterKind { kNgram, kMtp, kMedusa, kEagle, kEagle3, kGrammar, kDrafterKinds };

template <typename T>
using ByDrafter = std::array<T, kDrafterKinds>;

inline constexpr ByDrafter<std::string_view> kDrafterNames = {"ngram", "mtp",    "medusa",
                                                              "eagle", "eagle3", "grammar"};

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

}  // namespace tandem
