#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace tandem {

struct AdapterSource {
  std::string name;
  std::filesystem::path folder;  // or a GGUF file
};

// y += scale * up(down(x))
struct StoredLowRank {
  StoredTensor down;
  StoredTensor up;
  double scale = 1;
};

// A LoRA adapter as PEFT saves it, or in GGUF. Whatever it throws names the adapter.
class Adapter {
 public:
  static constexpr const char* kConfigFile = "adapter_config.json";
  static constexpr const char* kWeightsFile = "adapter_model.safetensors";

  // Throws, naming the key, for a kind of adapter that Tandem cannot run as its makers meant.
  Adapter(const AdapterSource& source, const Checkpoint& model);
  Adapter(Adapter&&) noexcept;
  ~Adapter();

  std::optional<int> context_length() const;
  std::vector<std::string> unknown_keys() const;
  std::vector<TensorSource::Shape> shapes() const { return tensors_->shapes(); }

  // The update to a module such as "model.layers.3.mlp.up_proj", if it has one.
  std::optional<StoredLowRank> take(const std::string& module, int outputs, int inputs);
  void keep_only(const TensorFilter& wanted) { tensors_->keep_only(wanted); }
  // Throws, naming a tensor, unless each has been taken.
  void require_all_used() const;

 private:
  struct Settings;

  void open_peft(const std::filesystem::path& folder);
  int rank_of(const std::string& module, const std::string& down) const;
  double scale_of(const std::string& module, double rank) const;

  std::string name_;
  std::unique_ptr<const Settings> settings_;  // null for GGUF, which has only an alpha
  std::optional<double> alpha_;
  std::unique_ptr<TensorSource> tensors_;
};

}  // namespace tandem
