#pragma once

#include <memory>
#include <span>
#include <vector>

#include "model/encoder/encoder_body.h"

namespace tandem {

// How much one step holds. A text of more than `rows` tokens has a step to itself.
struct EncoderStepLimits {
  int rows = 0;
  int texts = 0;
};

// Turns texts into vectors, or pairs into logits. Texts lie end to end without padding, each in
// pages of its own, so none can affect another.
class Encoder {
 public:
  Encoder(Backend& backend, const EncoderSpec& spec, Formats formats, int step_rows);

  const EncoderStepLimits& limits() const { return limits_; }
  int output_size() const { return outputs_.columns; }
  std::int64_t cache_bytes() const;
  // A row for each text, valid until the next call.
  HostTensor encode(std::span<const EncoderInput* const> texts);

 private:
  // In f32, since its error would go straight into the result.
  struct Dense {
    Matrix matrix;
    Activations input;
    Tensor output;
    std::optional<Nonlinearity> function;
  };

  void add_dense(const DenseSpec& spec);
  void lay_out(std::span<const EncoderInput* const> texts);

  Backend& backend_;
  EncoderStepLimits limits_;
  int most_rows_;
  std::vector<PageId> pages_;  // 0, 1, 2, ...: a text's page table is a run of them
  std::unique_ptr<EncoderBody> body_;
  Tensor pooled_;
  Tensor outputs_;
  std::vector<Dense> dense_;
  Step step_;
};

}  // namespace tandem
