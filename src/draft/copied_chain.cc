#include "draft/copied_chain.h"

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

Proposal weigh_match(const Draft& draft, DrafterKind drafter, int length, bool dissents) {
  int index = kClassCount - 1;
  while (kClasses[index].least_length > length) --index;
  return draft.weigh(drafter, index + (dissents ? kClassCount : 0),
                     kClasses[index].prior * (dissents ? kDissent : 1));
}

}  // namespace

void add_copied_chain(Draft& draft, DrafterKind drafter, const TextMatch& match,
                      const DraftBudget& budget) {
  DraftTree& tree = draft.tree();
  const int count = static_cast<int>(match.following.size());
  for (int depth = 0, node = 0; depth < budget.depth(tree) && (match.repeats || depth < count);
       ++depth) {
    node =
        tree.add(node, match.following[depth % count],
                 weigh_match(draft, drafter, match.length + depth, match.dissents && depth == 0));
    if (node == DraftTree::kNone || tree[node].chance < budget.least_chance(tree)) return;
  }
}

}  // namespace tandem
