// Medusa: a small head for each further position, all on the hidden state of the last row.

#include <algorithm>

#include "checkpoint/drafter_files.h"
#include "draft/draft_head.h"
#include "draft/drafters.h"
#include "kernels/linear.h"
#include "model/token_tensors.h"

namespace tandem {
namespace {

constexpr int kMostHeads = 16;

std::string prefix_of(const Safetensors& tensors) {
  return tensors.contains_prefix(kMedusaPrefix) ? kMedusaPrefix : "";
}

std::string block_name(const Safetensors& tensors, int head, int block) {
  return fmt::format("{}{}.{}", prefix_of(tensors), head, block);
}

class Medusa final : public Drafter {
 public:
  Medusa(const DraftTarget& target, const DrafterSpec& spec)
      : cpu_(target.cpu), space_(cpu_, target.options.max_rows * spec.heads), blocks_(spec.heads) {
    const int size = target.spec.hidden_size;
    const Precision precision = target.options.precision;
    Safetensors tensors = open_drafter_weights(*spec.folder);
    const WeightLoader weights(tensors, {}, cpu_, weights_, precision);
    // In the first version each head has an output matrix of its own.
    const bool own_outputs = tensors.contains(block_name(tensors, 0, spec.blocks) + ".weight");
    for (int head = 0; head < spec.heads; ++head) {
      for (int block = 0; block < spec.blocks; ++block) {
        blocks_[head].push_back(weights.pack(
            weights.linear(block_name(tensors, head, block) + ".linear", size, size, true)));
      }
      if (!own_outputs) continue;
      const auto output =
          weights.linear(block_name(tensors, head, spec.blocks), target.spec.vocab_size, size);
      outputs_.emplace_back(weights, space_, output.weight, spec.tokens);
    }
    for (const char* part : {"model.", "lm_head."}) tensors.skip(part);
    tensors.require_all_used();
    if (!own_outputs) {
      Safetensors model(target.folder, target.spec.f8_block);
      outputs_.emplace_back(weights, space_,
                            find_head({model, {}, cpu_, weights_, precision}, target.spec),
                            spec.tokens);
    }

    block_cost_ = MatrixCost::of(size, std::int64_t{size} * spec.blocks, precision);
    hidden_ = space_.tensor("hidden", size);
    gates_ = space_.tensor("gates", size);
    input_ = space_.operand("input", size, precision);
    drafts_.reserve(target.options.max_rows);
    rows_.reserve(target.options.max_rows);
    guesses_.resize(spec.heads);
  }

  DrafterKind kind() const override { return kMedusa; }

  void advance(std::span<const Progress> sequences, const Tensor& taps,
               const Appetite& appetite) override {
    drafts_.clear();
    rows_.clear();
    for (const Progress& sequence : sequences) {
      if (!sequence.wants_draft) continue;
      drafts_.push_back(sequence.draft);
      rows_.push_back(sequence.rows.back());
    }
    const int heads = drafts_.empty() ? 0 : count_worthwhile_heads(appetite);
    if (heads == 0) return;
    run_heads(heads, taps, appetite.width);
    for (int index = 0; index < std::ssize(drafts_); ++index) grow(index, heads, appetite);
  }

 private:
  int count_worthwhile_heads(const Appetite& appetite) {
    const int most = static_cast<int>(blocks_.size());
    if (appetite.forced > 0) return std::min(most, appetite.forced);
    const int rows = static_cast<int>(drafts_.size());
    const MatrixCost output = outputs_.front().cost();
    double chance = 1;
    double surplus = 0;
    double best_surplus = 0;
    int best = 0;
    for (int heads = 1; heads <= most; ++heads) {
      chance *= promise_.at(heads);
      for (const Draft* draft : drafts_) {
        surplus += std::max(0.0, chance * (1 - draft->tree().best_odds(0)) - appetite.row);
      }
      surplus -= appetite.price(block_cost_, rows);
      const double reading = outputs_.size() > 1 ? heads * appetite.price(output, rows)
                                                 : appetite.price(output, heads * rows);
      if (surplus - reading <= best_surplus) continue;
      best_surplus = surplus - reading;
      best = heads;
    }
    if (best < most) promise_.pass_over(best + 1);
    return best;
  }

  void run_heads(int heads, const Tensor& taps, int width) {
    const int rows = static_cast<int>(rows_.size());
    for (int head = 0; head < heads; ++head) {
      const Tensor x = hidden_.slice_rows(head * rows, rows);
      gather_rows(cpu_, taps, rows_, x);
      for (const Matrix& block : blocks_[head]) {
        encode(cpu_, x, input_);
        linear(cpu_, input_.first_rows(rows), block, gates_);
        add_silu(cpu_, x, gates_);
      }
      if (outputs_.size() > 1) guesses_[head] = outputs_[head].guess(x, width);
    }
    if (outputs_.size() > 1) return;
    const auto all = outputs_.front().guess(hidden_.first_rows(heads * rows), width);
    for (int head = 0; head < heads; ++head) guesses_[head] = all.subspan(head * rows * width);
  }

  // A head's guesses go under every node of the depth before that is likely enough, whoever drafted
  // that. Its best guess is always added once, so that its worth keeps being learned.
  void grow(int index, int heads, const Appetite& appetite) {
    Draft& draft = *drafts_[index];
    DraftTree& tree = draft.tree();
    for (int depth = 1; depth <= heads; ++depth) {
      const auto guesses = guesses_[depth - 1].subspan(index * appetite.width, appetite.width);
      promise_.add(depth, opinion_on(draft, kMedusa, depth, guesses.front()).odds);
      for (int parent = 0, end = tree.size(); parent < end; ++parent) {
        if (tree[parent].depth != depth - 1) continue;
        const double least = appetite.least_chance(tree);
        if (tree[parent].chance < least) continue;
        for (const Likely& guess : guesses) {
          const Opinion opinion = opinion_on(draft, kMedusa, depth, guess);
          const bool wanted =
              &guess == &guesses.front() || tree[parent].chance * opinion.odds >= least / 2;
          if (wanted && guess.probability > 0) tree.add(parent, guess.index, opinion);
        }
      }
    }
  }

  Cpu& cpu_;
  Arena weights_;
  Workspace space_;
  std::vector<std::vector<Matrix>> blocks_;  // by head
  std::vector<DraftHead> outputs_;           // one for each head, or one for all
  MatrixCost block_cost_;                    // of one head
  Promise promise_;

  Tensor hidden_;
  Tensor gates_;
  Operand input_;
  std::vector<Draft*> drafts_;
  std::vector<int> rows_;
  std::vector<std::span<const Likely>> guesses_;  // by head
};

}  // namespace

// Some published configs give too few heads, so the tensors are counted.
DrafterSpec describe_medusa(const ModelSpec& model, Config& config, const Safetensors& tensors) {
  DrafterSpec spec{.kind = kMedusa,
                   .taps = {TapSpec::kOfReadRows},
                   .tokens = config.integers("draft_token_ids", 0)};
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
  if (!spec.tokens.empty() && std::ranges::max(spec.tokens) >= model.vocab_size) {
    config.refuse("draft_token_ids", fmt::format("the model has only {} tokens", model.vocab_size));
  }
  return spec;
}

std::unique_ptr<Drafter> load_medusa(const DraftTarget& target, const DrafterSpec& spec) {
  return std::make_unique<Medusa>(target, spec);
}

}  // namespace tandem
