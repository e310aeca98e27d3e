// Drafts with DFlash's layers.

#include <numeric>

#include "checkpoint/drafter_files.h"
#include "draft/branch_tables.h"
#include "draft/depth_guesses.h"
#include "draft/dflash.h"
#include "draft/draft_sources.h"
#include "draft/state_fusion.h"
#include "draft/tree_grower.h"

namespace tandem {
namespace {

constexpr int kBlocksInAPass = 8;
// That a block can touch.
constexpr int kBlockPages = divide_up(DraftTree::kMostDepth, kPageTokens) + 1;

class BlockDrafter final : public Drafter {
 public:
  BlockDrafter(const DraftTarget& target, const DrafterSpec& spec)
      : backend_(target.backend),
        block_(*spec.block),
        first_spare_page_(target.options.cache.front().pages),
        tensors_(open_drafter_weights(*spec.folder)),
        model_tensors_(target.checkpoint.open_tensors()),
        space_(backend_, std::max(target.options.max_rows, kBlocksInAPass * block_.block_rows)),
        kit_{{&tensors_, {}, backend_, target.options.formats.weights},
             space_,
             needs_,
             spec.layer->hidden_size},
        layers_(kit_, block_.blocks),
        fusion_(kit_, static_cast<int>(spec.hidden_states.entering.size()), target.spec.hidden_size,
                spec.layer->norm),
        state_norm_(kit_, "hidden_norm", spec.layer->norm),
        final_norm_(load_norm(kit_.weights, "norm", kit_.hidden_size, spec.layer->norm)),
        embedding_(find_draft_embedding(sources(target, spec), "", kit_.hidden_size)),
        head_(load_draft_head(sources(target, spec), kit_.hidden_size)),
        context_(space_, needs_, beside_first_group(target.options, kBlocksInAPass * kBlockPages),
                 {}, {{}, space_.max_rows()}),
        states_(space_.tensor("states", spec.hidden_states.width(target.spec.hidden_size))),
        hidden_(space_.tensor("hidden", kit_.hidden_size)),
        cost_{head_.cost() + spec.layer->cost.work.matrices,
              {spec.layer->cost.work.key_operations / 2, spec.layer->cost.work.key_bytes},
              static_cast<int>(block_.blocks.size())},
        branches_(kBlocksInAPass) {
    tensors_.require_all_used();
    step_.rows.reserve(space_.max_rows());
    step_.sequences.reserve(space_.max_rows());
    step_.forks.reserve(space_.max_rows());
    sources_.reserve(space_.max_rows());
    tokens_.reserve(space_.max_rows());
    wanted_.reserve(space_.max_rows());
  }

  DrafterKind kind() const override { return kDflash; }
  void list_caches(CacheBytes& caches) const override { context_.list_caches(caches); }

  void advance(std::span<const Progress> sequences, const Tensor& hidden_states,
               const DraftBudget& budget) override {
    cache_kept_rows(sequences, hidden_states);
    choose_sequences(sequences, budget);
    for (std::span rest = wanted_; !rest.empty();) {
      const std::size_t count = std::min<std::size_t>(rest.size(), kBlocksInAPass);
      guess(rest.first(count), budget);
      rest = rest.subspan(count);
    }
  }

 private:
  DraftSources sources(const DraftTarget& target, const DrafterSpec& spec) {
    return {target.spec,
            spec,
            tensors_,
            kit_.weights,
            {model_tensors_.get(), {}, backend_, kit_.weights.format()},
            space_};
  }

  int depths() const { return block_.block_rows - block_.first_guessing_row; }

  void cache_kept_rows(std::span<const Progress> sequences, const Tensor& hidden_states) {
    step_.clear();
    sources_.clear();
    for (const Progress& sequence : sequences) {
      for (int position = sequence.position; const int row : sequence.rows) {
        step_.rows.push_back({0, position++, static_cast<int>(step_.sequences.size())});
        sources_.push_back(row);
      }
      step_.sequences.push_back({.pages = {sequence.pages}});
      if (sequence.moved) step_.forks.push_back({0, *sequence.moved});
    }
    context_.begin(step_);
    backend_.gather_rows(sources_, hidden_states, context_.rows_of(states_));
    fusion_.into(hidden_, states_, context_);
    layers_.cache(context_, state_norm_(hidden_).into(hidden_, context_));
  }

