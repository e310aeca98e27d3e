// Guesses that the text goes on as it did the last time that it ended like this.

#include <algorithm>
#include <utility>

#include "draft/copied_chain.h"
#include "draft/drafters.h"
#include "draft/suffix_index.h"

namespace tandem {
namespace {

constexpr int kMatchesTried = 8;

struct Memory final : DrafterMemory {
  explicit Memory(int length) : index(length) {}
  SuffixIndex index;
};

void advance_one(const Progress& sequence, const DraftBudget& budget) {
  SuffixIndex& index = static_cast<Memory&>(*sequence.draft->memories[kNgram]).index;
  const auto end = std::min(sequence.tokens.size(), sequence.position + sequence.rows.size() + 1);
  while (std::cmp_less(index.size(), end)) index.append(sequence.tokens[index.size()]);
  if (!sequence.wants_draft) return;

  std::array<SuffixIndex::Match, kMatchesTried> room;
  int chains = 0;
  for (const SuffixIndex::Match match : index.find(room)) {
    if (sequence.draft->tree().child(0, sequence.tokens[match.next]) != DraftTree::kNone) continue;
    add_copied_chain(*sequence.draft, kNgram,
                     {match.length, sequence.tokens.subspan(match.next), chains > 0, true}, budget);
    if (++chains == std::min(budget.width, 2)) break;
  }
}

class NgramDrafter final : public Drafter {
 public:
  explicit NgramDrafter(Host& host) : host_(host) {}

  DrafterKind kind() const override { return kNgram; }
  std::unique_ptr<DrafterMemory> open(const Request& request) override {
    constexpr int kUsualOutput = 2048;
    return std::make_unique<Memory>(static_cast<int>(request.prompt.size()) +
                                    std::min(request.max_tokens, kUsualOutput));
  }

  void advance(std::span<const Progress> sequences, const Tensor& /*hidden_states*/,
               const DraftBudget& budget) override {
    constexpr int kValuesWorthOfWork = 4096;
    host_.for_each_row(static_cast<int>(sequences.size()), kValuesWorthOfWork,
                       [&](int index) { advance_one(sequences[index], budget); });
  }

 private:
  Host& host_;
};

}  // namespace

std::unique_ptr<Drafter> make_ngram_drafter(Host& host) {
  return std::make_unique<NgramDrafter>(host);
}

}  // namespace tandem
