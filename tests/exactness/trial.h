#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "draft/spec.h"
#include "engine/engine.h"
#include "engine/scheduler.h"
#include "kernels/cpu.h"
#include "model/spec.h"

namespace tandem {

// Everything that must not change a request's logits.
struct Setting {
  Isa isa = Isa::kScalar;
  int threads = 1;
  SchedulerOptions scheduler;
  std::uint64_t clock_seed = 0;  // steps seem to take random times, which steer the scheduler
  bool ngram = false;
  std::optional<DrafterSpec> drafter;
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
};

// How often each thing that might have changed a bit happened.
using Coverage = std::map<std::string, std::uint64_t>;

// Runs the arrivals to their ends, with NaN in every slot of the cache that no row has kept, and
// in every recurrent state that is about to be set.
std::vector<Outcome> run_trial(const std::filesystem::path& checkpoint, const ModelSpec& spec,
                               Precision precision, const Setting& setting,
                               const std::vector<Arrival>& arrivals, Coverage& coverage);

}  // namespace tandem
