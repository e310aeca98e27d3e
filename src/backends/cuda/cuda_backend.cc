// The Backend on a GPU. Each operation records a few launches, which run once the host needs a
// result.

#include <algorithm>

#include "backends/cpu/reservations.h"
#include "backends/cpu/rope.h"
#include "backends/cuda/attention.h"
#include "backends/cuda/delta_rule.h"
#include "backends/cuda/expert_mixer.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/key_chooser.h"
#include "backends/cuda/rows.h"
#include "backends/cuda/weights.h"
#include "base/error.h"

namespace tandem::cuda {
namespace {

// From its first value to its last.
std::size_t extent_bytes(const Tensor& x) {
  return x.rows == 0 ? 0 : ((x.rows - 1) * x.stride + x.columns) * sizeof(float);
}

[[noreturn]] void lack(std::string_view operation) {
  fail("the GPU has no kernel for {}. Use --device cpu", operation);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(Driver& driver, Cpu& cpu, DeviceCounters& counters, const Tuning& tuning)
      : cpu_(cpu),
        tuning_(tuning),
        arena_(driver),
        queue_(driver, counters),
        products_(queue_, tuning) {}

  Address<std::byte> allocate(std::size_t bytes, Use /*use*/) override {
    return address_of(arena_.allocate<std::byte>(bytes));
  }

  Activations activations(int rows, int columns, ActivationFormat format) override {
    return allocate_strips(arena_, rows, columns, format);
  }

  Activations slice_columns(const Activations& x, int first, int count) const override {
    return {x.data + first / kGroup * strip_block_bytes(x.format), x.rows, count, x.format,
            x.stride};
  }

  Matrix pack(const StoredMatrix& stored, WeightFormat format) override {
    return upload_matrix(cpu_, arena_, stored, format);
  }

  Vector load(const StoredVector& stored) override { return upload_vector(arena_, stored); }

  Scratch reserve(const HeadShape& attention, int max_rows) override {
    return attentions_.add(attention, max_rows, queue_, arena_, tuning_);
  }

  Scratch reserve(const ExpertShape& experts, int max_rows) override {
    return mixers_.add(experts, max_rows, queue_, arena_, products_);
  }

  Scratch reserve(const IndexShape& index, int max_rows) override {
    return choosers_.add(index, max_rows, queue_);
  }

  void wait() override { queue_.wait(); }

  void write_rows(const Tensor& out, const std::byte* rows, std::size_t row_bytes) override {
    write_from_host(queue_, out, [&](int first, const HostTensor& staged) {
      for (int row = 0; row < staged.rows; ++row) {
        std::memcpy(staged.row(row).data(), rows + (first + row) * row_bytes,
                    staged.row(row).size_bytes());
      }
    });
  }

  HostTensor read(const Tensor& x) override {
    const std::span<std::byte> values = fetch(on_device(x.data), extent_bytes(x));
    return {reinterpret_cast<float*>(values.data()), x.rows, x.columns, x.stride};
  }

  HostTensor read_logits(const Tensor& logits, const Tensor& hidden,
                         std::span<LogitRow> rows) override {
    const Staging::Room best = queue_.stage(rows.size() * sizeof(TokenId));
    queue_.launch(BestTokenJob{on_device(logits), logits.columns, on_device(hidden), hidden.columns,
                               reinterpret_cast<TokenId*>(best.device)},
                  {{logits.rows}, BestTokenJob::kThreads, kReductionBytes});
    const bool any_whole = std::ranges::any_of(rows, &LogitRow::whole);
    const std::span<std::byte> values = queue_.results(any_whole ? extent_bytes(logits) : 0);
    queue_.submit();
    queue_.fetch(best.device, best.host);
    for (int first = 0, end = 1; first < logits.rows; first = end++) {
      if (!rows[first].whole) continue;
      while (end < logits.rows && rows[end].whole) ++end;
      const Tensor run = logits.slice_rows(first, end - first);
      queue_.fetch(on_device(run.data),
                   values.subspan(first * logits.stride * sizeof(float), extent_bytes(run)));
    }
    queue_.wait();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i].best = reinterpret_cast<const TokenId*>(best.host.data())[i];
    }
    return {reinterpret_cast<float*>(values.data()), logits.rows, logits.columns, logits.stride};
  }

