#include "checkpoint/drafter_files.h"

#include "base/error.h"
#include "checkpoint/config.h"

namespace tandem {

namespace fs = std::filesystem;

void refuse_pickled_drafter(const std::string& where, const std::string& from,
                            const std::string& to) {
  fail(
      "{0} has only pickled weights, which can run code and are never loaded. In a copy of it, "
      "run: "
      "python -c \"import torch, safetensors.torch as s; s.save_file(torch.load('{1}', 'cpu', "
      "weights_only=True), '{2}')\"",
      where, from, to);
}

Safetensors open_drafter_weights(const fs::path& folder) {
  if (fs::exists(folder / kMedusaFile)) return {folder / kMedusaFile, "config.json"};
  if (fs::exists(folder / kMedusaPickle))
    refuse_pickled_drafter(folder, kMedusaPickle, kMedusaFile);
  if (!fs::exists(folder / "model.safetensors") && fs::exists(folder / "pytorch_model.bin")) {
    refuse_pickled_drafter(folder, "pytorch_model.bin", "model.safetensors");
  }
  return Safetensors(folder);
}

std::optional<MedusaFolder> read_medusa_folder(const fs::path& folder) {
  if (!fs::is_directory(folder)) return std::nullopt;
  Config config(folder);
  if (!config.integer("medusa_num_heads")) return std::nullopt;
  const bool alone = !fs::exists(folder / "model.safetensors") &&
                     !fs::exists(folder / "model.safetensors.index.json");
  const auto base_model = config.text("base_model_name_or_path");
  if (alone && !base_model && !config.text("model_type")) {
    config.refuse("base_model_name_or_path",
                  "it must name the model. Or give that, and these heads as --drafter");
  }
  return MedusaFolder{alone ? base_model : std::nullopt};
}

}  // namespace tandem
