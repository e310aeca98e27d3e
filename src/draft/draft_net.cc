#include "draft/draft_net.h"

namespace tandem {

DraftNet::DraftNet(const DraftTarget& target, const DrafterSpec& spec, int max_rows,
                   int spare_pages)
    : backend_(target.backend),
      hand_out_(target.hand_out),
      feeds_back_normalized_(spec.layer->feeds_back_normalized),
      layer_(target, spec, max_rows, spare_pages),
      model_tensors_(target.checkpoint.open_tensors()),
      ends_(layer_.load_ends(target, spec, *model_tensors_)) {
  const CountingBackend::Work& work = spec.layer->cost.work;
  cost_ = {ends_.head.cost() + work.matrices, {work.key_operations / 2, work.key_bytes}};
  for (int i = 0; i < work.experts_per_row; ++i) cost_.matrices = cost_.matrices + work.expert;
  tokens_.reserve(max_rows);
}

std::span<Likely> DraftNet::run(const Step& step, const Tensor& hidden, std::span<const int> rows,
                                bool from_model, const Tensor& feedback, int count) {
  tokens_.clear();
  for (const Step::Row& row : step.rows) tokens_.push_back(row.token);
  const Tensor inputs = layer_.inputs(from_model).first_rows(static_cast<int>(rows.size()));
  backend_.embed(tokens_, ends_.embedding, 1, inputs.slice_columns(0, hidden_size()));
  backend_.gather_rows(rows, hidden, inputs.slice_columns(hidden_size(), hidden.columns));

  // Each row already has the token that follows it, wherever that token's own row goes.
  if (const RowDeal& deal = layer_.begin(step); deal.dealt()) {
    hand_out_(step, deal, inputs);
    backend_.gather_rows(deal.own_rows(), inputs, inputs);
  }
  const Tensor x = layer_.run(from_model);
  if (x.rows == 0) return {};
  backend_.normalize(x, feeds_back_normalized_ ? ends_.final_norm : RmsNorm{}, feedback);
  return ends_.head.guess(x.slice_columns(0, hidden_size()), ends_.final_norm, count);
}

}  // namespace tandem
