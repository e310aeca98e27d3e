#include "backends/cuda/expert_mixer.h"

#include <algorithm>

#include "backends/cuda/rows.h"
#include "backends/cuda/tiles.h"

namespace tandem::cuda {

ExpertMixer::ExpertMixer(Queue& queue, DeviceArena& arena, Products& products,
                         const ExpertShape& shape, int max_rows)
    : queue_(queue),
      products_(products),
      routing_(shape.routing),
      choices_(arena.allocate<ExpertChoice>(max_rows * routing_.per_row)),
      slots_(arena.allocate<int>(max_rows * routing_.per_row)),
      inputs_(allocate_strips(arena, most_slots(max_rows), shape.hidden_size, shape.activations)),
      activated_(allocate_strips(arena, inputs_.rows, shape.expert_size, shape.activations)),
      outputs_{arena.allocate<float>(std::size_t{1} * inputs_.rows * shape.hidden_size),
               static_cast<std::size_t>(shape.hidden_size)},
      gate_ups_(arena.allocate<Product>(most_products(max_rows, kStripRows))),
      downs_(arena.allocate<Product>(most_products(max_rows, kStripRows))) {
  weights_.reserve(routing_.experts);
}

// An expert's first row opens a product, and so does each tile of rows after that.
int ExpertMixer::most_products(int rows, int tile_rows) const {
  const int choices = rows * routing_.per_row;
  const int chosen = std::min(choices, routing_.experts);
  return chosen + (choices - chosen) / tile_rows;
}

void ExpertMixer::run(const ExpertInputs& inputs, const ExpertLayer& layer, const Store& store) {
  run_gate_ups(inputs, layer);
  run_downs(inputs, layer, store);
}

void ExpertMixer::activate(const ExpertInputs& inputs, const ExpertLayer& layer,
                           const Activations& activated) {
  run_gate_ups(inputs, layer);
  copy_slots(activated, activated_, 1, true);
}

void ExpertMixer::mix(const ExpertInputs& inputs, const ExpertLayer& layer,
                      const Activations& activated, const Store& store) {
  copy_slots(activated, activated_, 1, false);
  run_downs(inputs, layer, store);
}

void ExpertMixer::copy_slots(const Activations& x, const Activations& by_slot, int per_row,
                             bool reverses) {
  const int groups = divide_up(x.columns, kGroup);
  queue_.launch(
      GatherInputsJob{on_device(x), on_device(by_slot), slots_, per_row, groups, reverses},
      {{x.rows * per_row, blocks_for(groups * group_words(x.format))}});
}

void ExpertMixer::run_gate_ups(const ExpertInputs& inputs, const ExpertLayer& layer) {
  const int rows = inputs.x.rows;
  const int choices = rows * routing_.per_row;
  const auto& [gate_up, down] = layer.experts.front();
  queue_.launch(RouteJob{routing_, on_device(inputs.logits), on_device(layer.bias), choices_,
                         on_device(layer.output_scales)},
                {{rows}, kWarp, 4 * (routing_.scratch_size() + routing_.per_row)});

  // The tile is chosen for an expert with somewhat more than its share of the rows.
  const int usual_rows = std::min(rows, divide_up(3 * choices, 2 * routing_.experts));
  const WeightFormat with_fewer_tiles = is_rounded(down.format) ? gate_up.format : down.format;
  tile_ = products_.choose_tile({with_fewer_tiles, usual_rows, gate_up.outputs, gate_up.groups(),
                                 std::min(choices, routing_.experts), true});
  const int tile_rows = kLinearTiles[tile_].rows();
  const int count = most_products(rows, tile_rows);
  weights_.clear();
  for (const Expert& expert : layer.experts) {
    weights_.push_back({on_device(expert.gate_up.packed), on_device(expert.down.packed),
                        on_device(expert.gate_up.bias), on_device(expert.down.bias)});
  }
  queue_.launch(GroupRowsJob{choices_, choices, queue_.list(weights_), routing_.experts,
                             product_of(gate_up, 0, 0), product_of(down, 0, 0), tile_rows, count,
                             slots_, gate_ups_, downs_},
                {{}, kRowThreads, 4 * (routing_.experts + 2)});

  copy_slots(inputs.x, inputs_, routing_.per_row, false);
  products_.launch({.x = on_device(inputs_),
                    .ending = Ending::kGate,
                    .encoded = on_device(activated_),
                    .products = gate_ups_,
                    .gating = layer.gating},
                   {gate_up.format, tile_rows, gate_up.outputs, gate_up.groups(), count}, tile_);
}

void ExpertMixer::run_downs(const ExpertInputs& inputs, const ExpertLayer& layer,
                            const Store& store) {
  const int rows = inputs.x.rows;
  const Matrix& down = layer.experts.front().down;
  const int tile_rows = kLinearTiles[tile_].rows();
  const int count = most_products(rows, tile_rows);
  products_.launch({.x = on_device(activated_), .out = outputs_, .products = downs_},
                   {down.format, tile_rows, down.outputs, down.groups(), count}, tile_);

  const bool shared_is_gated = inputs.logits.columns > routing_.experts;
  queue_.launch(
      MixExpertsJob{
          choices_, slots_, routing_.per_row, outputs_,
          inputs.shared.rows > 0 ? on_device(inputs.shared) : Rows{},
          shared_is_gated ? on_device(inputs.logits.slice_columns(routing_.experts, 1)) : Rows{},
          on_device(store.out), store.out.columns, store.add, store.scale},
      {{rows, blocks_for(store.out.columns)}});
}

}  // namespace tandem::cuda
