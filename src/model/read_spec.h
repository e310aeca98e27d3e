#pragma once

#include "checkpoint/checkpoint.h"
#include "model/spec.h"

namespace tandem {

// Throws, naming the key, for a model that Tandem cannot run as its makers meant.
ModelSpec read_model_spec(const Checkpoint& checkpoint, const SpecOptions& options = {});

// Fine-tuned checkpoints often keep the MTP layer's key in their config, and lose its tensors. If
// the weights cannot be read, the config is believed.
ModelSpec without_lost_mtp(ModelSpec model, const Checkpoint& checkpoint);

}  // namespace tandem
