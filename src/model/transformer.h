#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "checkpoint/safetensors.h"
#include "model/model.h"
#include "model/spec.h"
#include "model/trunk.h"

namespace tandem {

// Embedding, trunk and head, loaded from a checkpoint.
class Transformer final : public Model {
 public:
  Transformer(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
              const ModelOptions& options);

  int vocab_size() const override { return head_.outputs; }
  void forward(const Step& step) override;
  Tensor logits(int first, int count) override;
  Tensor taps() const override { return taps_; }

  const Trunk& trunk() const { return *trunk_; }

 private:
  Cpu& cpu_;
  Safetensors tensors_;
  TapSpec::Final final_taps_;
  Arena arena_;
  // Read from the mapped file: exact, and it takes memory only for the tokens that occur.
  StoredTensor embedding_;
  std::optional<Trunk> trunk_;
  RmsNorm final_norm_;
  Matrix head_;

  std::vector<TokenId> tokens_;
  Tensor hidden_;
  Tensor taps_;
  Tensor read_rows_;
  Operand head_input_;
  Tensor logits_;
};

}  // namespace tandem
