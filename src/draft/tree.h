#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "engine/draft_counts.h"

namespace tandem {

// A drafter's case for a token: the probability that it is accepted, if those before it are.
struct Proposal {
  static constexpr int kBuckets = 16;

  DrafterKind drafter = kNgram;
  int bucket = 0;        // proposals in one bucket are wrong by about the same factor
  float prior = 0;       // as the drafter puts it
  float acceptance = 0;  // as calibrated by experience
};

// What may follow a sequence's last token, which is node 0. A parent comes before its children.
class DraftTree {
 public:
  static constexpr int kMostDepth = 32;
  static constexpr int kMostNodes = 128;
  static constexpr int kNone = -1;

  struct Node {
    TokenId token = 0;
    int parent = kNone;
    int depth = 0;
    float chance = 1;  // that it is accepted
    // The surer one first. The second is 0 unless two drafters agree.
    std::array<Proposal, 2> proposals{};
    bool chosen = false;  // for verification
    int row = kNone;      // in the step that verifies it, counted from the root's
  };

  DraftTree() { reset(0); }

  // Leaves only the root.
  void reset(int depth_limit);
  int depth_limit() const { return depth_limit_; }
  // Returns the node, or kNone if there is no room.
  int add(int parent, TokenId token, const Proposal& proposal);
  int child(int parent, TokenId token) const;
  // The chance of the likeliest child, if the parent is accepted.
  float best_acceptance(int parent) const;
  // What a new node has to beat to be among the `count` likeliest.
  float chance_to_beat(int count) const;
  // Steps from the node that has been reached to its child with this token, if that has a row.
  // Returns the row.
  std::optional<int> follow(TokenId token);
  int reached() const { return reached_; }
  // Given the tokens that really followed.
  ByDrafter<DraftCount> count(std::span<const TokenId> followed) const;

  int size() const { return static_cast<int>(nodes_.size()); }
  Node& operator[](int index) { return nodes_[index]; }
  const Node& operator[](int index) const { return nodes_[index]; }

 private:
  std::vector<Node> nodes_;
  int reached_ = 0;
  int depth_limit_ = 0;
};

}  // namespace tandem
