#pragma once

#include <span>

#include "cache/kv_store.h"
#include "model/encoder/encoder_input.h"
#include "model/encoder/encoder_spec.h"
#include "model/weight_loader.h"

namespace tandem {

// An encoder's embeddings, layers and pooling.
class EncoderBody {
 public:
  virtual ~EncoderBody() = default;

  // `step` has all the tokens of `texts`, and a sequence for each. Writes a row for each text.
  virtual void pool(const Step& step, std::span<const EncoderInput* const> texts,
                    const Tensor& out) = 0;
  // A linear among the model's own tensors.
  virtual StoredLinear find_linear(const DenseSpec& dense, int inputs) = 0;
  virtual void require_all_used() const = 0;
  virtual const KvStore& kv_store() const = 0;
};

// The families. Each fills in the model's part of a spec, and a reranker's head.
bool is_bert_family(std::string_view model_type);
EncoderSpec read_bert(const Checkpoint& checkpoint);
EncoderSpec read_decoder_as_encoder(const Checkpoint& checkpoint);

}  // namespace tandem
