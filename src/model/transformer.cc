#include "model/transformer.h"

#include "kernels/linear.h"
#include "kernels/rows.h"
#include "model/formats.h"

namespace tandem {

Transformer::Transformer(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
                         const ModelOptions& options)
    : cpu_(cpu),
      tensors_(folder),
      embedding_(tensors_.take("model.embed_tokens.weight", {spec.vocab_size, spec.hidden_size})),
      trunk_(cpu, WeightLoader(tensors_, cpu, arena_, options.precision).module("model"), spec,
             options) {
  const WeightLoader weights(tensors_, cpu, arena_, head_precision(options.precision));
  final_norm_ = weights.norm("model.norm", spec.hidden_size, spec.norm_epsilon);
  // Some tied checkpoints store the head as well. As in transformers, that copy is then used.
  const bool tied = spec.tied_embeddings && !tensors_.contains("lm_head.weight");
  head_ =
      weights.pack({tied ? StoredLinear{embedding_}
                         : weights.linear("lm_head", spec.vocab_size, spec.hidden_size, false)});
  // Older checkpoints store RoPE's frequencies, which follow from the config.
  tensors_.skip(".rotary_emb.inv_freq");
  tensors_.require_all_used();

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
  read_rows_ = trunk_.run(step, hidden);
}

Tensor Transformer::logits(int first, int count) {
  const Operand x = head_input_.first_rows(count);
  const Tensor logits = logits_.slice_rows(0, count);
  normalize(cpu_, read_rows_.slice_rows(first, count), final_norm_, x);
  linear(cpu_, x, head_, logits);
  return logits;
}

}  // namespace tandem
