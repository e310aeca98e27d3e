#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "base/check.h"
#include "base/token.h"
#include "ops/epilogue.h"
#include "ops/experts.h"
#include "ops/layer_norm.h"
#include "ops/logit_row.h"
#include "ops/matrix.h"
#include "ops/pooling.h"
#include "ops/recurrent_state.h"
#include "ops/rope_table.h"
#include "ops/softmax.h"

namespace tandem {

// Memory that a back end has set aside for one kind of operation.
enum class Scratch : int {};

// A model's memory on one device, and the operations on it. Every back end gives the bits of the
// scalar kernels in ops/scalar/.
//
// Operations take effect in the order of their calls, but perhaps later: only a call that returns
// data to the host waits for them. Spans are in the host's memory, and are read before the call
// returns. The first argument gives the number of rows, and with none an operation does nothing.
// One caller at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  // Loading. Memory is zeroed, and lasts as long as the back end.

  // Pools hold what sequences keep between steps, and all else is working memory.
  enum class Use { kWork, kPool };
  virtual Address<std::byte> allocate(std::size_t bytes, Use use) = 0;
  Tensor tensor(int rows, int columns) {
    const std::size_t stride = Tensor::stride_for(columns);
    return {{allocate(rows * stride * sizeof(float), Use::kWork).value}, rows, columns, stride};
  }
  virtual Activations activations(int rows, int columns, ActivationFormat format) {
    const std::size_t stride = Activations::row_bytes(columns, format);
    return {allocate(rows * stride, Use::kWork), rows, columns, format, stride};
  }
  // Some of their columns, of which the first starts a group.
  virtual Activations slice_columns(const Activations& x, int first, int count) const {
    return {x.group(0, first / kGroup), x.rows, count, x.format, x.stride};
  }
  // These two throw if a value is not finite.
  virtual Matrix pack(const StoredMatrix& stored, WeightFormat format) = 0;
  virtual Vector load(const StoredVector& stored) = 0;
  // Callers that ask for the same share it.
  virtual Scratch reserve(const HeadShape& attention, int max_rows) = 0;
  virtual Scratch reserve(const ExpertShape& experts, int max_rows) = 0;
  virtual Scratch reserve(const IndexShape& index, int max_rows) = 0;

  // Between the host and the device.

  // Until all operations have taken effect.
  virtual void wait() {}
  // `rows` are floats, and may be unaligned.
  virtual void write_rows(const Tensor& out, const std::byte* rows, std::size_t row_bytes) = 0;
  void write(const Tensor& out, std::span<const std::byte> rows_without_gaps) {
    TANDEM_ASSERT(rows_without_gaps.size() == sizeof(float) * out.rows * out.columns);
    write_rows(out, rows_without_gaps.data(), out.columns * sizeof(float));
  }
  // From another back end, with the rows of `x`.
  void write(const Tensor& out, Backend& other, const Tensor& x) {
    const HostTensor values = other.read(x);
    write_rows(out.first_rows(x.rows), reinterpret_cast<const std::byte*>(values.data),
               values.stride * sizeof(float));
  }
  // Valid until the next call. The caller may overwrite the result, which leaves `x` undefined.
  virtual HostTensor read(const Tensor& x) = 0;
  void read(const Tensor& x, std::span<std::byte> rows_without_gaps) {
    TANDEM_ASSERT(rows_without_gaps.size() == sizeof(float) * x.rows * x.columns);
    if (rows_without_gaps.empty()) return;
    const HostTensor values = read(x);
    const std::size_t bytes = sizeof(float) * x.columns;
    for (int row = 0; row < x.rows; ++row)
      std::memcpy(&rows_without_gaps[row * bytes], values.row(row).data(), bytes);
  }
  // Like read(), but only the `rows` that ask to be whole can be read. The head's quantized input
  // would hide NaN, so a row whose `hidden` state is not finite gets one here.
  virtual HostTensor read_logits(const Tensor& logits, const Tensor& hidden,
                                 std::span<LogitRow> rows) = 0;
  // Gives each row's likeliest tokens, row by row and as many as fit. Overwrites `logits`.
  virtual void top_tokens(const Tensor& logits, std::span<Likely> out) = 0;
  // PagedCache::token_bytes() for each place, as they are stored.
  virtual void export_tokens(std::span<const RowPlace> places, const PagedCache& cache,
                             std::span<std::byte> out) = 0;
  virtual void import_tokens(std::span<const RowPlace> places, const PagedCache& cache,
                             std::span<const std::byte> in) = 0;
  // Activations::exported_row_bytes() for each row, the same on every device.
  virtual void export_activations(const Activations& x, std::span<std::byte> out) = 0;
  virtual void import_activations(const Activations& x, std::span<const std::byte> in) = 0;

  // Row by row.

  // out[i] = table[tokens[i]] * scale. The table stays in its file, so that it is exact and takes
  // memory only for the tokens that occur.
  virtual void embed(std::span<const TokenId> tokens, const StoredTensor& table, float scale,
                     const Tensor& out) = 0;
  // out[i] = x[rows[i]]. If the rows ascend, `out` may be `x`.
  virtual void gather_rows(std::span<const int> rows, const Tensor& x, const Tensor& out) = 0;
  // The cosines and sines of each row's position, from tables[table_of[row]].
  virtual void rope_angles(std::span<const RowPlace> places, std::span<const RopeTable> tables,
                           std::span<const int> table_of, const Tensor& out) = 0;
  virtual void normalize(const Tensor& x, const RmsNorm& norm, const Activations& out) = 0;
  virtual void normalize(const Tensor& x, const RmsNorm& norm, const Tensor& out) = 0;
  // `out` may be `x`. The result also goes into `rounded` in `basis`, unless that has no columns.
  virtual void layer_norm(const Tensor& x, const LayerNorm& norm, const Tensor& out,
                          const Activations& rounded, Basis basis) = 0;
  // Column i of `out` is column order[i] of `x`, quantized anew. Both are in int8.
  virtual void reorder(const Activations& x, const Vector& order, const Activations& out) = 0;
  // out = rms_norm(x) * silu(gates), head by head. Overwrites `x`.
  virtual void normalize_gated(const Tensor& x, const RmsNorm& norm, const Tensor& gates,
                               const Activations& out) = 0;
  // x += silu(gates), which it overwrites.
  virtual void add_silu(const Tensor& x, const Tensor& gates) = 0;
  // x += y
  virtual void add(const Tensor& x, const Tensor& y) = 0;