  void choose_sequences(std::span<const Progress> sequences, const DraftBudget& budget) {
    wanted_.clear();
    double total = 0;
    for (const Progress& sequence : sequences) {
      if (!sequence.wants_draft) continue;
      double surplus =
          -block_.block_rows * cost_.attention_price(budget, std::ssize(sequence.tokens));
      double chance = 1 - sequence.draft->tree().best_acceptance(0);
      for (int depth = 1; depth <= depths(); ++depth) {
        chance *= forecast_.at(depth);
        surplus += std::max(0.0, chance - budget.row);
      }
      if (surplus <= 0 && budget.fixed_tokens == 0) continue;
      wanted_.push_back(&sequence);
      total += surplus;
    }
    if (budget.fixed_tokens > 0 ||
        total > cost_.price(budget, static_cast<int>(wanted_.size()) * block_.block_rows))
      return;
    wanted_.clear();
    for (int depth = 1; depth <= depths(); ++depth) forecast_.pass_over(depth);
  }

  // In spare pages, so that there is nothing to take back.
  void add_block(const Progress& sequence) {
    const int first = static_cast<int>(sequence.tokens.size()) - 1;
    std::array<PageId, kBlockPages> spare{};
    std::iota(spare.begin(), spare.end(), first_spare_page_ + branches_.size() * kBlockPages);
    for (int row = 0; row < block_.block_rows; ++row) {
      tokens_.push_back(row == 0 ? sequence.tokens.back() : block_.mask_token);
      step_.rows.push_back({tokens_.back(), first + row, branches_.size(), true});
    }
    step_.sequences.push_back({.pages = {branches_.open(0, sequence.pages, first, spare, step_)}});
  }

  void guess(std::span<const Progress* const> sequences, const DraftBudget& budget) {
    step_.clear();
    tokens_.clear();
    branches_.clear();
    for (const Progress* sequence : sequences) add_block(*sequence);
    context_.begin(step_);
    const Tensor x = context_.rows_of(hidden_);
    backend_.embed(tokens_, embedding_, 1, x);
    layers_.forward(context_, x);
    const std::span<Likely> guesses = head_.guess(x, final_norm_, budget.guesses);
    std::array<std::span<Likely>, DraftTree::kMostDepth> by_depth;
    for (int row = block_.first_guessing_row; const Progress* sequence : sequences) {
      for (int i = 0; i < depths(); ++i)
        by_depth[i] = guesses.subspan((row + i) * budget.guesses, budget.guesses);
      const int count = std::min(depths(), budget.depth(sequence->draft->tree()));
      add_depth_guesses(*sequence, kDflash, std::span(by_depth).first(count), forecast_, budget);
      row += block_.block_rows;
    }
  }

  Backend& backend_;
  BlockDrafterSpec block_;
  PageId first_spare_page_;
  // An embedding is read from either.
  Safetensors tensors_;
  std::unique_ptr<TensorSource> model_tensors_;
  Workspace space_;
  LayerNeeds needs_;
  LayerKit kit_;
  DflashLayers layers_;
  StateFusion fusion_;
  Norm state_norm_;
  RmsNorm final_norm_;
  StoredTensor embedding_;
  DraftHead head_;
  StepContext context_;
  Tensor states_;
  Tensor hidden_;
  TreeGrower::PassCost cost_;
  AcceptanceForecast forecast_;

  BranchTables branches_;
  Step step_;
  std::vector<int> sources_;  // each kept row's hidden state
  std::vector<TokenId> tokens_;
  std::vector<const Progress*> wanted_;
};

}  // namespace

std::unique_ptr<Drafter> load_block_drafter(const DraftTarget& target, const DrafterSpec& spec) {
  return std::make_unique<BlockDrafter>(target, spec);
}

}  // namespace tandem
