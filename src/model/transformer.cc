#include "model/transformer.h"

#include "kernels/linear.h"
#include "kernels/rows.h"
#include "model/formats.h"
#include "model/stage.h"
#include "model/token_tensors.h"

namespace tandem {

Transformer::Transformer(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
                         const ModelOptions& options, std::unique_ptr<Trunk> trunk)
    : cpu_(cpu),
      files_(folder, spec, {.ends = true}),
      final_taps_(options.taps.final),
      trunk_(std::move(trunk)) {
  const WeightLoader root = files_.loader(cpu, arena_, options.precision);
  embedding_ = find_embedding(root, spec);
  final_norm_ =
      language_model(root).norm("norm", spec.hidden_size, spec.norm_epsilon, spec.norm_offset);
  head_ = root.at(at_least_int8(options.precision)).pack({find_head(root, spec)});
  files_.require_all_used();
  if (!trunk_) trunk_ = std::make_unique<Stage>(cpu, folder, spec, options, LayerRange::all(spec));

  tokens_.reserve(options.max_rows);
  read_rows_.reserve(options.max_rows);
  hidden_ = Tensor::allocate(arena_, options.max_rows, spec.hidden_size);
  tap_room_ = Tensor::allocate(arena_, options.max_rows, options.taps.width(spec.hidden_size));
  head_input_ = Operand::allocate(arena_, kLogitRows, spec.hidden_size, head_.precision);
  logits_ = Tensor::allocate(arena_, kLogitRows, spec.vocab_size);
}

void Transformer::start(const Step& step) {
  tokens_.clear();
  for (const Step::Row& row : step.rows) tokens_.push_back(row.token);
  const Tensor hidden = hidden_.first_rows(static_cast<int>(tokens_.size()));
  embed(cpu_, embedding_, tokens_, hidden);
  trunk_->start(step, hidden, tap_room_);
}

std::optional<RemoteCost> Transformer::finish(const Step& step) {
  const std::optional<Trunk::Output> output = trunk_->finish(step);
  if (!output) return std::nullopt;
  read_rows_.clear();
  for (int row = 0; row < std::ssize(step.rows); ++row) {
    if (step.rows[row].read) read_rows_.push_back(row);
  }
  const Tensor states = read_states_ = output->hidden;
  taps_ = final_taps_ == TapSpec::kNone ? output->taps : tap_room_;
  if (final_taps_ == TapSpec::kOfAllRows) {
    normalize(cpu_, states, final_norm_, taps_);
    read_states_ = keep_rows(cpu_, states, read_rows_);
  } else if (final_taps_ == TapSpec::kOfReadRows) {
    cpu_.for_each_row(states.rows, states.columns, [&](int i) {
      const std::span<float> tap = taps_.row(read_rows_[i]);
      std::ranges::copy(states.row(i), tap.begin());
      normalize_in_place(cpu_.kernels(), tap, final_norm_);
    });
  }
  return output->cost;
}

Tensor Transformer::logits(int first, int count) {
  const Operand x = head_input_.first_rows(count);
  const Tensor logits = logits_.slice_rows(0, count);
  normalize(cpu_, read_states_.slice_rows(first, count), final_norm_, x);
  linear(cpu_, x, head_, logits);
  return logits;
}

}  // namespace tandem
