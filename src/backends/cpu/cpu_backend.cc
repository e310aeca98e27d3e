// The Backend on the processor. Each operation is a loop over its threads, or a few, and has
// ended when the call returns.

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cpu/attention.h"
#include "backends/cpu/delta_rule.h"
#include "backends/cpu/expert_mixer.h"
#include "backends/cpu/gates.h"
#include "backends/cpu/key_chooser.h"
#include "backends/cpu/latent.h"
#include "backends/cpu/linear.h"
#include "backends/cpu/pooling.h"
#include "backends/cpu/product_watcher.h"
#include "backends/cpu/reservations.h"
#include "backends/cpu/rope.h"
#include "backends/cpu/rows.h"
#include "base/check.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Cpu& cpu) : cpu_(cpu) {}

  Address<std::byte> allocate(std::size_t bytes, Use use) override {
    return address_of((use == Use::kPool ? pools_ : work_).allocate<std::byte>(bytes).data());
  }

  Matrix pack(const StoredMatrix& stored, WeightFormat format) override {
    const Matrix matrix = cpu_.pack(weights_, stored, format, Stay::kForGood);
    if (cpu_.watcher != nullptr) cpu_.watcher->on_packed(stored, matrix);
    return matrix;
  }

  Vector load(const StoredVector& stored) override {
    const StoredTensor& source = stored.tensor;
    const auto values = weights_.allocate<float>(std::size_t{1} * source.rows * source.columns);
    read_transposed(source, values);
    for (float& value : values) value += stored.added;
    return as_vector(values);
  }

  Scratch reserve(const HeadShape& attention, int max_rows) override {
    head_products_.reserve(attention.query_heads);
    return attentions_.add(attention, max_rows, cpu_, work_);
  }

  Scratch reserve(const ExpertShape& experts, int max_rows) override {
    return mixers_.add(experts, max_rows, cpu_, work_);
  }

  Scratch reserve(const IndexShape& index, int max_rows) override {
    return choosers_.add(index, max_rows, cpu_, work_);
  }

  void write_rows(const Tensor& out, const std::byte* rows, std::size_t row_bytes) override {
    for (int row = 0; row < out.rows && out.columns > 0; ++row) {
      std::memcpy(on_host(out).row(row).data(), rows + row * row_bytes,
                  out.columns * sizeof(float));
    }
  }

  HostTensor read(const Tensor& x) override { return on_host(x); }

  HostTensor read_logits(const Tensor& logits, const Tensor& hidden,
                         std::span<LogitRow> rows) override {
    const bool all_whole = std::ranges::all_of(rows, &LogitRow::whole);
    cpu_.for_each_row(logits.rows, all_whole ? hidden.columns : logits.columns, [&](int row) {
      const std::span<float> values = on_host(logits).row(row);
      if (!all_finite(on_host(hidden).row(row)))
        values[0] = std::numeric_limits<float>::quiet_NaN();
      if (rows[row].whole) return;
      rows[row].best = all_finite(values) ? argmax(cpu_.kernels(), values) : LogitRow::kBroken;
    });
    return on_host(logits);
  }

  void top_tokens(const Tensor& logits, std::span<Likely> out) override {
    cpu_.for_each_row(logits.rows, logits.columns, [&](int row) {
      const std::size_t count = out.size() / logits.rows;
      find_likeliest(cpu_.kernels(), on_host(logits).row(row), out.subspan(row * count, count));
    });
  }

  void export_tokens(std::span<const RowPlace> places, const PagedCache& cache,
                     std::span<std::byte> out) override {
    for_each_page(places, cache, [&](std::span<const RowPlace> some, std::size_t offset) {
      HostCache{cache}.export_tokens(some, &out[offset]);
    });
  }

  void import_tokens(std::span<const RowPlace> places, const PagedCache& cache,
                     std::span<const std::byte> in) override {
    for_each_page(places, cache, [&](std::span<const RowPlace> some, std::size_t offset) {
      HostCache{cache}.import_tokens(some, &in[offset]);
    });
  }

  void export_activations(const Activations& x, std::span<std::byte> out) override {
    export_rows(cpu_, x, out);
  }

  void import_activations(const Activations& x, std::span<const std::byte> in) override {
    import_rows(cpu_, x, in);
  }

  void embed(std::span<const TokenId> tokens, const StoredTensor& table, float scale,
             const Tensor& out) override {
    embed_tokens(cpu_, tokens, table, scale, on_host(out));
  }

  void gather_rows(std::span<const int> rows, const Tensor& x, const Tensor& out) override {
    if (x.data == out.data) return keep_rows(cpu_, on_host(x), rows);
    copy_rows(cpu_, on_host(x), rows, on_host(out));
  }

  void rope_angles(std::span<const RowPlace> places, std::span<const RopeTable> tables,
                   std::span<const int> table_of, const Tensor& out) override {
    gather_angles(cpu_, tables, table_of, places,
                  on_host(out).first_rows(static_cast<int>(places.size())));
  }

  void normalize(const Tensor& x, const RmsNorm& norm, const Activations& out) override {
    TANDEM_ASSERT(x.columns == out.columns);
    tandem::normalize(cpu_, on_host(x), norm, out);
  }

  void normalize(const Tensor& x, const RmsNorm& norm, const Tensor& out) override {
    TANDEM_ASSERT(x.columns == out.columns);
    tandem::normalize(cpu_, on_host(x), norm, on_host(out));
  }

  void layer_norm(const Tensor& x, const LayerNorm& norm, const Tensor& out,
                  const Activations& rounded, Basis basis) override {
    TANDEM_ASSERT(x.columns == out.columns && x.columns == norm.weights.size &&
                  x.columns == norm.bias.size);
    tandem::layer_norm(cpu_, on_host(x), norm, on_host(out), rounded, basis);
  }

  void reorder(const Activations& x, const Vector& order, const Activations& out) override {
    TANDEM_ASSERT(x.format == ActivationFormat::kInt8 && x.columns == order.size);
    tandem::reorder(cpu_, x, order, out);
  }

  void normalize_gated(const Tensor& x, const RmsNorm& norm, const Tensor& gates,
                       const Activations& out) override {
    tandem::normalize_gated(cpu_, on_host(x), norm, on_host(gates), out);
  }

  void add_silu(const Tensor& x, const Tensor& gates) override {
    tandem::add_silu(cpu_, on_host(x), on_host(gates));
  }

  void add(const Tensor& x, const Tensor& y) override { add_rows(cpu_, on_host(x), on_host(y)); }

  void activate(const Tensor& x, const Activation& activation) override {
    tandem::activate(cpu_, on_host(x), activation);
  }

  void softmax(const Tensor& x) override { softmax_rows(cpu_, on_host(x)); }

  void normalize_heads(const Tensor& x, const HeadNorm& norm) override {
    tandem::normalize_heads(cpu_, on_host(x), norm);
  }

  void rotate(const Tensor& x, int head_size, const Tensor& angles, bool interleaved) override {
    rotate_heads(cpu_, on_host(x), head_size, on_host(angles), interleaved);
  }

  void multiply(const Tensor& a, const Tensor& b, const Store& store) override {
    multiply_rows(cpu_, on_host(a), on_host(b), store);
  }

  void dot_heads(const Tensor& a, const Tensor& b, float scale, const Tensor& out) override {
    tandem::dot_heads(cpu_, on_host(a), on_host(b), scale, on_host(out));
  }

  void linear(const Activations& x, const Matrix& matrix, const Epilogue& epilogue,
              const LoraUpdates& updates) override {
    if (x.rows == 0) return;
    TANDEM_ASSERT(x.columns == matrix.inputs && x.format == activations_for(matrix.format));
    if (!updates.runs.empty()) reduce_low_rank(cpu_, x, updates);
    if (const auto* store = std::get_if<Store>(&epilogue)) {
      TANDEM_ASSERT(store->out.columns == matrix.outputs);
      tandem::linear(cpu_, {x, &matrix, on_host(store->out), store->add, store->scale}, updates);
    } else if (const auto* gate = std::get_if<Gate>(&epilogue)) {
      gated_linear(cpu_, {x, &matrix, gate->out, gate->gating}, updates);
    } else if (const auto* activation = std::get_if<Activate>(&epilogue)) {
      TANDEM_ASSERT(activation->out.columns == matrix.outputs);
      activated_linear(cpu_, x, matrix, *activation, updates);
    } else {
      const auto& [out, norms, angles, places, cache] = std::get<RotateAndCache>(epilogue);
      const RotateAndStore rotation(cpu_, on_host(out), norms, on_host(angles), places, {cache});
      tandem::linear(cpu_, {x, &matrix, on_host(out)}, updates, &rotation);
    }
  }

  void linear_by_head(const Activations& x, std::span<const Matrix> matrices,
                      const Tensor& out) override {
    if (x.rows == 0) return;
    const int share = out.columns / static_cast<int>(matrices.size());
    head_products_.clear();
    for (int head = 0; const Matrix& matrix : matrices) {
      head_products_.push_back({x.part(head, matrix.inputs), &matrix,
                                on_host(out).slice_columns(head * share, matrix.outputs)});
      ++head;
    }
    linear_each(cpu_, head_products_);
  }

  void experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
               const Store& store) override {
    if (inputs.x.rows > 0) mixers_.get(scratch, inputs.x.rows).run(inputs, layer, store);
  }

  void activate_experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                        const Activations& activated) override {
    if (inputs.x.rows > 0) mixers_.get(scratch, inputs.x.rows).activate(inputs, layer, activated);
  }

  void mix_experts(const ExpertInputs& inputs, const ExpertLayer& /*layer*/, Scratch scratch,
                   const Activations& activated, const Store& store) override {
    if (inputs.x.rows > 0) mixers_.get(scratch, inputs.x.rows).mix(inputs, activated, store);
  }

  void attention(const Tensor& queries, std::span<const RowPlace> places,
                 const AttentionLayer& layer, Scratch scratch, const Activations& out) override {
    if (queries.rows == 0) return;
    attentions_.get(scratch, queries.rows).run(on_host(queries), places, layer, out);
  }

  void attend_partially(const Tensor& queries, std::span<const RowPlace> places,
                        const AttentionLayer& layer, Scratch scratch,
                        std::span<float> partials) override {
    if (queries.rows == 0) return;
    attentions_.get(scratch, queries.rows).run_partially(on_host(queries), places, layer, partials);
  }

  void finish_attention(const Tensor& queries, std::span<const float* const> partials,
                        std::span<const int> counts, const AttentionLayer& layer, Scratch scratch,
                        const Activations& out) override {
    attentions_.get(scratch, queries.rows).finish(on_host(queries), partials, counts, layer, out);
  }

  void choose_keys(const Tensor& queries, const Tensor& weights, std::span<const RowPlace> places,
                   const PagedCache& keys, Scratch scratch, const Tensor& chosen) override {
    choosers_.get(scratch, queries.rows)
        .run(on_host(queries), on_host(weights), places, {keys}, on_host(chosen));
  }

  void rotate_and_cache(const RotateAndCache& rotation) override {
    const auto& [out, norms, angles, places, cache] = rotation;
    const RotateAndStore store(cpu_, on_host(out), norms, on_host(angles), places, {cache});
    const int columns = out.columns;
    cpu_.for_each_row(out.rows, columns, [&](int row) { store.run(row, row + 1, 0, columns); });
  }

  void pool(std::span<const PooledRows> texts, const Tensor& x, Pooling pooling,
            const Tensor& out) override {
    pool_rows(cpu_, texts, on_host(x), pooling, on_host(out));
  }

  void copy_pages(std::span<const PageCopy> copies, const PagedCache& cache) override {
    if (copies.empty()) return;
    constexpr std::size_t kFewCopies = 4;  // are not worth a barrier
    const int heads = cache.shape.cache_heads;
    const int tasks = copies.size() <= kFewCopies ? 1 : heads;
    cpu_.pool().for_each(tasks, [&](int task, int /*thread*/) {
      for (int head = task; head < heads; head += tasks) {
        for (const auto& [from, to, tokens] : copies) {
          HostCache{cache}.copy_head(from, to, head, 0, tokens);
        }
      }
    });
  }

  void store_latents(const Tensor& latents, const LatentShape& shape, const RmsNorm& norm,
                     const Tensor& angles, std::span<const RowPlace> places,
                     const PagedCache& cache) override {
    tandem::store_latents(cpu_, shape, on_host(latents), norm, on_host(angles), places, {cache});
  }

  void split_queries(const Tensor& queries, const LatentShape& shape, const Tensor& angles,
                     const Activations& plain, const Tensor& absorbed) override {
    tandem::split_queries(cpu_, shape, on_host(queries), on_host(angles), plain, on_host(absorbed));
  }

  void delta_rule(const Tensor& channels, const Tensor& gates, const DeltaLayer& layer,
                  const StateChanges& changes) override {
    if (channels.rows > 0) run_delta_rule(cpu_, layer, changes, on_host(channels), on_host(gates));
  }

  void convolve(const Tensor& x, const Tensor& own_taps, const ConvolutionLayer& layer,
                const StateChanges& changes) override {
    if (x.rows > 0) run_convolution(cpu_, layer, changes, on_host(x), on_host(own_taps));
  }

 private:
  // Calls body(as many places as a page has, where their exported tokens start).
  void for_each_page(std::span<const RowPlace> places, const PagedCache& cache, const auto& body) {
    const auto count = static_cast<int>(places.size());
    cpu_.for_each_row(divide_up(count, kPageTokens),
                      static_cast<int>(kPageTokens * cache.token_bytes()), [&](int page) {
                        const int first = page * kPageTokens;
                        body(places.subspan(first, std::min(kPageTokens, count - first)),
                             first * cache.token_bytes());
                      });
  }

  Cpu& cpu_;
  // Apart, so that memory which is never touched shares no huge page with what is.
  Arena weights_;
  Arena work_;
  Arena pools_;
  Reservations<PagedAttention, HeadShape> attentions_;
  Reservations<ExpertMixer, ExpertShape> mixers_;
  Reservations<KeyChooser, IndexShape> choosers_;
  std::vector<Product> head_products_;
};

}  // namespace

Matrix Cpu::pack(Arena& arena, const StoredMatrix& stored, WeightFormat format, Stay stay) {
  return cache_ ? cache_->pack(*this, arena, stored, format, stay)
                : pack_matrix(*this, arena, stored, format);
}

std::unique_ptr<Backend> Cpu::open() { return std::make_unique<CpuBackend>(*this); }

}  // namespace tandem
