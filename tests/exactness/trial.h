#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assembly/gpu_split.h"
#include "cluster/ring/network.h"

namespace tandem {

// Everything that must not change a request's logits.
struct Setting {
  EngineOptions options;
  std::uint64_t clock_seed = 0;  // steps seem to take random times, which steer the scheduler
  Network* network = nullptr;    // if there are other ranks
  bool late_masks = false;       // they come from other threads, and steps do not wait for them
  std::optional<GpuSplit> gpu;
};

struct Arrival {
  Request request;
  int step = 0;
  // After this many tokens it is cancelled, and comes back with them as `generated`.
  std::optional<int> resumed_after;
};

struct Outcome {
  // By position, of every row there that was read. All but one are those of rejected drafts.
  std::map<int, std::list<std::vector<std::uint32_t>>> logit_bits;
  std::vector<ScoredToken> prompt_scores;
  std::vector<ScoredToken> tokens;
  std::vector<std::string> drafts;  // each step's tree, and what became of it
};

// How often each thing that might have changed a bit happened.
using Coverage = std::map<std::string, std::uint64_t>;

ModelSpec first_layers(ModelSpec spec, int count);

// Runs the arrivals to their ends, on an engine that is planned and assembled as a server's is, but
// with SpoiledStages.
std::vector<Outcome> run_trial(const std::filesystem::path& checkpoint, const ModelSpec& spec,
                               const Setting& setting, const std::vector<Arrival>& arrivals,
                               Coverage& coverage);

}  // namespace tandem
