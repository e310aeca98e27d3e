#pragma once

#include <string_view>
#include <vector>

#include "service/history/turn.h"

namespace tandem::history {

// A history with a numbered mark in place of each text. Rendering it is cheap, and shows what a
// template would drop or move, however it trims or escapes real text. It keeps roles, ids,
// which texts are empty and which arguments are broken.
class Outline {
 public:
  explicit Outline(const Turns& turns);

  const Turns& turns() const { return turns_; }
  // The marks that are missing from `prompt`, or out of order in it.
  std::size_t count_lost(std::string_view prompt) const;

 private:
  std::string add_mark(int rank);

  Turns turns_;
  // For each mark. Those of one rank may come in any order, and kAnywhere before or after any.
  static constexpr int kAnywhere = -1;
  std::vector<int> ranks_;
};

}  // namespace tandem::history
