#pragma once

#include <memory>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/part.h"

namespace tandem {

// The tensors of one part of a model, in its checkpoint and in the adapters.
class PartFiles {
 public:
  PartFiles(const Checkpoint& checkpoint, const ModelSpec& spec, const ModelPart& part)
      : tensors_(checkpoint.open_tensors()) {
    const auto held = [&](std::string_view tensor) { return part.holds(spec, tensor); };
    tensors_->keep_only(held);
    // Older checkpoints store RoPE's frequencies, which follow from the config.
    tensors_->skip(".rotary_emb.inv_freq");
    adapters_.reserve(spec.adapters.size());
    for (const AdapterSpec& adapter : spec.adapters) {
      adapters_.emplace_back(adapter.source, checkpoint).keep_only([&](std::string_view tensor) {
        return is_idle_tensor(spec, tensor) ? part.ends : held(tensor);
      });
    }
  }

  WeightLoader loader(Backend& backend, WeightFormat format) {
    return {tensors_.get(), adapters_, backend, format};
  }
  void require_all_used() const {
    tensors_->require_all_used();
    for (const Adapter& adapter : adapters_) adapter.require_all_used();
  }

 private:
  std::unique_ptr<TensorSource> tensors_;
  std::vector<Adapter> adapters_;
};

}  // namespace tandem
