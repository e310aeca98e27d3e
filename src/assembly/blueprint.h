#pragma once

#include <chrono>
#include <map>
#include <utility>

#include "assembly/options.h"
#include "model/profile.h"
#include "model/read_spec.h"

namespace tandem {

// A checkpoint of floats has no levels to keep, and is rounded to int8.
inline EngineOptions with_precision(EngineOptions options, const ModelSpec& spec) {
  if (options.precision == Precision::kStored && !spec.quantized)
    options.precision = Precision::kInt8;
  return options;
}

// All that is known of an engine before it is fitted to any machine. It takes no weights.
struct Blueprint {
  // Throws, naming the cause, for a model or a drafter that cannot run.
  Blueprint(const Checkpoint& model, const EngineOptions& asked)
      : Blueprint(model, asked,
                  without_lost_mtp(read_model_spec(model, asked.spec_options()), model)) {}
  Blueprint(Checkpoint model, EngineOptions asked, ModelSpec read)
      : checkpoint(std::move(model)),
        options(with_precision(std::move(asked), read)),
        spec(std::move(read)),
        profile(spec, Formats::of(options.precision, options.cache_type)),
        speculation({checkpoint, spec, profile.formats}, options.draft) {}

  // Of one member of a tensor-parallel group.
  const ModelProfile& profile_of(const TensorShare& share) const {
    if (share.members() == 1) return profile;
    return share_profiles.try_emplace(share, spec, profile.formats, share).first->second;
  }

  std::chrono::system_clock::time_point made = std::chrono::system_clock::now();
  Checkpoint checkpoint;
  EngineOptions options;
  ModelSpec spec;
  ModelProfile profile;
  Speculation speculation;
  mutable std::map<TensorShare, ModelProfile> share_profiles;
};

}  // namespace tandem
