#pragma once

// Sequences to calibrate a model on, with about `tokens` in all where there are that many.

#include "assembly/blueprint.h"
#include "quantize/layerwise_pass.h"

namespace tandem {

// What the model writes, in chats and outside of them. They are the same on every machine.
Samples generate_samples(const Blueprint& model, int tokens);
// Pieces from all over a text.
Samples read_samples(const Blueprint& model, const std::filesystem::path& text, int tokens);

}  // namespace tandem
