#include "draft/draft_net.h"

namespace tandem {

DraftNet::DraftNet(const DraftTarget& target, const DrafterSpec& spec, int max_rows,
                   int spare_pages)
    : cpu_(target.cpu),
      hand_out_(target.hand_out),
      layer_(target, spec, max_rows, spare_pages),
      model_tensors_(target.folder, target.spec.f8_block),
      ends_(layer_.load_ends(target, spec, model_tensors_)),
      layer_cost_(layer_cost(*spec.layer, spec.layer->layers.front(), target.options.precision)),
      guessing_cost_(ends_.head.cost() + layer_cost_.caching + layer_cost_.shared) {
  for (int i = 0; i < layer_cost_.experts_per_row; ++i) {
    guessing_cost_ = guessing_cost_ + layer_cost_.expert;
  }
  tokens_.reserve(max_rows);
}

std::span<const Likely> DraftNet::run(const Step& step, const Tensor& hidden,
                                      std::span<const int> rows, bool from_model,
                                      const Tensor& feedback, int width) {
  tokens_.clear();
  for (const Step::Row& row : step.rows) tokens_.push_back(row.token);
  const Tensor inputs = layer_.inputs(from_model).first_rows(static_cast<int>(rows.size()));
  embed(cpu_, ends_.embedding, tokens_, inputs.slice_columns(0, hidden_size()));
  gather_rows(cpu_, hidden, rows, inputs.slice_columns(hidden_size(), hidden.columns));

  // Each row already has the token that follows it, wherever that token's own row goes.
  if (const RowDeal& deal = layer_.begin(step); deal.dealt()) {
    hand_out_(step, deal, inputs);
    keep_rows(cpu_, inputs, deal.own_rows());
  }
  const Tensor x = layer_.run(from_model);
  if (x.rows == 0) return {};
  normalize(cpu_, x, ends_.feeds_back_normalized ? ends_.final_norm : RmsNorm{}, feedback);
  normalize(cpu_, x, ends_.final_norm, x);
  return ends_.head.guess(x, width);
}

}  // namespace tandem
