#pragma once

#include <filesystem>
#include <vector>

#include "model/part.h"
#include "model/weight_loader.h"

namespace tandem {

// The tensors of one part of a model, in its checkpoint and in the adapters.
class PartFiles {
 public:
  PartFiles(const std::filesystem::path& folder, const ModelSpec& spec, const ModelPart& part)
      : tensors_(folder, spec.f8_block) {
    const auto held = [&](std::string_view tensor) { return part.holds(spec, tensor); };
    tensors_.keep_only(held);
    // Older checkpoints store RoPE's frequencies, which follow from the config.
    tensors_.skip(".rotary_emb.inv_freq");
    adapters_.reserve(spec.adapters.size());
    for (const AdapterSpec& adapter : spec.adapters) {
      adapters_.emplace_back(adapter.source).keep_only([&](std::string_view tensor) {
        return is_idle_tensor(spec, tensor) ? part.ends : held(tensor);
      });
    }
  }

  WeightLoader loader(Cpu& cpu, Arena& arena, Precision precision) {
    return {tensors_, adapters_, cpu, arena, precision};
  }
  void require_all_used() const {
    tensors_.require_all_used();
    for (const Adapter& adapter : adapters_) adapter.require_all_used();
  }

 private:
  Safetensors tensors_;
  std::vector<Adapter> adapters_;
};

}  // namespace tandem
