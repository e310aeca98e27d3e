#include "backends/cpu/expert_mixer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/kernel_table.h"

namespace tandem {

ExpertMixer::ExpertMixer(Cpu& cpu, Arena& arena, const ExpertShape& shape, int max_rows)
    : cpu_(cpu),
      routing_(shape.routing),
      routing_scratch_(HostTensor::allocate(arena, max_rows, routing_.scratch_size())),
      choices_(arena.allocate<ExpertChoice>(max_rows * routing_.per_row)),
      slots_(arena.allocate<int>(choices_.size())),
      inputs_(allocate_activations(arena, max_rows * routing_.per_row, shape.hidden_size,
                                   shape.activations)),
      activated_(allocate_activations(arena, inputs_.rows, shape.expert_size, shape.activations)),
      outputs_(HostTensor::allocate(arena, inputs_.rows, shape.hidden_size)),
      next_slots_(arena.allocate<int>(routing_.experts)) {
  gate_ups_.reserve(routing_.experts);
  downs_.reserve(routing_.experts);
}

void ExpertMixer::run(const ExpertInputs& inputs, const ExpertLayer& layer, const Store& store) {
  run_gate_ups(inputs, layer);
  run_downs(inputs, store);
}

void ExpertMixer::activate(const ExpertInputs& inputs, const ExpertLayer& layer,
                           const Activations& activated) {
  run_gate_ups(inputs, layer);
  const std::size_t bytes = Activations::row_bytes(activated.columns, activated.format);
  cpu_.for_each_row(activated.rows, activated.columns, [&](int choice) {
    std::memcpy(on_host(activated.group(choice, 0)), on_host(activated_.group(slots_[choice], 0)),
                bytes);
  });
}

void ExpertMixer::mix(const ExpertInputs& inputs, const Activations& activated,
                      const Store& store) {
  cpu_.for_each_row(activated.rows, activated.columns, [&](int choice) {
    std::memcpy(on_host(activated_.group(slots_[choice], 0)), on_host(activated.group(choice, 0)),
                activated_.stride);
  });
  run_downs(inputs, store);
}

void ExpertMixer::run_gate_ups(const ExpertInputs& inputs, const ExpertLayer& layer) {
  const Activations& x = inputs.x;
  const int per_row = routing_.per_row;
  cpu_.for_each_row(x.rows, routing_.experts * per_row, [&](int row) {
    route(cpu_.kernels(), routing_, on_host(inputs.logits).row(row).first(routing_.experts),
          on_host(layer.bias), routing_scratch_.row(row), choices_.subspan(row * per_row, per_row));
    if (layer.output_scales.size == 0) return;
    for (auto& [expert, weight] : choices_.subspan(row * per_row, per_row))
      weight *= on_host(layer.output_scales)[expert];
  });
  group_rows(x.rows, layer);
  cpu_.for_each_row(x.rows, x.columns, [&](int row) {
    for (const int slot : slots_.subspan(row * per_row, per_row)) {
      std::memcpy(on_host(inputs_.group(slot, 0)), on_host(x.group(row, 0)), inputs_.stride);
    }
  });
  gated_linear_each(cpu_, gate_ups_);
}

void ExpertMixer::run_downs(const ExpertInputs& inputs, const Store& store) {
  linear_each(cpu_, downs_);
  cpu_.for_each_row(inputs.x.rows, store.out.columns,
                    [&](int row) { mix_row(row, inputs, store); });
}

void ExpertMixer::group_rows(int rows, const ExpertLayer& layer) {
  const std::span<const ExpertChoice> choices = choices_.first(rows * routing_.per_row);
  std::ranges::fill(next_slots_, 0);
  for (const ExpertChoice& choice : choices) ++next_slots_[choice.expert];
  gate_ups_.clear();
  downs_.clear();
  for (int index = 0, first = 0; index < routing_.experts; ++index) {
    const int count = std::exchange(next_slots_[index], first);
    if (count == 0) continue;
    const Expert& expert = layer.experts[index];
    const Activations activated = activated_.slice_rows(first, count);
    gate_ups_.push_back(
        {inputs_.slice_rows(first, count), &expert.gate_up, activated, layer.gating});
    downs_.push_back({activated, &expert.down, outputs_.slice_rows(first, count)});
    cpu_.counters().experts_with_several_rows += count > 1;
    first += count;
  }
  for (std::size_t i = 0; i < choices.size(); ++i) slots_[i] = next_slots_[choices[i].expert]++;
}

void ExpertMixer::mix_row(int row, const ExpertInputs& inputs, const Store& store) const {
  const KernelTable& kernels = cpu_.kernels();
  const std::span<float> sum = on_host(store.out).row(row);
  const auto add = [&](std::span<const float> output, float weight) {
    kernels.add_scaled(sum.data(), output.data(), weight * store.scale, store.out.columns);
  };
  if (!store.add) std::ranges::fill(sum, 0.0F);
  for (int i = row * routing_.per_row; i < (row + 1) * routing_.per_row; ++i) {
    add(outputs_.row(slots_[i]), choices_[i].weight);
  }
  if (inputs.shared.rows == 0) return;
  float weight = 1;
  if (inputs.logits.columns > routing_.experts) {
    kernels.sigmoid_gate(&weight, &on_host(inputs.logits).row(row).back(), 1);
  }
  add(on_host(inputs.shared).row(row), weight);
}

}  // namespace tandem
