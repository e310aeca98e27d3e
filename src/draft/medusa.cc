// Medusa: a small head for each further position, all on the hidden state of the last row.

#include <algorithm>

#include "checkpoint/drafter_files.h"
#include "draft/depth_guesses.h"
#include "draft/drafters.h"
#include "model/ends.h"

namespace tandem {
namespace {

constexpr int kMostHeads = 16;

std::string prefix_of(const TensorSource& tensors) {
  return tensors.contains_prefix(kMedusaPrefix) ? kMedusaPrefix : "";
}

std::string block_name(const TensorSource& tensors, int head, int block) {
  return fmt::format("{}{}.{}", prefix_of(tensors), head, block);
}

class Medusa final : public Drafter {
 public:
  Medusa(const DraftTarget& target, const DrafterSpec& spec)
      : backend_(target.backend),
        space_(backend_, target.options.max_rows * spec.heads),
        blocks_(spec.heads) {
    const int size = target.spec.hidden_size;
    const WeightFormat format = target.options.formats.weights;
    Safetensors tensors = open_drafter_weights(*spec.folder);
    const WeightLoader weights(&tensors, {}, backend_, format);
    // In the first version each head has an output matrix of its own.
    const bool own_outputs = tensors.contains(block_name(tensors, 0, spec.blocks) + ".weight");
    for (int head = 0; head < spec.heads; ++head) {
      for (int block = 0; block < spec.blocks; ++block) {
        blocks_[head].push_back(weights.pack_one(
            weights.linear(block_name(tensors, head, block) + ".linear", size, size, true)));
      }
      if (!own_outputs) continue;
      const auto output =
          weights.linear(block_name(tensors, head, spec.blocks), target.spec.vocab_size, size);
      outputs_.emplace_back(for_head(weights), space_, output.weight, spec.tokens);
    }
    for (const char* part : {"model.", "lm_head."}) tensors.skip(part);
    tensors.require_all_used();
    if (!own_outputs) {
      const auto model = target.checkpoint.open_tensors();
      outputs_.emplace_back(
          for_head(weights), space_, find_head({model.get(), {}, backend_, format}, target.spec),
          spec.tokens, true, DraftHead::Scaling{target.spec.logit_scale, target.spec.logit_cap});
    }

    block_cost_ = MatrixCost::of(size, std::int64_t{size} * spec.blocks, format);
    hidden_ = space_.tensor("hidden", size);
    gates_ = space_.tensor("gates", size);
    input_ = space_.activations("input", size, format);
    drafts_.reserve(target.options.max_rows);
    rows_.reserve(target.options.max_rows);
    guesses_.resize(spec.heads);
  }

  DrafterKind kind() const override { return kMedusa; }

  void advance(std::span<const Progress> sequences, const Tensor& hidden_states,
               const DraftBudget& budget) override {
    drafts_.clear();
    rows_.clear();
    for (const Progress& sequence : sequences) {
      if (!sequence.wants_draft) continue;
      drafts_.push_back(&sequence);
      rows_.push_back(sequence.rows.back());
    }
    const int heads = drafts_.empty() ? 0 : count_worthwhile_heads(budget);
    if (heads == 0) return;
    run_heads(heads, hidden_states, budget.guesses);
    for (int index = 0; index < std::ssize(drafts_); ++index) grow(index, heads, budget);
  }

 private:
  int count_worthwhile_heads(const DraftBudget& budget) {
    const int most = static_cast<int>(blocks_.size());
    if (budget.fixed_tokens > 0) return std::min(most, budget.fixed_tokens);
    const int rows = static_cast<int>(drafts_.size());
    const MatrixCost output = outputs_.front().cost();
    double chance = 1;
    double surplus = 0;
    double best_surplus = 0;
    int best = 0;
    for (int heads = 1; heads <= most; ++heads) {
      chance *= forecast_.at(heads);
      for (const Progress* each : drafts_) {
        surplus +=
            std::max(0.0, chance * (1 - each->draft->tree().best_acceptance(0)) - budget.row);
      }
      surplus -= budget.price(block_cost_, rows);
      const double reading = outputs_.size() > 1 ? heads * budget.price(output, rows)
                                                 : budget.price(output, heads * rows);
      if (surplus - reading <= best_surplus) continue;
      best_surplus = surplus - reading;
      best = heads;
    }
    if (best < most) forecast_.pass_over(best + 1);
    return best;
  }

  void run_heads(int heads, const Tensor& hidden_states, int count) {
    const int rows = static_cast<int>(rows_.size());
    for (int head = 0; head < heads; ++head) {
      const Tensor x = hidden_.slice_rows(head * rows, rows);
      backend_.gather_rows(rows_, hidden_states, x);
      for (const Matrix& block : blocks_[head]) {
        backend_.normalize(x, {}, input_);
        backend_.linear(input_.first_rows(rows), block, Store{gates_}, {});
        backend_.add_silu(x, gates_);
      }
      if (outputs_.size() > 1) guesses_[head] = outputs_[head].guess(x, {}, count);
    }
    if (outputs_.size() > 1) return;
    const auto all = outputs_.front().guess(hidden_.first_rows(heads * rows), {}, count);
    for (int head = 0; head < heads; ++head) guesses_[head] = all.subspan(head * rows * count);
  }

  void grow(int index, int heads, const DraftBudget& budget) {
    std::array<std::span<Likely>, kMostHeads> by_depth;
    for (int head = 0; head < heads; ++head)
      by_depth[head] = guesses_[head].subspan(index * budget.guesses, budget.guesses);
    add_depth_guesses(*drafts_[index], kMedusa, std::span(by_depth).first(heads), forecast_,
                      budget);
  }

  Backend& backend_;
  Workspace space_;
  std::vector<std::vector<Matrix>> blocks_;  // by head
  std::vector<DraftHead> outputs_;           // one for each head, or one for all
  MatrixCost block_cost_;                    // of one head
  AcceptanceForecast forecast_;

  Tensor hidden_;
  Tensor gates_;
  Activations input_;
  std::vector<const Progress*> drafts_;
  std::vector<int> rows_;
  std::vector<std::span<Likely>> guesses_;  // by head
};

}  // namespace

// Some published configs give too few heads, so the tensors are counted.
DrafterSpec describe_medusa(const ModelSpec& model, Config& config, const TensorSource& tensors) {
  DrafterSpec spec{.kind = kMedusa,
                   .hidden_states = {HiddenStateRequest::kOfReadRows},
                   .tokens = read_chosen_tokens(model, config)};
  const auto block = [&](int head, int index) {
    return tensors.shape_of(block_name(tensors, head, index) + ".linear.weight");
  };
  while (!block(spec.heads, 0).empty()) ++spec.heads;
  while (!block(0, spec.blocks).empty()) ++spec.blocks;
  if (spec.heads == 0 || spec.heads > kMostHeads)
    fail("it must have from 1 to {} heads", kMostHeads);
  require_fit("hidden size", block(0, 0).back(), model.hidden_size);
  const auto output = tensors.shape_of(block_name(tensors, 0, spec.blocks) + ".weight");
  if (!output.empty()) {
    require_fit("vocabulary", output.front(), model.vocab_size);
    spec.output_matrices = spec.heads;
  }
  return spec;
}

std::unique_ptr<Drafter> load_medusa(const DraftTarget& target, const DrafterSpec& spec) {
  return std::make_unique<Medusa>(target, spec);
}

}  // namespace tandem
