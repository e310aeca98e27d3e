#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "model/embedding_check.h"
#include "model/head_share.h"
#include "model/model.h"

namespace tandem {

// The ranks that hold the rest of the head.
struct HeadGroup {
  TensorGroup group;
  // Makes them call HeadShare::read_logits with these.
  std::function<void(const Tensor& states, std::span<const LogitRow> rows)> hand_out;
};

// A checkpoint's embedding and head, around a trunk.
class Transformer final : public Model {
 public:
  // Without a trunk, it loads all layers into this process.
  Transformer(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
              const ModelOptions& options, std::unique_ptr<Trunk> trunk = nullptr,
              HeadGroup head_group = {});

  int vocab_size() const override { return vocab_size_; }
  std::optional<TokenId> find_broken(std::span<const TokenId> tokens) override {
    return embedding_check_.find_broken(tokens);
  }
  void start(const Step& step) override;
  std::optional<RemoteCost> finish(const Step& step) override;
  void pause() override { trunk_->pause(); }
  void list_caches(CacheBytes& caches) const override { trunk_->list_caches(caches); }
  HostTensor read_logits(int first, std::span<LogitRow> rows) override;
  Tensor hidden_states() const override { return hidden_states_; }

 private:
  void normalize_read_rows();
  // From row `first` on, among the step's.
  void keep_final_states(const Tensor& rows, int first);

  Backend& backend_;
  int vocab_size_;
  int hidden_size_;
  HiddenStateRequest::Final final_states_;
  int extra_columns_;  // that are kept with those
  HeadGroup head_group_;
  HeadShare head_;
  EmbeddingCheck embedding_check_;
  std::unique_ptr<Trunk> trunk_;

  std::vector<TokenId> tokens_;
  std::vector<int> read_rows_;
  Tensor hidden_;
  Tensor state_room_;
  Tensor hidden_states_;
  Tensor read_states_;
};

}  // namespace tandem
