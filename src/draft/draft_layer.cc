#include "draft/draft_layer.h"

#include <algorithm>

#include "checkpoint/drafter_files.h"
#include "kernels/linear.h"
#include "model/formats.h"

namespace tandem {
namespace {

const DraftRecipe& recipe_of(DrafterKind kind) {
  if (kind == kMtp) return kMtpRecipe;
  return kind == kEagle ? kEagleRecipe : kEagle3Recipe;
}

ModelSpec for_member(ModelSpec layer, int member) {
  layer.layers.front().cache_only = member > 0;
  return layer;
}

}  // namespace

DraftLayer::DraftLayer(const DraftTarget& target, const DrafterSpec& spec, int max_rows,
                       int spare_pages)
    : cpu_(target.cpu),
      spec_(for_member(*spec.layer, target.group.member)),
      tensors_(spec.folder ? open_drafter_weights(*spec.folder)
                           : Safetensors(target.folder, target.spec.f8_block)),
      space_(cpu_, max_rows),
      cache_(spec_.heads, 1, cache_type(target.options.precision),
             target.options.pages + spare_pages),
      context_(space_, spec_, {target.group, max_rows, RowDeal::ReadRows::kKeptByFirst}),
      weights_(recipe_of(spec.kind).load_layer(sources(target, spec))),
      taps_width_(spec.taps.width(target.spec.hidden_size)) {
  const int size = spec_.hidden_size;
  inputs_ = space_.tensor("inputs", size + std::max(size, taps_width_));
  encoded_taps_ = space_.operand("taps", taps_width_, target.options.precision);
  hidden_ = space_.tensor("hidden", size);
  pair_ = space_.tensor("pair", 2 * size);
  encoded_pair_ = space_.operand("pair", pair_.columns, target.options.precision);
}

DraftSources DraftLayer::sources(const DraftTarget& target, const DrafterSpec& spec) {
  const WeightLoader weights(tensors_, {}, cpu_, arena_, target.options.precision);
  return {target.spec, spec, {weights, space_, spec_}, tensors_, {cache_.layer(0)}};
}

DraftEnds DraftLayer::load_ends(const DraftTarget& target, const DrafterSpec& spec,
                                Safetensors& model) {
  return recipe_of(spec.kind).load_ends(sources(target, spec),
                                        {model, {}, cpu_, arena_, target.options.precision});
}

Tensor DraftLayer::inputs(bool from_model) const {
  const int size = spec_.hidden_size;
  return inputs_.slice_columns(0, size + (from_model ? taps_width_ : size));
}

const RowDeal& DraftLayer::begin(const Step& step) {
  context_.begin(step);
  return context_.deal();
}

Tensor DraftLayer::project(const Matrix& matrix, const Tensor& x, const Operand& room,
                           const Tensor& out) {
  encode(cpu_, x, room);
  linear(cpu_, room.first_rows(x.rows), matrix, out);
  return out;
}

Tensor DraftLayer::run(bool from_model) {
  const int size = spec_.hidden_size;
  const Tensor given = inputs_.first_rows(context_.rows());
  Tensor x = given.slice_columns(size, size);
  if (from_model && weights_.taps_projection) {
    x = project(*weights_.taps_projection, given.slice_columns(size, taps_width_), encoded_taps_,
                hidden_.first_rows(given.rows));
  }
  const Tensor pair = pair_.first_rows(given.rows);
  normalize(cpu_, given.slice_columns(0, size), weights_.embedding_norm,
            pair.slice_columns(0, size));
  normalize(cpu_, x, weights_.hidden_norm, pair.slice_columns(size, size));
  if (weights_.pair_projection) {
    x = project(*weights_.pair_projection, pair, encoded_pair_, hidden_.first_rows(given.rows));
  }

  const Tensor carried = weights_.layer.update_cache(weights_.pair_projection ? x : pair, context_);
  context_.drop_unread_rows();
  x = context_.read_rows_of(x);
  if (x.rows > 0) weights_.layer.update_hidden(x, context_.read_rows_of(carried), context_);
  return x;
}

}  // namespace tandem
