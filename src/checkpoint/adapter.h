#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/safetensors.h"

namespace tandem {

struct AdapterSource {
  std::string name;
  std::filesystem::path folder;
};

// y += scale * up(down(x))
struct StoredLowRank {
  StoredTensor down;
  StoredTensor up;
  double scale = 1;
};

// A LoRA adapter as PEFT saves it. Whatever it throws names the adapter.
class Adapter {
 public:
  static constexpr const char* kConfigFile = "adapter_config.json";
  static constexpr const char* kWeightsFile = "adapter_model.safetensors";

  // Throws, naming the key, for a kind of adapter that Tandem cannot run as its makers meant.
  explicit Adapter(const AdapterSource& source);
  Adapter(Adapter&&) noexcept;
  ~Adapter();

  std::optional<int> context_length() const;
  const std::vector<std::string>& unknown_keys() const;
  std::vector<Safetensors::Shape> shapes() const { return tensors_->shapes(); }

  // The update to a module such as "model.layers.3.mlp.up_proj", if it has one.
  std::optional<StoredLowRank> take(const std::string& module, int outputs, int inputs);
  void keep_only(const TensorFilter& wanted) { tensors_->keep_only(wanted); }
  // Throws, naming a tensor, unless each has been taken.
  void require_all_used() const;

 private:
  struct Settings;

  std::string name_;
  std::unique_ptr<const Settings> settings_;
  std::unique_ptr<Safetensors> tensors_;
};

}  // namespace tandem
