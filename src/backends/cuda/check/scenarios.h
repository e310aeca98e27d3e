#pragma once

// Between them, these run every operation of a Backend. The check at start-up runs them in a few
// sizes, and the tests in many.

#include "backends/cuda/check/trial.h"

namespace tandem {

// Norms, copies and gates.
Scenario row_scenario(WeightFormat format, int rows, int columns);
// The operations from which families make their gates, on heads of that size.
Scenario gate_scenario(WeightFormat format, int rows, int heads, int head_size);
// A GPU replays its later steps as graphs, whose kernels overlap.
Scenario repeated_scenario(WeightFormat format);
// The best and the likeliest tokens, with ties and broken rows.
Scenario logit_scenario(int rows, int vocab_size);

struct ProductCase {
  WeightFormat format;
  int rows;
  int outputs;
  int inputs;
  bool biased = false;
  int adapter_rank = 0;  // unless 0, most rows have one of two adapters
  Gating gating;
};
// Stored, added, activated and gated.
Scenario product_scenario(const ProductCase& sizes);

// Three stacked linears, each in a format of its own, on inputs in another order.
Scenario band_scenario(const std::array<WeightFormat, 3>& formats, int rows, int inputs);

struct SequenceCase {
  int position;
  int rows;
};

struct AttentionCase {
  Formats formats;
  HeadShape heads;  // with latents, their rank and RoPE's part make the head's size
  std::vector<SequenceCase> sequences;
  std::optional<int> window;
  int rope_size = 0;
  bool head_norms = false;
  int bias_reach = 0;  // unless 0, there are also sinks and separate gates
  std::optional<IndexShape> index;
  bool sharded = false;  // as ranks attend, to whole pages that they have exchanged
};
// Caches new rows behind a context, forks a page, and attends. Unwritten slots hold NaN.
Scenario attention_scenario(const AttentionCase& sizes);

struct ExpertCase {
  WeightFormat format;
  ExpertShape shape;
  int rows;
  bool biased = false;
  bool shared = false;
  std::optional<Gating> gating;  // with it, the experts also have biases and scales
};
Scenario expert_scenario(const ExpertCase& sizes);

// One rank's share of an MLP and of experts: the columns from `first` on, of each product. The
// others arrive as another rank would send them.
struct ShareCase {
  WeightFormat format;
  int rows;
  int hidden_size;
  int inner_size;
  int first;  // starts a panel
};
Scenario share_scenario(const ShareCase& sizes);

Scenario delta_scenario(WeightFormat format, const DeltaShape& shape, int run_rows);

Scenario convolution_scenario(int channels, int kernel_size, int own_filters, int run_rows);

}  // namespace tandem