  void top_tokens(const Tensor& logits, std::span<Likely> out) override {
    if (logits.rows == 0) return;
    std::byte* found = queue_.stage(out.size_bytes()).device;
    queue_.launch(
        TopTokensJob{on_device(logits), logits.columns, static_cast<int>(out.size()) / logits.rows,
                     reinterpret_cast<Likely*>(found)},
        {{logits.rows}, TopTokensJob::kThreads, kReductionBytes + 4 * TopTokensJob::kStagedValues});
    std::ranges::copy(fetch(found, out.size_bytes()), std::as_writable_bytes(out).begin());
  }

  void export_tokens(std::span<const RowPlace> places, const PagedCache& cache,
                     std::span<std::byte> out) override {
    const Staging::Room room = queue_.stage(places.size() * cache.token_bytes());
    move_tokens(places, cache, room.device, true);
    std::ranges::copy(fetch(room.device, room.host.size()), out.begin());
  }

  void import_tokens(std::span<const RowPlace> places, const PagedCache& cache,
                     std::span<const std::byte> in) override {
    queue_.limit_backlog();
    const Staging::Room room = queue_.stage(places.size() * cache.token_bytes());
    std::ranges::copy(in.first(room.host.size()), room.host.begin());
    move_tokens(places, cache, room.device, false);
  }

  void export_activations(const Activations& x, std::span<std::byte> out) override {
    const Staging::Room room = queue_.stage(x.rows * x.exported_row_bytes());
    move_activations(x, room.device, true);
    std::ranges::copy(fetch(room.device, room.host.size()), out.begin());
  }

  void import_activations(const Activations& x, std::span<const std::byte> in) override {
    queue_.limit_backlog();
    const Staging::Room room = queue_.stage(x.rows * x.exported_row_bytes());
    std::ranges::copy(in.first(room.host.size()), room.host.begin());
    move_activations(x, room.device, false);
  }

  // The table stays in its file, and takes none of the GPU's memory.
  void embed(std::span<const TokenId> tokens, const StoredTensor& table, float scale,
             const Tensor& out) override {
    write_from_host(queue_, out.first_rows(static_cast<int>(tokens.size())),
                    [&](int first, const HostTensor& staged) {
                      embed_tokens(cpu_, tokens.subspan(first, staged.rows), table, scale, staged);
                    });
  }

  void gather_rows(std::span<const int> rows, const Tensor& x, const Tensor& out) override {
    const int count = static_cast<int>(rows.size());
    const bool in_place = x.data == out.data;
    if (count == 0 || (in_place && rows.back() == count - 1)) return;
    const int block_rows = in_place ? count : 8;
    queue_.launch(
        CopyRowsJob{on_device(x), on_device(out), queue_.list(rows), count, x.columns, block_rows},
        {{divide_up(count, block_rows), blocks_for(x.columns)}});
  }

  // They are worked out in doubles, which most GPUs are slow at.
  void rope_angles(std::span<const RowPlace> places, std::span<const RopeTable> tables,
                   std::span<const int> table_of, const Tensor& out) override {
    write_from_host(queue_, out.first_rows(static_cast<int>(places.size())),
                    [&](int first, const HostTensor& staged) {
                      gather_angles(cpu_, tables, table_of.subspan(first), places.subspan(first),
                                    staged);
                    });
  }

  void normalize(const Tensor& x, const RmsNorm& norm, const Activations& out) override {
    TANDEM_ASSERT(x.columns == out.columns);
    launch_normalize(queue_, {on_device(x), x.columns, on_device(norm), {}, on_device(out)},
                     x.rows);
  }

