#pragma once

#include <cstdint>
#include <vector>

#include "model/layers/convolution.h"
#include "model/layers/hyper_connection.h"

namespace tandem {

// Qwen4's per-layer embedding (PLE). It hashes the n-grams that a row ends into a huge table, and
// adds what it finds to each stream, as far as that stream agrees with it.
class NgramMemory {
 public:
  struct Spec {
    Streams streams;
    NormSpec norm;
    int size = 0;     // of all heads' entries
    int longest = 0;  // of the n-grams, from 2 up
    int heads_per_length = 0;
    int kernel_size = 0;   // whose taps lie `longest` tokens apart
    TokenId boundary = 0;  // no n-gram reaches back past it, and it stands in for what is missing
    std::vector<std::uint64_t> multipliers;  // for a row's token, and each before it, unless stored
    std::vector<int> head_rows;              // each head's share of the table
    int table_rows = 0;                      // with padding

    int heads() const { return (longest - 1) * heads_per_length; }
  };

  // `kit` is its own.
  NgramMemory(const LayerKit& kit, const Spec& spec);

  void operator()(const Tensor& row, StepContext& step) const;

 private:
  void look_up(StepContext& step) const;
  void hash(TokenId token, std::span<const float> earlier, int row) const;

  Spec spec_;
  Convolution delay_;  // of the tokens themselves, so that they are part of the recurrent state
  TensorViews views_;
  StoredTensor table_;
  Projection projection_;  // to a key for each stream, and a value
  RmsNorm key_norm_;
  RmsNorm query_norm_;
  RmsNorm convolution_norm_;
  Convolution convolution_;

  mutable std::vector<float> host_tokens_;
  mutable std::vector<std::vector<TokenId>> entries_;  // for each head, and then each row
  Tensor earlier_;
  Tensor found_;
  Activations input_;
  Tensor projected_;
  Tensor queries_;
  Tensor gates_;
};

}  // namespace tandem
