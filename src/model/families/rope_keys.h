#pragma once

#include "checkpoint/config.h"
#include "model/spec.h"

namespace tandem {

// The layers whose RoPE is to be read.
struct RopeUse {
  RopeSpec usual;                // for the keys that are left out
  std::optional<int> head_size;  // nothing for latent attention, where the size is fixed
  bool sliding = false;
  std::optional<double> sliding_theta;     // if sliding layers have their own, and no scaling
  const char* usual_section = nullptr;     // as JSON, for a config that has none
  std::vector<std::string_view> own_keys;  // of the section, which the family reads
  bool calls_longrope_yarn = false;        // as Phi-3's first configs did
};

// Narrows the model's contexts to what that RoPE allows, and adds to its warnings.
RopeSpec read_rope(Config& config, const SpecOptions& options, const RopeUse& use,
                   ModelSpec& model);

}  // namespace tandem
