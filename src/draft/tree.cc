#include "draft/tree.h"

#include <algorithm>
#include <functional>

namespace tandem {
namespace {

float acceptance_of(const DraftTree::Node& node) {
  const auto& [first, second] = node.proposals;
  return first.acceptance + (1 - first.acceptance) * second.acceptance;
}

}  // namespace

void DraftTree::reset(int depth_limit) {
  nodes_.reserve(kMostNodes);
  nodes_.assign(1, {.chosen = true, .row = 0});
  reached_ = 0;
  depth_limit_ = std::min(depth_limit, kMostDepth);
}

int DraftTree::add(int parent, TokenId token, const Proposal& proposal) {
  const int known = child(parent, token);
  if (known == kNone) {
    if (size() == kMostNodes || nodes_[parent].depth >= depth_limit_) return kNone;
    nodes_.push_back({token,
                      parent,
                      nodes_[parent].depth + 1,
                      nodes_[parent].chance * proposal.acceptance,
                      {proposal}});
    return size() - 1;
  }
  auto& [first, second] = nodes_[known].proposals;
  second = proposal;
  if (second.acceptance > first.acceptance) std::swap(first, second);
  for (Node& node : std::span(nodes_).subspan(known)) {
    node.chance = nodes_[node.parent].chance * acceptance_of(node);
  }
  return known;
}

int DraftTree::child(int parent, TokenId token) const {
  for (int index = parent + 1; index < size(); ++index) {
    if (nodes_[index].parent == parent && nodes_[index].token == token) return index;
  }
  return kNone;
}

float DraftTree::best_acceptance(int parent) const {
  float best = 0;
  for (const Node& node : nodes_) {
    if (node.parent == parent) best = std::max(best, acceptance_of(node));
  }
  return best;
}

float DraftTree::chance_to_beat(int count) const {
  if (size() <= count) return 0;
  std::array<float, kMostNodes> chances{};
  std::ranges::transform(nodes_, chances.begin(), &Node::chance);
  std::nth_element(chances.begin(), chances.begin() + count, chances.begin() + size(),
                   std::greater());
  return chances[count];
}

std::optional<int> DraftTree::follow(TokenId token) {
  const int next = child(reached_, token);
  if (next == kNone || nodes_[next].row == kNone) return std::nullopt;
  reached_ = next;
  return nodes_[next].row;
}

ByDrafter<DraftCount> DraftTree::count(std::span<const TokenId> followed) const {
  ByDrafter<DraftCount> counts{};
  for (const Node& node : nodes_) counts[node.proposals[0].drafter].drafted += node.row > 0;
  int index = 0;
  for (const TokenId token : followed) {
    index = child(index, token);
    if (index == kNone || nodes_[index].row == kNone) break;
    ++counts[nodes_[index].proposals[0].drafter].accepted;
  }
  return counts;
}

}  // namespace tandem
