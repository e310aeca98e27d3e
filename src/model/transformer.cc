#include "model/transformer.h"

#include "kernels/linear.h"
#include "kernels/rows.h"
#include "model/formats.h"
#include "model/token_tensors.h"

namespace tandem {
namespace {

std::vector<Adapter> open_adapters(const ModelSpec& spec) {
  std::vector<Adapter> adapters;
  adapters.reserve(spec.adapters.size());
  for (const AdapterSpec& adapter : spec.adapters) adapters.emplace_back(adapter.source);
  return adapters;
}

}  // namespace

Transformer::Transformer(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
                         const ModelOptions& options)
    : cpu_(cpu), tensors_(folder, spec.f8_block), final_taps_(options.taps.final) {
  std::vector<Adapter> adapters = open_adapters(spec);
  const WeightLoader root(tensors_, adapters, cpu, arena_, options.precision);
  const WeightLoader weights = language_model(root);
  embedding_ = find_embedding(root, spec);
  trunk_.emplace(cpu, weights, spec, options);
  final_norm_ = weights.norm("norm", spec.hidden_size, spec.norm_epsilon, spec.norm_offset);
  head_ = root.at(at_least_int8(options.precision)).pack({find_head(root, spec)});

  // Older checkpoints store RoPE's frequencies, which follow from the config.
  tensors_.skip(".rotary_emb.inv_freq");
  for (const std::string& part : spec.idle_tensors) tensors_.skip(part);
  tensors_.require_all_used();
  for (const Adapter& adapter : adapters) adapter.require_all_used();

  tokens_.reserve(options.max_rows);
  hidden_ = Tensor::allocate(arena_, options.max_rows, spec.hidden_size);
  taps_ = Tensor::allocate(arena_, options.max_rows, options.taps.width(spec.hidden_size));
  head_input_ = Operand::allocate(arena_, kLogitRows, spec.hidden_size, head_.precision);
  logits_ = Tensor::allocate(arena_, kLogitRows, spec.vocab_size);
}

void Transformer::forward(const Step& step) {
  tokens_.clear();
  for (const Step::Row& row : step.rows) tokens_.push_back(row.token);
  const Tensor hidden = hidden_.slice_rows(0, static_cast<int>(tokens_.size()));
  embed(cpu_, embedding_, tokens_, hidden);
  const Tensor states = read_rows_ = trunk_->run(step, hidden, taps_);
  if (final_taps_ == TapSpec::kOfAllRows) {
    normalize(cpu_, states, final_norm_, taps_);
    read_rows_ = keep_rows(states, trunk_->read_rows());
  } else if (final_taps_ == TapSpec::kOfReadRows) {
    for (int i = 0; i < states.rows; ++i) {
      normalize(cpu_, states.slice_rows(i, 1), final_norm_,
                taps_.slice_rows(trunk_->read_rows()[i], 1));
    }
  }
}

Tensor Transformer::logits(int first, int count) {
  const Operand x = head_input_.first_rows(count);
  const Tensor logits = logits_.slice_rows(0, count);
  normalize(cpu_, read_rows_.slice_rows(first, count), final_norm_, x);
  linear(cpu_, x, head_, logits);
  return logits;
}

}  // namespace tandem
