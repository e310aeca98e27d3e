#include "draft/draft_net.h"

#include "checkpoint/drafter_files.h"
#include "kernels/linear.h"
#include "model/formats.h"

namespace tandem {

DraftNet::DraftNet(const DraftTarget& target, const DrafterSpec& spec, int max_rows,
                   int spare_pages, const LoadDraftWeights& load)
    : cpu_(target.cpu),
      spec_(*spec.layer),
      own_tensors_(spec.folder ? open_drafter_weights(*spec.folder)
                               : Safetensors(target.folder, target.spec.f8_block)),
      model_tensors_(target.folder, target.spec.f8_block),
      space_(cpu_, max_rows),
      cache_(spec_.heads, 1, cache_type(target.options.precision),
             target.options.pages + spare_pages),
      context_(space_, spec_),
      weights_(load({{{own_tensors_, {}, cpu_, arena_, target.options.precision}, space_, spec_},
                     {model_tensors_, {}, cpu_, arena_, target.options.precision},
                     own_tensors_,
                     {cache_.layer(0)}})) {
  const Precision precision = target.options.precision;
  const LayerCost& layer = layer_cost_ = layer_cost(spec_, spec_.layers.front(), precision);
  guessing_cost_ = weights_.head.cost() + layer.caching + layer.shared;
  for (int i = 0; i < layer.experts_per_row; ++i) guessing_cost_ = guessing_cost_ + layer.expert;

  tokens_.reserve(max_rows);
  taps_ = space_.tensor("taps", spec.taps.width(target.spec.hidden_size));
  encoded_taps_ = space_.operand("taps", taps_.columns, precision);
  hidden_ = space_.tensor("hidden", hidden_size());
  pair_ = space_.tensor("pair", 2 * hidden_size());
  encoded_pair_ = space_.operand("pair", pair_.columns, precision);
}

Tensor DraftNet::project(const Matrix& matrix, const Tensor& x, const Operand& room,
                         const Tensor& out) {
  encode(cpu_, x, room);
  linear(cpu_, room.first_rows(x.rows), matrix, out);
  return out;
}

std::span<const Likely> DraftNet::run(const Step& step, const Tensor& hidden,
                                      std::span<const int> rows, bool from_model,
                                      const Tensor& feedback, int width) {
  const int count = static_cast<int>(rows.size());
  Tensor x = hidden_.first_rows(count);
  if (from_model && weights_.taps_projection) {
    gather_rows(cpu_, hidden, rows, taps_);
    project(*weights_.taps_projection, taps_.first_rows(count), encoded_taps_, x);
  } else {
    gather_rows(cpu_, hidden, rows, x);
  }

  tokens_.clear();
  for (const Step::Row& row : step.rows) tokens_.push_back(row.token);
  const Tensor pair = pair_.first_rows(count);
  const Tensor embedded = pair.slice_columns(0, hidden_size());
  embed(cpu_, weights_.embedding, tokens_, embedded);
  normalize(cpu_, embedded, weights_.embedding_norm, embedded);
  normalize(cpu_, x, weights_.hidden_norm, pair.slice_columns(hidden_size(), hidden_size()));

  context_.begin(step);
  const auto& projection = weights_.pair_projection;
  const Tensor carried = weights_.layer.update_cache(
      projection ? project(*projection, pair, encoded_pair_, x) : pair, context_);
  context_.drop_unread_rows();
  x = context_.read_rows_of(x);
  if (x.rows == 0) return {};
  weights_.layer.update_hidden(x, context_.read_rows_of(carried), context_);

  normalize(cpu_, x, weights_.feeds_back_normalized ? weights_.final_norm : RmsNorm{}, feedback);
  normalize(cpu_, x, weights_.final_norm, x);
  return weights_.head.guess(x, width);
}

}  // namespace tandem
