#include "model/transformer.h"

#include "kernels/linear.h"
#include "kernels/rows.h"
#include "model/formats.h"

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
    : cpu_(cpu), tensors_(folder, spec.f8_block) {
  std::vector<Adapter> adapters = open_adapters(spec);
  const WeightLoader root(tensors_, adapters, cpu, arena_, options.precision);
  const WeightLoader weights = root.module(root.spelled("model.language_model", "model"));
  embedding_ = weights.tensor("embed_tokens.weight", {spec.vocab_size, spec.hidden_size});
  trunk_.emplace(cpu, weights, spec, options);
  final_norm_ = weights.norm("norm", spec.hidden_size, spec.norm_epsilon, spec.norm_offset);
  // Some tied checkpoints store the head as well. As in transformers, that copy is then used.
  const bool tied = spec.tied_embeddings && !root.has("lm_head.weight");
  head_ = root.at(at_least_int8(options.precision))
              .pack(tied ? StoredLinear{embedding_}
                         : root.linear("lm_head", spec.vocab_size, spec.hidden_size));

  // Older checkpoints store RoPE's frequencies, which follow from the config.
  tensors_.skip(".rotary_emb.inv_freq");
  for (const std::string& part : spec.idle_tensors) tensors_.skip(part);
  tensors_.require_all_used();
  for (const Adapter& adapter : adapters) adapter.require_all_used();

  tokens_.reserve(options.max_rows);
  hidden_ = Tensor::allocate(arena_, options.max_rows, spec.hidden_size);
  head_input_ = Operand::allocate(arena_, kLogitRows, spec.hidden_size, head_.precision);
  logits_ = Tensor::allocate(arena_, kLogitRows, spec.vocab_size);
}

void Transformer::forward(const Step& step) {
  tokens_.clear();
  for (const Step::Row& row : step.rows) tokens_.push_back(row.token);
  const Tensor hidden = hidden_.slice_rows(0, static_cast<int>(tokens_.size()));
  embed(cpu_, embedding_, tokens_, hidden);
  read_rows_ = trunk_->run(step, hidden);
}

Tensor Transformer::logits(int first, int count) {
  const Operand x = head_input_.first_rows(count);
  const Tensor logits = logits_.slice_rows(0, count);
  normalize(cpu_, read_rows_.slice_rows(first, count), final_norm_, x);
  linear(cpu_, x, head_, logits);
  return logits;
}

}  // namespace tandem
