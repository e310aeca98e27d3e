#include "kernels/expert_mixer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/isa/table.h"

namespace tandem {

ExpertMixer::ExpertMixer(Cpu& cpu, Arena& arena, const Routing& routing, int hidden_size,
                         int expert_size, Precision precision, int max_rows)
    : cpu_(cpu),
      routing_(routing),
      routing_scratch_(Tensor::allocate(arena, max_rows, routing.scratch_size())),
      choices_(arena.allocate<ExpertChoice>(max_rows * routing.per_row)),
      slots_(arena.allocate<int>(choices_.size())),
      inputs_(Operand::allocate(arena, max_rows * routing.per_row, hidden_size, precision)),
      activated_(Operand::allocate(arena, inputs_.rows, expert_size, precision)),
      outputs_(Tensor::allocate(arena, inputs_.rows, hidden_size)),
      next_slots_(arena.allocate<int>(routing.experts)) {
  gate_ups_.reserve(routing.experts);
  downs_.reserve(routing.experts);
}

void ExpertMixer::add_to(const Tensor& hidden, const Operand& x, const Tensor& logits,
                         const ExpertLayer& layer, const Tensor& shared) {
  const int per_row = routing_.per_row;
  cpu_.for_each_row(x.rows, routing_.experts * per_row, [&](int row) {
    route(cpu_, routing_, logits.row(row).first(routing_.experts), layer.bias,
          routing_scratch_.row(row), choices_.subspan(row * per_row, per_row));
  });
  group_rows(x.rows, layer);
  cpu_.for_each_row(x.rows, x.columns, [&](int row) {
    for (const int slot : slots_.subspan(row * per_row, per_row)) {
      std::memcpy(inputs_.group(slot, 0), x.group(row, 0), inputs_.stride);
    }
  });
  gated_linear_each(cpu_, gate_ups_);
  linear_each(cpu_, downs_);
  cpu_.for_each_row(x.rows, x.columns, [&](int row) { mix_row(hidden, row, logits, shared); });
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
    const Operand activated = activated_.slice_rows(first, count);
    gate_ups_.push_back({inputs_.slice_rows(first, count), &expert.gate_up, activated});
    downs_.push_back({activated, &expert.down, outputs_.slice_rows(first, count)});
    cpu_.counters().experts_with_several_rows += count > 1;
    first += count;
  }
  for (std::size_t i = 0; i < choices.size(); ++i) slots_[i] = next_slots_[choices[i].expert]++;
}

void ExpertMixer::mix_row(const Tensor& hidden, int row, const Tensor& logits,
                          const Tensor& shared) const {
  const KernelTable& kernels = cpu_.kernels();
  float* sum = hidden.row(row).data();
  for (int i = row * routing_.per_row; i < (row + 1) * routing_.per_row; ++i) {
    kernels.add_scaled(sum, outputs_.row(slots_[i]).data(), choices_[i].weight, hidden.columns);
  }
  if (shared.rows == 0) return;
  float weight = 1;
  if (logits.columns > routing_.experts) kernels.sigmoid_gate(&weight, &logits.row(row).back(), 1);
  kernels.add_scaled(sum, shared.row(row).data(), weight, hidden.columns);
}

}  // namespace tandem
