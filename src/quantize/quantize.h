#pragma once

#include <filesystem>

#include "quantize/layerwise_pass.h"

namespace tandem {

// Throws unless it is a folder of safetensors in f32, f16 or bf16.
void require_quantizable(const Checkpoint& checkpoint);

// Writes the model into the empty folder `out`, in the formats of --precision int4 but rounded so
// as to change its outputs on `samples` least. Returns the bytes of its tensors. The result depends
// on neither the processor nor its threads.
std::int64_t write_quantized(Cpu& cpu, const Checkpoint& checkpoint, const Samples& samples,
                             const std::filesystem::path& out);

}  // namespace tandem
