#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "model/model.h"
#include "model/part_files.h"

namespace tandem {

// A checkpoint's embedding and head, around a trunk.
class Transformer final : public Model {
 public:
  // Without a trunk, it loads all layers into this process.
  Transformer(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
              const ModelOptions& options, std::unique_ptr<Trunk> trunk = nullptr);

  int vocab_size() const override { return head_.outputs; }
  void start(const Step& step) override;
  std::optional<RemoteCost> finish(const Step& step) override;
  void pause() override { trunk_->pause(); }
  Tensor logits(int first, int count) override;
  Tensor taps() const override { return taps_; }

 private:
  Cpu& cpu_;
  PartFiles files_;
  TapSpec::Final final_taps_;
  Arena arena_;
  // Read from the mapped file: exact, and it takes memory only for the tokens that occur.
  StoredTensor embedding_;
  std::unique_ptr<Trunk> trunk_;
  RmsNorm final_norm_;
  Matrix head_;

  std::vector<TokenId> tokens_;
  std::vector<int> read_rows_;
  Tensor hidden_;
  Tensor tap_room_;
  Tensor taps_;
  Tensor read_states_;
  Operand head_input_;
  Tensor logits_;
};

}  // namespace tandem
