#include "text/bpe/pre_tokenizer.h"

#include "text/bpe/byte_alphabet.h"

namespace tandem::bpe {
namespace {

bool stay_together(Split::Behavior behavior, bool left_matches, bool right_matches) {
  switch (behavior) {
    case Split::Behavior::kMergedWithPrevious:
      return !left_matches && right_matches;
    case Split::Behavior::kMergedWithNext:
      return left_matches && !right_matches;
    case Split::Behavior::kContiguous:
      return left_matches == right_matches;
    default:
      return false;
  }
}

template <typename Next>
void run(const Split& split, Piece piece, const Next& next) {
  std::size_t start = 0;
  bool last_matches = false;
  const auto cut_at = [&](std::size_t end) {
    if (split.behavior != Split::Behavior::kRemoved || !last_matches) {
      next({piece.text.substr(start, end - start), piece.starts_input && start == 0});
    }
    start = end;
  };
  split.pattern.scan(piece.text, [&](std::size_t begin, std::size_t /*end*/, bool is_match) {
    const bool matches = is_match != split.invert;
    if (!stay_together(split.behavior, last_matches, matches)) cut_at(begin);
    last_matches = matches;
  });
  cut_at(piece.text.size());
}

template <typename Next>
void run(const MarkSpaces& step, Piece piece, const Next& next) {
  const bool wants_prefix = step.prefix == MarkSpaces::Prefix::kAlways ||
                            (step.prefix == MarkSpaces::Prefix::kFirst && piece.starts_input);
  const bool has_prefix = piece.text.starts_with(' ') || piece.text.starts_with(step.marker);
  std::string marked = wants_prefix && !has_prefix ? step.marker : "";
  for (const char byte : piece.text) {
    if (byte == ' ') {
      marked += step.marker;
    } else {
      marked += byte;
    }
  }
  next({marked, piece.starts_input});
}

template <typename Next>
void run(const SpellBytes& /*step*/, Piece piece, const Next& next) {
  next({to_byte_alphabet(piece.text), piece.starts_input});
}

}  // namespace

void pre_tokenize(std::span<const PreTokenizerStep> steps, Piece piece,
                  const std::function<void(std::string_view word)>& emit) {
  if (piece.text.empty()) return;
  if (steps.empty()) {
    emit(piece.text);
    return;
  }
  const auto next = [&](Piece part) { pre_tokenize(steps.subspan(1), part, emit); };
  std::visit([&](const auto& step) { run(step, piece, next); }, steps.front());
}

}  // namespace tandem::bpe