  void normalize(const Tensor& x, const RmsNorm& norm, const Tensor& out) override {
    TANDEM_ASSERT(x.columns == out.columns);
    launch_normalize(queue_, {on_device(x), x.columns, on_device(norm), on_device(out)}, x.rows);
  }

  void reorder(const Activations& x, const Vector& order, const Activations& out) override {
    TANDEM_ASSERT(x.format == ActivationFormat::kInt8 && x.columns == order.size);
    queue_.launch(ReorderJob{on_device(x), on_device(out), on_device(order.data), x.columns},
                  {{x.rows, blocks_for(divide_up(x.columns, kGroup) * 4)}});
  }

  void normalize_gated(const Tensor& x, const RmsNorm& norm, const Tensor& gates,
                       const Activations& out) override {
    const int heads = x.columns / norm.weights.size;
    queue_.launch(
        GateHeadsJob{on_device(x), on_device(gates), on_device(norm), heads, norm.weights.size},
        {{x.rows, blocks_for_warps(heads)}});
    normalize(x, {}, out);
  }

  void add_silu(const Tensor& x, const Tensor& gates) override {
    queue_.launch(AddSiluJob{on_device(x), on_device(gates), x.columns},
                  {{x.rows, blocks_for(x.columns)}});
  }

  void layer_norm(const Tensor& x, const LayerNorm& norm, const Tensor& out,
                  const Activations& rounded, Basis basis) override {
    if (basis != Basis::kPlain) lack("the Hadamard transform");
    queue_.launch(LayerNormJob{on_device(x),
                               on_device(out),
                               x.columns,
                               {on_device(norm.weights), norm.epsilon},
                               on_device(norm.bias)},
                  {{x.rows}, kWarp});
    if (rounded.columns > 0) normalize(out.first_rows(x.rows), {}, rounded);
  }

  void add(const Tensor& x, const Tensor& y) override {
    queue_.launch(MultiplyJob{on_device(y), {}, on_device(x), x.columns, x.columns, 1, true, 1},
                  {{x.rows, blocks_for(x.columns)}});
  }

  void activate(const Tensor& x, const Activation& activation) override {
    queue_.launch(ActivateJob{on_device(x), x.columns, activation},
                  {{x.rows, blocks_for(x.columns)}});
  }

  void softmax(const Tensor& x) override {
    queue_.launch(SoftmaxJob{on_device(x), x.columns}, {{x.rows}, kWarp});
  }

  void normalize_heads(const Tensor& x, const HeadNorm& norm) override {
    const int heads = x.columns / norm.size;
    queue_.launch(
        NormalizeHeadsJob{on_device(x), heads, norm.size, on_device(norm.norm),
                          norm.norm.weights.size > norm.size ? norm.size : 0, norm.length_limit},
        {{x.rows, blocks_for_warps(heads)}});
  }

  void rotate(const Tensor& x, int head_size, const Tensor& angles, bool interleaved) override {
    const int heads = x.columns / head_size;
    const int pairs = angles.columns / 2;
    queue_.launch(
        RotateHeadsJob{on_device(x), heads, head_size, {on_device(angles), pairs, interleaved}},
        {{x.rows, blocks_for(heads * pairs)}});
  }

  void multiply(const Tensor& a, const Tensor& b, const Store& store) override {
    const int columns = store.out.columns;
    queue_.launch(MultiplyJob{on_device(a), on_device(b), on_device(store.out), columns, a.columns,
                              columns / b.columns, store.add, store.scale},
                  {{a.rows, blocks_for(columns)}});
  }

  void dot_heads(const Tensor& a, const Tensor& b, float scale, const Tensor& out) override {
    const int size = a.columns / out.columns;
    queue_.launch(DotHeadsJob{on_device(a), on_device(b), on_device(out), out.columns, size,
                              b.columns > size ? size : 0, scale},
                  {{a.rows, blocks_for_warps(out.columns)}});
  }

  // Only encoders use it, and they run on the CPU.
  void pool(std::span<const PooledRows>, const Tensor&, Pooling, const Tensor&) override {
    lack("pooling");
  }