  // These work in place.
  virtual void activate(const Tensor& x, const Activation& activation) = 0;
  virtual void softmax(const Tensor& x) = 0;
  virtual void normalize_heads(const Tensor& x, const HeadNorm& norm) = 0;
  // Turns as much of each head as there are angles for. Interleaved pairs are adjacent.
  virtual void rotate(const Tensor& x, int head_size, const Tensor& angles, bool interleaved) = 0;

  // a * b, value by value. A narrower `a` repeats along the row, and each value of a narrower `b`
  // stands for an equal run of columns. The output may be one of them that is as wide.
  virtual void multiply(const Tensor& a, const Tensor& b, const Store& store) = 0;
  // Each column of `out` is scale * (a head of `a` . that of `b`). A `b` of one head serves all.
  virtual void dot_heads(const Tensor& a, const Tensor& b, float scale, const Tensor& out) = 0;

  // Products.

  // y = x W^T + bias, with each row's adapter.
  virtual void linear(const Activations& x, const Matrix& matrix, const Epilogue& epilogue,
                      const LoraUpdates& updates) = 0;
  // Multiplies each Activations::part by a matrix of its own, into an equal share of `out`.
  virtual void linear_by_head(const Activations& x, std::span<const Matrix> matrices,
                              const Tensor& out) = 0;
  // Routes each row, and sums its experts' weighted outputs by index, and then the shared one.
  virtual void experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                       const Store& store) = 0;
  // The same in two halves, for experts whose matrices have only some of their outputs. The first
  // leaves what this rank has of the gated products in `activated`, a row for each choice of each
  // row. The second takes all columns of those, and stores as many as `down` has outputs.
  virtual void activate_experts(const ExpertInputs& inputs, const ExpertLayer& layer,
                                Scratch scratch, const Activations& activated) = 0;
  virtual void mix_experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                           const Activations& activated, const Store& store) = 0;

  // Where the rows of a sequence meet.

  // Overwrites `queries`. With latents, each head's output is an Activations::part of `out`.
  virtual void attention(const Tensor& queries, std::span<const RowPlace> places,
                         const AttentionLayer& layer, Scratch scratch, const Activations& out) = 0;
  // The same in two halves, for keys that lie on several ranks. The first gives the host a partial
  // for each row, of HeadShape::partial_width(), and reads only the layer's cache and scale. The
  // second folds each row's next `counts[row]` partials in order, and finishes from there.
  virtual void attend_partially(const Tensor& queries, std::span<const RowPlace> places,
                                const AttentionLayer& layer, Scratch scratch,
                                std::span<float> partials) = 0;
  virtual void finish_attention(const Tensor& queries, std::span<const float* const> partials,
                                std::span<const int> counts, const AttentionLayer& layer,
                                Scratch scratch, const Activations& out) = 0;
  // For each row whose budget leaves keys out, the positions of those that it sees, in ascending
  // order. A group's score is the sum over the heads of weight * max(query . key, 0), with the key
  // of its last token. Ties go to the earlier group. Without columns, all weights are 1.
  virtual void choose_keys(const Tensor& queries, const Tensor& weights,
                           std::span<const RowPlace> places, const PagedCache& keys,
                           Scratch scratch, const Tensor& chosen) = 0;
  // That epilogue, on rows that are already in its `out`.
  virtual void rotate_and_cache(const RotateAndCache& rotation) = 0;
  // Makes a row of `out` of each text's rows in `x`.
  virtual void pool(std::span<const PooledRows> texts, const Tensor& x, Pooling pooling,
                    const Tensor& out) = 0;
  // In order, since one may read what another has written.
  virtual void copy_pages(std::span<const PageCopy> copies, const PagedCache& cache) = 0;
  // Each row is a latent, then the key that all heads share. Normalizes the one, rotates the
  // other, and caches both.
  virtual void store_latents(const Tensor& latents, const LatentShape& shape, const RmsNorm& norm,
                             const Tensor& angles, std::span<const RowPlace> places,
                             const PagedCache& cache) = 0;
  // Each head of `queries` is a plain part, which becomes an Activations::part of `plain`, then one
  // that is rotated and goes to the end of that head in `absorbed`.
  virtual void split_queries(const Tensor& queries, const LatentShape& shape, const Tensor& angles,
                             const Activations& plain, const Tensor& absorbed) = 0;
  // Convolves each row's `channels`, runs the recurrence, and leaves the outputs in the values'
  // place. A row of `gates` has a logit of the strength for each value head, then one of the decay;
  // it is overwritten. Mamba-2 has only the first, and room for the second.
  virtual void delta_rule(const Tensor& channels, const Tensor& gates, const DeltaLayer& layer,
                          const StateChanges& changes) = 0;
  // In place. Unless it has no columns, a row of `own_taps` is one more filter for each equal run
  // of channels, the newest tap first, whose result is added.
  virtual void convolve(const Tensor& x, const Tensor& own_taps, const ConvolutionLayer& layer,
                        const StateChanges& changes) = 0;
};

}  // namespace tandem
