#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "assembly/link.h"
#include "assembly/plan.h"
#include "engine/cost_model.h"

namespace tandem {

// What a rank has found out about itself.
struct RankFacts {
  std::string host;
  int machine = 0;          // the same for ranks that share memory
  std::int64_t memory = 0;  // of that machine
  int threads = 1;
  KernelRates rates;
  std::vector<Link> links;     // to each rank; only for a plan
  std::string device = "cpu";  // as --device spells it
  std::string gpu_name;

  bool is_on_gpu() const { return device != "cpu"; }
};

// What each rank holds.
struct Spread {
  Layout layout;  // with both of its splits
  std::vector<RankFacts> ranks;

  ModelPart part_of(int rank) const { return layout.part_of(rank); }
  LayerRange layers_of(int stage) const { return part_of(stage * layout.stage_ranks()).layers; }
  std::vector<Machine> machines() const;
  // The worst among `count` ranks, every `stride`-th from `first` on.
  Link link_among(int first, int stride, int count) const;
};

// Throws, with a remedy, unless the layout gives each layer to one stage.
void check_layout(const ModelSpec& spec, const Layout& layout);

// Takes the layout's splits if it has them. Otherwise shares follow the ranks' speeds, and it makes
// the slowest stage as fast as memory allows, or failing that the fullest rank as empty as
// possible.
Spread make_spread(const Blueprint& blueprint, const std::vector<RankFacts>& ranks);

// Some prompt rows and some decoding ones, for estimates.
struct SampleStep {
  RowRun prompt;
  int streams = 0;
  int position = 0;  // theirs

  int rows() const { return prompt.rows + streams; }
};

// The time that the step spends computing in a stage with these layers. The head counts in the
// first.
double stage_seconds(const Blueprint& blueprint, const Spread& spread, int stage, LayerRange layers,
                     const SampleStep& step);

// Predicts the time of a step in all stages together.
CostModel spread_costs(const Blueprint& blueprint, const Spread& spread);

}  // namespace tandem
