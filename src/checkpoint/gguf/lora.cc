#include "checkpoint/gguf/lora.h"

#include "checkpoint/gguf/architecture.h"
#include "checkpoint/gguf/tensors.h"

namespace tandem::gguf {

Lora open_lora(const std::filesystem::path& file, Config model) {
  const auto files = std::make_shared<const Files>(file);
  const Metadata& metadata = files->metadata();
  if (metadata.text("adapter.type") != "lora") {
    fail("{} is not an adapter of the type lora. Give one from convert_lora_to_gguf.py",
         files->origin());
  }
  constexpr std::string_view kInvocation = "adapter.alora.invocation_tokens";
  if (metadata.contains(kInvocation))
    metadata.refuse(kInvocation, "activated LoRA is not supported");
  const Architecture& architecture = find_architecture(metadata);
  const std::string model_type = model.text("model_type").value_or("");
  if (!architecture.covers(model_type)) {
    fail(
        "it is for the architecture {}, but the model is a {}. Give the model that it was trained "
        "on",
        architecture.name, model_type);
  }
  const std::optional<double> alpha = metadata.number("adapter.lora.alpha");
  return {open_tensors(files, std::move(model)), alpha == 0 ? std::nullopt : alpha};
}

}  // namespace tandem::gguf
