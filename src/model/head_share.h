#pragma once

#include "model/ends.h"
#include "model/part_files.h"

namespace tandem {

// A rank's share of a model's ends. In a tensor-parallel group every member has the logits of some
// of the vocabulary, and the first one joins them.
class HeadShare {
 public:
  HeadShare(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
            WeightFormat format, const TensorGroup& group = {});

  const Ends& ends() const { return ends_; }
  bool is_split() const { return !ends_.vocabulary().is_whole(); }
  // As Model::read_logits, from the rows' hidden states. Every member must call it, and only the
  // first gets a result.
  HostTensor read_logits(const Tensor& states, std::span<LogitRow> rows);

 private:
  // All that crosses of a row that need not be whole.
  struct Best {
    TokenId token;
    float logit;
  };

  void read_own(const Tensor& states, std::span<LogitRow> rows);
  void join(std::span<LogitRow> rows);

  Backend& backend_;
  int member_;
  PartFiles files_;  // the embedding is read from them
  Workspace space_;
  Ends ends_;
  Collectives collectives_;
  Arena arena_;
  HostTensor joined_;
};

}  // namespace tandem
