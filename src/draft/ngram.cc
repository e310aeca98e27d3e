// Guesses that the text goes on as it did the last time that it ended like this.

#include <algorithm>
#include <utility>

#include "draft/drafters.h"
#include "draft/suffix_index.h"

namespace tandem {
namespace {

struct MatchClass {
  int least_length;
  float prior;
};

constexpr MatchClass kClasses[] = {{1, 0.12F}, {2, 0.25F}, {3, 0.4F},   {4, 0.5F},
                                   {5, 0.6F},  {7, 0.72F}, {11, 0.85F}, {20, 0.93F}};
constexpr int kClassCount = std::size(kClasses);
// A shorter match that disagrees with the longest is right this much less often.
constexpr float kDissent = 0.3F;
constexpr int kMatchesTried = 8;

struct Memory final : DrafterMemory {
  explicit Memory(int length) : index(length) {}
  SuffixIndex index;
};

Proposal proposal_of(const Draft& draft, int length, bool dissents) {
  int index = kClassCount - 1;
  while (kClasses[index].least_length > length) --index;
  return draft.weigh(kNgram, index + (dissents ? kClassCount : 0),
                     kClasses[index].prior * (dissents ? kDissent : 1));
}

// The first token is always added: whether it was right is learned for free.
void add_chain(const Progress& sequence, SuffixIndex::Match match, bool dissents,
               const DraftBudget& budget) {
  DraftTree& tree = sequence.draft->tree();
  // What runs into the end of the text repeats.
  const auto source = sequence.tokens.subspan(match.next);
  for (int depth = 0, node = 0; depth < budget.depth(tree); ++depth) {
    node = tree.add(node, source[depth % source.size()],
                    proposal_of(*sequence.draft, match.length + depth, dissents && depth == 0));
    if (node == DraftTree::kNone || tree[node].chance < budget.least_chance(tree)) return;
  }
}

void advance_one(const Progress& sequence, const DraftBudget& budget) {
  SuffixIndex& index = static_cast<Memory&>(*sequence.draft->memories[kNgram]).index;
  const auto end = std::min(sequence.tokens.size(), sequence.position + sequence.rows.size() + 1);
  while (std::cmp_less(index.size(), end)) index.append(sequence.tokens[index.size()]);
  if (!sequence.wants_draft) return;

  std::array<SuffixIndex::Match, kMatchesTried> room;
  int chains = 0;
  for (const SuffixIndex::Match match : index.find(room)) {
    if (sequence.draft->tree().child(0, sequence.tokens[match.next]) != DraftTree::kNone) continue;
    add_chain(sequence, match, chains > 0, budget);
    if (++chains == std::min(budget.width, 2)) break;
  }
}

class NgramDrafter final : public Drafter {
 public:
  explicit NgramDrafter(Host& host) : host_(host) {}

  DrafterKind kind() const override { return kNgram; }
  std::unique_ptr<DrafterMemory> open(int length) const override {
    return std::make_unique<Memory>(length);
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
