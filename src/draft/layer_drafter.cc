// Runs a DraftNet: first over the rows that the model has kept, which fills its part of their
// pages, then a depth at a time over its own guesses, each of which gets a spare page.

#include <algorithm>
#include <tuple>

#include "draft/branch_tables.h"
#include "draft/draft_net.h"

namespace tandem {
namespace {

constexpr int kMostExpanded = 512;  // nodes, in one step

class LayerDrafter final : public Drafter {
 public:
  LayerDrafter(const DraftTarget& target, const DrafterSpec& spec)
      : kind_(spec.kind),
        max_rows_(std::max(target.options.max_rows, kMostExpanded)),
        first_spare_page_(target.options.cache.front().pages),
        net_(target, spec, max_rows_, kMostExpanded),
        feedback_(target.backend.tensor(max_rows_ + kMostExpanded, net_.hidden_size())),
        branches_(kMostExpanded) {
    step_.rows.reserve(max_rows_);
    step_.sequences.reserve(max_rows_);
    step_.forks.reserve(kMostExpanded);
    sources_.reserve(max_rows_);
    guessers_.reserve(max_rows_ + kMostExpanded);
    candidates_.reserve(max_rows_ * DraftHead::kMostWidth);
  }

  DrafterKind kind() const override { return kind_; }

  void advance(std::span<const Progress> sequences, const Tensor& hidden_states,
               const DraftBudget& budget) override {
    guessers_.clear();
    candidates_.clear();
    branches_.clear();
    for (const Progress& sequence : sequences) {
      if (sequence.wants_draft) candidates_.push_back({&sequence, 0, kNoParent});
    }
    keep_worthwhile(1, budget);
    add_kept_rows(sequences);
    guess(hidden_states, true, budget);
    for (int depth = 2; !candidates_.empty(); ++depth) {
      keep_worthwhile(depth, budget);
      add_guessed_rows();
      guess(feedback_, false, budget);
    }
  }

 private:
  static constexpr int kNoParent = -1;

  // A node of a tree whose children are guessed. Its index in guessers_ is its row in feedback_.
  struct Guesser {
    const Progress* sequence;
    int node;
    int parent;
    std::span<const PageId> pages;

    DraftTree& tree() const { return sequence->draft->tree(); }
  };

  // What guessing at `depth` is expected to gain there, beyond the price of verifying it.
  double surplus(const Guesser& guesser, int depth, const DraftBudget& budget) const {
    const DraftTree& tree = guesser.tree();
    if (depth > budget.depth(tree)) return 0;
    const double expected = budget.fixed_tokens > 0
                                ? 1
                                : forecast_.at(depth) * (1 - tree.best_acceptance(guesser.node));
    return tree[guesser.node].chance * expected - budget.least_chance(tree) -
           budget.price(net_.attention_cost(std::ssize(guesser.sequence->tokens)), 1);
  }

  void keep_worthwhile(int depth, const DraftBudget& budget) {
    if (candidates_.empty()) return;
    std::erase_if(candidates_,
                  [&](const Guesser& each) { return surplus(each, depth, budget) <= 0; });
    const std::size_t room = kMostExpanded - branches_.size();
    if (depth > 1 && candidates_.size() > room) {
      std::ranges::sort(candidates_, {}, [](const Guesser& each) {
        return std::tuple(-each.tree()[each.node].chance, each.parent, each.node);
      });
      candidates_.resize(room);
    }
    double total = 0;
    for (const Guesser& each : candidates_) total += surplus(each, depth, budget);
    if (total > budget.price(net_.guessing_cost(), static_cast<int>(candidates_.size()))) return;
    candidates_.clear();
    forecast_.pass_over(depth);
  }

  void add_kept_rows(std::span<const Progress> sequences) {
    auto candidate = candidates_.begin();
    for (const Progress& sequence : sequences) {
      const int index = static_cast<int>(step_.sequences.size());
      step_.sequences.push_back({.pages = {sequence.pages}});
      for (int position = sequence.position; const int row : sequence.rows) {
        if (position + 1 == std::ssize(sequence.tokens)) break;
        step_.rows.push_back({sequence.tokens[position + 1], position, index});
        sources_.push_back(row);
        ++position;
      }
      if (candidate == candidates_.end() || candidate->sequence != &sequence) continue;
      step_.rows.back().read = true;
      (candidate++)->pages = sequence.pages;
    }
  }

  void add_guessed_rows() {
    for (Guesser& guesser : candidates_) {
      const DraftTree::Node& node = guesser.tree()[guesser.node];
      const int position = static_cast<int>(guesser.sequence->tokens.size()) - 2 + node.depth;
      const PageId spare = first_spare_page_ + branches_.size();
      guesser.pages =
          branches_.open(0, guessers_[guesser.parent].pages, position, {&spare, 1}, step_);
      step_.rows.push_back({node.token, position, static_cast<int>(step_.sequences.size()), true});
      step_.sequences.push_back({.pages = {guesser.pages}});
      sources_.push_back(guesser.parent);
    }
  }

  // Runs the step, whose read rows are the candidates', and makes their children the next ones.
  void guess(const Tensor& hidden, bool from_model, const DraftBudget& budget) {
    const int first = static_cast<int>(guessers_.size());
    const int count = static_cast<int>(candidates_.size());
    guessers_.insert(guessers_.end(), candidates_.begin(), candidates_.end());
    candidates_.clear();
    const auto guesses = step_.rows.empty()
                             ? std::span<const Likely>()
                             : net_.run(step_, hidden, sources_, from_model,
                                        feedback_.slice_rows(first, count), budget.width);
    step_.clear();
    sources_.clear();
    for (int i = 0; i < count; ++i) {
      add_children(first + i, guesses.subspan(i * budget.width, budget.width), budget);
    }
  }

  void add_children(int index, std::span<const Likely> guesses, const DraftBudget& budget) {
    const Guesser& guesser = guessers_[index];
    DraftTree& tree = guesser.tree();
    const int depth = tree[guesser.node].depth + 1;
    for (const Likely& guess : guesses) {
      const Proposal proposal = proposal_of(*guesser.sequence->draft, kind_, depth, guess);
      const bool best = &guess == &guesses.front();
      if (best) forecast_.add(depth, proposal.acceptance);
      const double chance = tree[guesser.node].chance * proposal.acceptance;
      if (guess.probability == 0 || (!best && chance < budget.least_chance(tree) / 2)) continue;
      const int child = tree.add(guesser.node, guess.index, proposal);
      if (child != DraftTree::kNone) candidates_.push_back({guesser.sequence, child, index});
    }
  }

  DrafterKind kind_;
  int max_rows_;
  PageId first_spare_page_;
  DraftNet net_;
  AcceptanceForecast forecast_;

  Tensor feedback_;
  BranchTables branches_;  // one for each spare page
  Step step_;
  std::vector<int> sources_;  // each row's hidden state
  std::vector<Guesser> guessers_;
  std::vector<Guesser> candidates_;
};

}  // namespace

std::unique_ptr<Drafter> load_layer_drafter(const DraftTarget& target, const DrafterSpec& spec) {
  return std::make_unique<LayerDrafter>(target, spec);
}

}  // namespace tandem