  void linear(const Activations& x, const Matrix& matrix, const Epilogue& epilogue,
              const LoraUpdates& updates) override {
    if (x.rows == 0) return;
    if (const auto* store = std::get_if<Store>(&epilogue)) {
      TANDEM_ASSERT(store->out.columns == matrix.outputs);
      products_.store(x, matrix, *store, updates);
    } else if (const auto* gate = std::get_if<Gate>(&epilogue)) {
      products_.gate(x, matrix, *gate, updates);
    } else if (const auto* activation = std::get_if<Activate>(&epilogue)) {
      products_.activate(x, matrix, *activation, updates);
    } else {
      // A head's outputs lie in several blocks, so this one takes a kernel of its own.
      RotateAndCache rotation = std::get<RotateAndCache>(epilogue);
      rotation.out.rows = x.rows;
      products_.store(x, matrix, {rotation.out}, updates);
      rotate_and_cache(rotation);
    }
  }

  void linear_by_head(const Activations& x, std::span<const Matrix> matrices,
                      const Tensor& out) override {
    if (x.rows > 0) products_.by_head(x, matrices, out);
  }

  void experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
               const Store& store) override {
    if (inputs.x.rows > 0) mixers_.get(scratch, inputs.x.rows).run(inputs, layer, store);
  }

  void activate_experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                        const Activations& activated) override {
    if (inputs.x.rows > 0) mixers_.get(scratch, inputs.x.rows).activate(inputs, layer, activated);
  }

  void mix_experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                   const Activations& activated, const Store& store) override {
    if (inputs.x.rows > 0) mixers_.get(scratch, inputs.x.rows).mix(inputs, layer, activated, store);
  }

  void attention(const Tensor& queries, std::span<const RowPlace> places,
                 const AttentionLayer& layer, Scratch scratch, const Activations& out) override {
    if (queries.rows > 0) attentions_.get(scratch, queries.rows).run(queries, places, layer, out);
  }

  void attend_partially(const Tensor& queries, std::span<const RowPlace> places,
                        const AttentionLayer& layer, Scratch scratch,
                        std::span<float> partials) override {
    if (queries.rows == 0) return;
    const float* found =
        attentions_.get(scratch, queries.rows).run_partially(queries, places, layer);
    const std::size_t bytes = sizeof(float) * queries.rows * layer.cache.shape.partial_width();
    std::ranges::copy(fetch(found, bytes), std::as_writable_bytes(partials).begin());
  }

  void finish_attention(const Tensor& queries, std::span<const float* const> partials,
                        std::span<const int> counts, const AttentionLayer& layer, Scratch scratch,
                        const Activations& out) override {
    attentions_.get(scratch, queries.rows).finish(queries, partials, counts, layer, out);
  }

  void choose_keys(const Tensor& queries, const Tensor& weights, std::span<const RowPlace> places,
                   const PagedCache& keys, Scratch scratch, const Tensor& chosen) override {
    choosers_.get(scratch, queries.rows).run(queries, weights, places, keys, chosen);
  }

  void rotate_and_cache(const RotateAndCache& rotation) override {
    const auto& [out, norms, angles, places, cache] = rotation;
    const HeadShape& shape = cache.shape;
    const HeadNorms head_norms = norms.value_or(HeadNorms());
    Cache written = on_device(cache);
    if (out.columns == shape.query_width()) written.heads = 0;
    const int shared_floats = cache.is_int8() ? kRowThreads / kWarp * cache.int8_head().size : 0;
    queue_.launch(
        RotateJob{on_device(out), on_device(head_norms.query), on_device(head_norms.key),
                  on_device(head_norms.value), on_device(angles), angles.columns / 2,
                  shape.query_heads, shape.query_stride(), list_places(places.first(out.rows)),
                  written, (out.columns - shape.query_width()) / shape.head_size},
        {{out.rows, blocks_for_warps(shape.query_heads + 2 * written.heads)},
         kRowThreads,
         4 * shared_floats});
  }

  void copy_pages(std::span<const PageCopy> copies, const PagedCache& cache) override {
    if (copies.empty()) return;
    queue_.launch(
        CopyPagesJob{queue_.list(copies), static_cast<int>(copies.size()), on_device(cache)},
        {{cache.shape.cache_heads, blocks_for(on_device(cache).entries() * kPageTokens)}});
  }

  void store_latents(const Tensor& latents, const LatentShape& shape, const RmsNorm& norm,
                     const Tensor& angles, std::span<const RowPlace> places,
                     const PagedCache& cache) override {
    queue_.launch(StoreLatentsJob{on_device(latents),
                                  shape.rank,
                                  on_device(norm),
                                  {on_device(angles), shape.rope_size / 2, shape.interleaved},
                                  list_places(places.first(latents.rows)),
                                  on_device(cache)},
                  {{latents.rows}});
  }

  void split_queries(const Tensor& queries, const LatentShape& shape, const Tensor& angles,
                     const Activations& plain, const Tensor& absorbed) override {
    const int size = shape.plain_size + shape.rope_size;
    const int heads = queries.columns / size;
    launch_normalize(queue_,
                     {.x = on_device(queries),
                      .columns = shape.plain_size,
                      .encoded = on_device(plain),
                      .parts = heads,
                      .part_stride = size},
                     queries.rows);
    queue_.launch(RotateQueriesJob{on_device(queries.slice_columns(shape.plain_size, 0)),
                                   on_device(absorbed.slice_columns(shape.rank, 0)),
                                   heads,
                                   size,
                                   shape.rank + shape.rope_size,
                                   {on_device(angles), shape.rope_size / 2, shape.interleaved}},
                  {{queries.rows, blocks_for(heads * shape.rope_size / 2)}});
  }

  void delta_rule(const Tensor& channels, const Tensor& gates, const DeltaLayer& layer,
                  const StateChanges& changes) override {
    if (channels.rows > 0) launch_delta_rule(queue_, layer, changes, channels, gates);
  }

  void convolve(const Tensor& x, const Tensor& own_taps, const ConvolutionLayer& layer,
                const StateChanges& changes) override {
    if (x.rows > 0) launch_convolution(queue_, layer, changes, x, own_taps);
  }

 private:
  // Runs all that has been recorded.
  std::span<std::byte> fetch(const void* device, std::size_t bytes) {
    const std::span<std::byte> values = queue_.results(bytes);
    queue_.submit();
    if (bytes > 0) queue_.fetch(device, values);
    queue_.wait();
    return values;
  }

  const TokenPlace* list_places(std::span<const RowPlace> places) {
    places_.clear();
    for (const auto& [position, pages] : places) {
      places_.push_back({pages[position / kPageTokens], position % kPageTokens});
    }
    return queue_.list(places_);
  }

  void move_tokens(std::span<const RowPlace> places, const PagedCache& cache, std::byte* tokens,
                   bool exports) {
    queue_.launch(MoveTokensJob{list_places(places), on_device(cache), tokens, exports},
                  {{static_cast<int>(places.size())}, 2 * kWarp});
  }

  void move_activations(const Activations& x, std::byte* exported, bool exports) {
    const int pairs = static_cast<int>(x.exported_row_bytes() / 2);
    queue_.launch(MoveActivationsJob{on_device(x), reinterpret_cast<std::uint16_t*>(exported),
                                     pairs, exports},
                  {{x.rows, blocks_for(pairs)}});
  }

  Cpu& cpu_;
  Tuning tuning_;
  DeviceArena arena_;
  Queue queue_;
  Products products_;
  Reservations<PagedAttention, HeadShape> attentions_;
  Reservations<ExpertMixer, ExpertShape> mixers_;
  Reservations<KeyChooser, IndexShape> choosers_;
  std::vector<TokenPlace> places_;
};

}  // namespace

std::unique_ptr<Backend> Gpu::open(const Tuning& tuning) {
  return std::make_unique<CudaBackend>(*driver_, cpu_, counters_, tuning);
}

}  // namespace tandem::cuda
