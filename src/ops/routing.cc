#include "ops/routing.h"

#include <algorithm>
#include <utility>

#include "ops/kernel_table.h"
#include "ops/scalar/float_bits.h"
#include "ops/softmax.h"

namespace tandem {
namespace {

void score(const KernelTable& kernels, const Routing& routing, std::span<const float> logits,
           std::span<float> scores) {
  if (routing.sigmoid) {
    std::ranges::fill(scores, 1.0F);
    kernels.sigmoid_gate(scores.data(), logits.data(), routing.experts);
  } else {
    const float sum = softmax_weights(kernels, logits, 1, scores);
    for (float& value : scores) value /= sum;
  }
}

float group_rank(std::span<const float> ranks, int leaders) {
  float best = -kInfinity;
  float second = -kInfinity;
  for (const float rank : ranks) {
    second = std::max(second, std::min(best, rank));
    best = std::max(best, rank);
  }
  return leaders == 1 ? best : best + second;
}

void rule_out_groups(const KernelTable& kernels, const Routing& routing, std::span<float> ranks,
                     std::span<float> group_ranks) {
  const int size = routing.experts / routing.groups;
  for (int group = 0; group < routing.groups; ++group) {
    group_ranks[group] = group_rank(ranks.subspan(group * size, size), routing.leaders);
  }
  for (int i = 0; i < routing.kept_groups; ++i)
    group_ranks[argmax(kernels, group_ranks)] = -kInfinity;
  for (int group = 0; group < routing.groups; ++group) {
    const bool kept = group_ranks[group] == -kInfinity;
    if (!kept) std::ranges::fill(ranks.subspan(group * size, size), -kInfinity);
  }
}

}  // namespace

void route(const KernelTable& kernels, const Routing& routing, std::span<const float> logits,
           std::span<const float> bias, std::span<float> scratch, std::span<ExpertChoice> choices) {
  const std::span<float> scores = scratch.first(routing.experts);
  const std::span<float> ranks = scratch.subspan(routing.experts, routing.experts);
  score(kernels, routing, logits, scores);
  for (int i = 0; i < routing.experts; ++i) ranks[i] = scores[i] + (bias.empty() ? 0 : bias[i]);
  if (routing.kept_groups < routing.groups) {
    rule_out_groups(kernels, routing, ranks, scratch.subspan(2 * routing.experts, routing.groups));
  }
  for (ExpertChoice& choice : choices) {
    const int expert = argmax(kernels, ranks);
    ranks[expert] = -kInfinity;
    choice = {expert, scores[expert]};
  }
  std::ranges::sort(choices, {}, &ExpertChoice::expert);

  float sum = 1e-20F;  // every sigmoid may be 0
  for (const ExpertChoice& choice : choices) sum += choice.weight;
  for (ExpertChoice& choice : choices) {
    choice.weight = (routing.normalized ? choice.weight / sum : choice.weight) * routing.scale;
  }
}

}  // namespace tandem
