#include "draft/draft_layer.h"

#include <algorithm>

#include "checkpoint/drafter_files.h"

namespace tandem {
namespace {

std::unique_ptr<TensorSource> open_own_tensors(const DraftTarget& target, const DrafterSpec& spec) {
  if (!spec.folder) return target.checkpoint.open_tensors();
  return std::make_unique<Safetensors>(open_drafter_weights(*spec.folder));
}

}  // namespace

DraftLayer::DraftLayer(const DraftTarget& target, const DrafterSpec& spec, int max_rows,
                       int spare_pages)
    : hidden_size_(spec.layer->hidden_size),
      state_size_(hidden_size_ + spec.layer->extra_columns),
      model_width_(spec.hidden_states.width(target.spec.hidden_size)),
      tensors_(open_own_tensors(target, spec)),
      space_(target.backend, max_rows),
      kit_{{tensors_.get(), {}, target.backend, target.options.formats.weights},
           space_,
           needs_,
           hidden_size_,
           target.group.member > 0},
      layer_(spec.layer->factory(kit_)),
      context_(space_, needs_, beside_first_group(target.options, spare_pages), {},
               {target.group, max_rows, RowDeal::ReadRows::kKeptByFirst}),
      inputs_(space_.tensor("draft inputs", hidden_size_ + std::max(state_size_, model_width_))) {
  if (spec.hidden_states.entering.empty()) return;
  const std::string& prefix = spec.layer->prefix;
  fusion_.emplace(prefix.empty() ? kit_ : kit_.module(prefix.substr(0, prefix.size() - 1)),
                  static_cast<int>(spec.hidden_states.entering.size()), target.spec.hidden_size,
                  spec.layer->norm);
}

DraftEnds DraftLayer::load_ends(const DraftTarget& target, const DrafterSpec& spec,
                                TensorSource& model) {
  const auto load = spec.kind == kMtp     ? load_mtp_ends
                    : spec.kind == kEagle ? load_eagle_ends
                                          : load_eagle3_ends;
  return load({target.spec,
               spec,
               *tensors_,
               kit_.weights,
               {&model, {}, target.backend, kit_.weights.format()},
               space_});
}

Tensor DraftLayer::inputs(bool from_model) const {
  return inputs_.slice_columns(0, hidden_size_ + (from_model ? model_width_ : state_size_));
}

const RowDeal& DraftLayer::begin(const Step& step) {
  context_.begin(step);
  return context_.deal();
}

Tensor DraftLayer::run(bool from_model) {
  const Tensor hidden = inputs_.slice_columns(hidden_size_, state_size_);
  if (from_model && fusion_)
    fusion_->into(hidden, inputs_.slice_columns(hidden_size_, model_width_), context_);
  context_.drop_unread_rows_of(hidden);
  layer_->forward(context_, inputs(false));
  return context_.rows_of(hidden);
}

}  // namespace tandem
