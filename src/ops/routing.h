#pragma once

#include <span>

namespace tandem {

struct KernelTable;

// How a row's experts follow from its router's logits.
struct Routing {
  int experts = 0;
  int per_row = 0;
  bool sigmoid = false;  // else the scores are a softmax
  // Experts come in equal groups, and a row chooses within its best few.
  int groups = 1;
  int kept_groups = 1;
  int leaders = 1;         // a group is as good as the sum of this many of its best scores
  bool normalized = true;  // the chosen scores are scaled to a sum of 1
  float scale = 1;

  int scratch_size() const { return 2 * experts + groups; }
  bool operator==(const Routing&) const = default;
};

struct ExpertChoice {
  int expert = 0;
  float weight = 0;
};

// Fills `choices` in the experts' order. `bias`, if not empty, sways the choice but not the
// weights. Ties go to the lower index. Call it from a task of the Host's pool.
void route(const KernelTable& kernels, const Routing& routing, std::span<const float> logits,
           std::span<const float> bias, std::span<float> scratch, std::span<ExpertChoice> choices);

}  // namespace tandem
