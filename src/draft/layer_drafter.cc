// Drafts with the one layer of MTP or of either EAGLE.

#include <algorithm>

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
        grower_(kind_, net_.cost(), max_rows_, kMostExpanded),
        feedback_(target.backend.tensor(max_rows_ + kMostExpanded, net_.state_size())),
        branches_(kMostExpanded) {
    step_.rows.reserve(max_rows_);
    step_.sequences.reserve(max_rows_);
    step_.forks.reserve(max_rows_);
    sources_.reserve(max_rows_);
  }

  DrafterKind kind() const override { return kind_; }
  void list_caches(CacheBytes& caches) const override { net_.context().list_caches(caches); }

  void advance(std::span<const Progress> sequences, const Tensor& hidden_states,
               const DraftBudget& budget) override {
    branches_.clear();
    grower_.begin(sequences);
    grower_.keep_worthwhile(budget);
    add_kept_rows(sequences);
    guess(hidden_states, true, budget);
    while (!grower_.candidates().empty()) {
      grower_.keep_worthwhile(budget);
      add_guessed_rows();
      guess(feedback_, false, budget);
    }
  }

 private:
  void add_kept_rows(std::span<const Progress> sequences) {
    auto candidate = grower_.candidates().begin();
    for (const Progress& sequence : sequences) {
      const int index = static_cast<int>(step_.sequences.size());
      step_.sequences.push_back({.pages = {sequence.pages}});
      if (sequence.moved) step_.forks.push_back({0, *sequence.moved});
      for (int position = sequence.position; const int row : sequence.rows) {
        if (position + 1 == std::ssize(sequence.tokens)) break;
        step_.rows.push_back({sequence.tokens[position + 1], position, index});
        sources_.push_back(row);
        ++position;
      }
      if (candidate == grower_.candidates().end() || candidate->sequence != &sequence) continue;
      step_.rows.back().read = true;
      (candidate++)->pages = sequence.pages;
    }
  }

  void add_guessed_rows() {
    for (TreeGrower::Guesser& guesser : grower_.candidates()) {
      const int position = guesser.position() - 1;
      const PageId spare = first_spare_page_ + branches_.size();
      guesser.pages =
          branches_.open(0, grower_.guessers()[guesser.parent].pages, position, {&spare, 1}, step_);
      step_.rows.push_back(
          {guesser.token(), position, static_cast<int>(step_.sequences.size()), true});
      step_.sequences.push_back({.pages = {guesser.pages}});
      sources_.push_back(guesser.parent);
    }
  }

  // Runs the step, whose read rows are the candidates'.
  void guess(const Tensor& hidden, bool from_model, const DraftBudget& budget) {
    const Tensor feedback = feedback_.slice_rows(static_cast<int>(grower_.guessers().size()),
                                                 static_cast<int>(grower_.candidates().size()));
    if (!step_.rows.empty()) {
      grower_.add_guesses(net_.run(step_, hidden, sources_, from_model, feedback, budget.guesses),
                          budget);
    }
    step_.clear();
    sources_.clear();
  }

  DrafterKind kind_;
  int max_rows_;
  PageId first_spare_page_;
  DraftNet net_;
  TreeGrower grower_;

  Tensor feedback_;        // a row for each guesser
  BranchTables branches_;  // one for each spare page
  Step step_;
  std::vector<int> sources_;  // each row's hidden state
};

}  // namespace

std::unique_ptr<Drafter> load_layer_drafter(const DraftTarget& target, const DrafterSpec& spec) {
  return std::make_unique<LayerDrafter>(target, spec);
}

}  // namespace tandem
