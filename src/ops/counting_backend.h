#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ops/backend.h"
#include "ops/format_census.h"

namespace tandem {

struct MatrixCost {
  std::int64_t weights = 0;  // a row multiplies each once
  std::int64_t bytes = 0;    // once packed; a step reads each once

  static MatrixCost of(std::int64_t outputs, std::int64_t inputs, WeightFormat format);
  MatrixCost operator+(const MatrixCost& other) const {
    return {weights + other.weights, bytes + other.bytes};
  }
  MatrixCost operator-(const MatrixCost& other) const {
    return {weights - other.weights, bytes - other.bytes};
  }
  bool operator==(const MatrixCost&) const = default;
};

// A back end that computes nothing and holds nothing, but counts what it is asked for. It never
// reads a stored tensor's values, so it needs no weights. Run it on one row.
class CountingBackend final : public Backend {
 public:
  struct Loaded {
    MatrixCost matrices;
    std::int64_t vector_parameters = 0;  // norms and biases
  };
  // Of one row. A multiply-add is two operations.
  struct Work {
    MatrixCost matrices;  // that every row passes
    MatrixCost expert;    // one of those that rows are routed to
    int experts = 0;
    int experts_per_row = 0;
    std::int64_t key_operations = 0;  // for each token that it attends to
    std::int64_t key_bytes = 0;
    std::optional<int> window;          // or the budget of sparse attention
    std::int64_t index_operations = 0;  // for each token before it, whatever the window
    std::int64_t index_bytes = 0;
    std::int64_t state_operations = 0;

    bool operator==(const Work&) const = default;
  };

  // Each gives what has been counted since its last call.
  Loaded take_loaded() { return std::exchange(loaded_, {}); }
  Work take_work() { return std::exchange(work_, {}); }
  // The working memory that has been allocated, and what attention needs whatever the rows.
  std::int64_t working_bytes() const { return working_bytes_; }
  std::int64_t spare_bytes() const { return spare_bytes_; }
  const FormatCensus& census() const { return census_; }
  // Of the last MLP or expert that ran, and the last attention.
  int mlp_size() const { return mlp_size_; }
  const HeadShape& heads() const { return heads_; }

  Address<std::byte> allocate(std::size_t bytes, Use use) override;
  Matrix pack(const StoredMatrix& stored, WeightFormat format) override;
  Vector load(const StoredVector& stored) override;
  Scratch reserve(const HeadShape& attention, int max_rows) override;
  Scratch reserve(const ExpertShape& experts, int max_rows) override;
  Scratch reserve(const IndexShape& index, int max_rows) override;

  void linear(const Activations& x, const Matrix& matrix, const Epilogue& epilogue,
              const LoraUpdates& updates) override;
  void linear_by_head(const Activations& x, std::span<const Matrix> matrices,
                      const Tensor& out) override;
  void experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
               const Store& store) override;
  void mix_experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                   const Activations& /*activated*/, const Store& store) override {
    experts(inputs, layer, scratch, store);
  }
  void attention(const Tensor& queries, std::span<const RowPlace> places,
                 const AttentionLayer& layer, Scratch scratch, const Activations& out) override;
  void choose_keys(const Tensor& queries, const Tensor& weights, std::span<const RowPlace> places,
                   const PagedCache& keys, Scratch scratch, const Tensor& chosen) override;
  void delta_rule(const Tensor& channels, const Tensor& gates, const DeltaLayer& layer,
                  const StateChanges& changes) override;

  HostTensor read(const Tensor& x) override;

  // The work of these is counted with another operation.
  void activate_experts(const ExpertInputs&, const ExpertLayer&, Scratch,
                        const Activations&) override {}
  void attend_partially(const Tensor&, std::span<const RowPlace>, const AttentionLayer&, Scratch,
                        std::span<float>) override {}
  void finish_attention(const Tensor&, std::span<const float* const>, std::span<const int>,
                        const AttentionLayer&, Scratch, const Activations&) override {}

  // These cost too little to count.
  void export_activations(const Activations&, std::span<std::byte>) override {}
  void import_activations(const Activations&, std::span<const std::byte>) override {}
  void write_rows(const Tensor&, const std::byte*, std::size_t) override {}
  HostTensor read_logits(const Tensor&, const Tensor&, std::span<LogitRow>) override { return {}; }
  void top_tokens(const Tensor&, std::span<Likely>) override {}
  void export_tokens(std::span<const RowPlace>, const PagedCache&, std::span<std::byte>) override {}
  void import_tokens(std::span<const RowPlace>, const PagedCache&,
                     std::span<const std::byte>) override {}
  void embed(std::span<const TokenId>, const StoredTensor&, float, const Tensor&) override {}
  void gather_rows(std::span<const int>, const Tensor&, const Tensor&) override {}
  void rope_angles(std::span<const RowPlace>, std::span<const RopeTable>, std::span<const int>,
                   const Tensor&) override {}
  void normalize(const Tensor&, const RmsNorm&, const Activations&) override {}
  void normalize(const Tensor&, const RmsNorm&, const Tensor&) override {}
  void normalize_gated(const Tensor&, const RmsNorm&, const Tensor&, const Activations&) override {}
  void reorder(const Activations&, const Vector&, const Activations&) override {}
  void add_silu(const Tensor&, const Tensor&) override {}
  void layer_norm(const Tensor&, const LayerNorm&, const Tensor&, const Activations&,
                  Basis) override {}
  void add(const Tensor&, const Tensor&) override {}
  void activate(const Tensor&, const Activation&) override {}
  void softmax(const Tensor&) override {}
  void normalize_heads(const Tensor&, const HeadNorm&) override {}
  void rotate(const Tensor&, int, const Tensor&, bool) override {}
  void multiply(const Tensor&, const Tensor&, const Store&) override {}
  void dot_heads(const Tensor&, const Tensor&, float, const Tensor&) override {}
  void rotate_and_cache(const RotateAndCache&) override {}
  void convolve(const Tensor&, const Tensor&, const ConvolutionLayer&,
                const StateChanges&) override {}
  void pool(std::span<const PooledRows>, const Tensor&, Pooling, const Tensor&) override {}
  void copy_pages(std::span<const PageCopy>, const PagedCache&) override {}
  void store_latents(const Tensor&, const LatentShape&, const RmsNorm&, const Tensor&,
                     std::span<const RowPlace>, const PagedCache&) override {}
  void split_queries(const Tensor&, const LatentShape&, const Tensor&, const Activations&,
                     const Tensor&) override {}

 private:
  Loaded loaded_;
  Work work_;
  std::vector<float> zeros_;
  FormatCensus census_;
  std::int64_t working_bytes_ = 0;
  std::int64_t spare_bytes_ = 0;
  int mlp_size_ = kPanel;
  HeadShape heads_{1, 1, 64};
  std::vector<HeadShape> attention_shapes_;
  std::vector<ExpertShape> expert_shapes_;
  std::vector<IndexShape> index_shapes_;
};

}  // namespace tandem
