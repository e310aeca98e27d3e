// Offers the text that a grammar forces. Only its spelling in tokens can be wrong.

#include "draft/drafters.h"

namespace tandem {
namespace {

constexpr float kPrior = 0.9F;
constexpr float kLastPrior = 0.5F;  // that token often runs on into the free text behind it

class GrammarDrafter final : public Drafter {
 public:
  DrafterKind kind() const override { return kGrammar; }

  void advance(std::span<const Progress> sequences, const Tensor& /*hidden_states*/,
               const DraftBudget& budget) override {
    for (const Progress& sequence : sequences) {
      int node = 0;
      for (const TokenId& token : sequence.jump_forward) {
        DraftTree& tree = sequence.draft->tree();
        if (node == DraftTree::kNone || tree[node].depth == budget.depth(tree)) break;
        const bool last = &token == &sequence.jump_forward.back();
        const int bucket = (last ? 2 : 0) + (node == 0 ? 1 : 0);
        node = tree.add(node, token,
                        sequence.draft->weigh(kGrammar, bucket, last ? kLastPrior : kPrior));
      }
    }
  }
};

}  // namespace

std::unique_ptr<Drafter> make_grammar_drafter() { return std::make_unique<GrammarDrafter>(); }

}  // namespace tandem
