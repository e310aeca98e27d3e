#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cuda/check/scenarios.h"
#include "ops/kernel_table.h"
#include "ops/scalar/float_bits.h"

namespace tandem {
namespace {

class AttentionTrial {
 public:
  AttentionTrial(Trial& trial, const AttentionCase& sizes)
      : trial_(trial),
        backend_(trial.backend),
        sizes_(sizes),
        heads_(sizes.heads),
        cache_(PagedCache::of(sizes.formats.cache, heads_)) {
    lay_out_pages();
    const std::vector tables{RopeTable({sizes.rope_size})};
    angles_ = backend_.tensor(rows(), sizes.rope_size);
    if (sizes.rope_size > 0)
      backend_.rope_angles(places_, tables, std::vector<int>(rows()), angles_);
  }

  void run() {
    const Tensor queries = heads_.latent_size > 0 ? cache_latents() : cache_keys_and_values();
    const int width = heads_.latent_size > 0
                          ? heads_.query_heads * round_up(heads_.latent_size, kGroup)
                          : heads_.output_width();
    const Activations out = backend_.activations(rows(), width, activations_for(format()));
    AttentionLayer layer{cache_, 0.2F, sizes_.window};
    if (sizes_.bias_reach > 0) {
      layer.sinks = trial_.tensor(rows(), heads_.query_heads);
      layer.gates = trial_.tensor(rows(), heads_.output_width());
      layer.position_bias = trial_.tensor(rows(), heads_.query_heads * sizes_.bias_reach);
    }
    if (sizes_.index) {
      layer.chosen = choose_keys(*sizes_.index);
      layer.budget = sizes_.index->budget;
    }
    if (sizes_.sharded) {
      exchange_pages();
      attend_in_halves(queries, layer, out);
    } else {
      backend_.attention(queries, places_, layer, backend_.reserve(heads_, rows()), out);
    }
    trial_.note(out);
    note_cached(places_);

    // The second copy reads what the first has written.
    const int tokens = std::min(kPageTokens - 3, places_.front().position + 1);
    const PageCopy copies[] = {{tables_.front().front(), spare_pages_[0], tokens},
                               {spare_pages_[0], spare_pages_[1], tokens}};
    backend_.copy_pages(copies, cache_);
    std::vector<RowPlace> copied(kPageTokens);
    for (int slot = 0; slot < kPageTokens; ++slot) copied[slot] = {slot, &spare_pages_[1]};
    note_cached(copied);
  }

 private:
  static constexpr int kInputs = 32;

  int rows() const { return static_cast<int>(places_.size()); }
  WeightFormat format() const { return sizes_.formats.weights; }

  void lay_out_pages() {
    PageId pages = std::ssize(spare_pages_);
    std::vector<RowPlace> context;
    std::vector<RowPlace> unwritten;
    tables_.reserve(sizes_.sequences.size());
    for (const auto [position, rows] : sizes_.sequences) {
      auto& table = tables_.emplace_back(divide_up(position + rows, kPageTokens));
      std::iota(table.rbegin(), table.rend(), pages);
      pages += static_cast<PageId>(table.size());
      for (int at = 0; at < std::ssize(table) * kPageTokens; ++at) {
        (at < position ? context : unwritten).push_back({at, table.data()});
        if (at >= position && at < position + rows) places_.push_back({at, table.data()});
      }
    }
    pages_ = pages;
    cache_.page_stride = (heads_.cache_heads + 1) * cache_.head_bytes();
    cache_.data = backend_.allocate(pages * cache_.page_stride, Backend::Use::kPool);
    backend_.import_tokens(unwritten, cache_,
                           std::vector(unwritten.size() * cache_.token_bytes(), std::byte{0xff}));
    cache_.is_int8() ? fill_with_levels(context) : fill_with_floats(context);
  }

  void fill_with_levels(std::span<const RowPlace> context) {
    const Int8Head head = cache_.int8_head();
    std::vector<std::int8_t> tokens(context.size() * cache_.token_bytes());
    for (std::size_t at = 0; at < tokens.size(); at += head.token_bytes()) {
      const auto round = [&](HeadPart part, std::int8_t* levels) {
        return kScalarKernels.quantize_head(trial_.values(heads_.head_size).data(),
                                            heads_.head_size, part, levels);
      };
      const std::uint16_t scales[] = {round(HeadPart::kKey, &tokens[at]),
                                      round(HeadPart::kValue, &tokens[at + head.size])};
      for (int i = 0; i < head.size; ++i) tokens[at + i] ^= std::int8_t{-128};
      std::memcpy(&tokens[at + 2 * head.size], scales, sizeof(scales));
    }
    backend_.import_tokens(context, cache_, std::as_bytes(std::span(tokens)));
  }

  void fill_with_floats(std::span<const RowPlace> context) {
    const bool halves = cache_.type == CacheType::kF16;
    const std::vector<float> values =
        trial_.values(context.size() * cache_.token_bytes() / (halves ? 2 : 4));
    std::vector<std::uint16_t> rounded(halves ? values.size() : 0);
    std::transform(values.begin(), values.begin() + std::ssize(rounded), rounded.begin(), to_f16);
    backend_.import_tokens(
        context, cache_,
        halves ? std::as_bytes(std::span(rounded)) : std::as_bytes(std::span(values)));
  }

  Tensor cache_keys_and_values() {
    std::optional<HeadNorms> norms;
    if (sizes_.head_norms) {
      norms = {{trial_.vector(heads_.head_size), 1e-6F},
               {trial_.vector(heads_.head_size), 1e-6F},
               {.epsilon = 1e-6F}};
    }
    const Tensor projected = backend_.tensor(rows(), heads_.projected_width());
    const Activations x = trial_.inputs(rows(), kInputs, format());
    backend_.linear(x, trial_.matrix({projected.columns, kInputs, format()}),
                    RotateAndCache{projected, norms, angles_, places_, cache_}, {});
    return projected.slice_columns(0, heads_.query_width());
  }

  Tensor cache_latents() {
    const LatentShape shape{heads_.latent_size, 24, sizes_.rope_size, 0, trial_.below(2) == 0};
    const RmsNorm norm{trial_.vector(shape.rank), 1e-6F};
    backend_.store_latents(trial_.tensor(rows(), heads_.head_size), shape, norm, angles_, places_,
                           cache_);

    const int count = heads_.query_heads;
    const Tensor absorbed = backend_.tensor(rows(), heads_.query_width());
    const Activations plain = backend_.activations(
        rows(), count * round_up(shape.plain_size, kGroup), activations_for(format()));
    backend_.split_queries(trial_.tensor(rows(), count * (shape.plain_size + shape.rope_size)),
                           shape, angles_, plain, absorbed);
    std::vector<Matrix> matrices(count);
    for (Matrix& matrix : matrices) {
      matrix = trial_.matrix({shape.rank, shape.plain_size, at_least_int8(format())});
    }
    backend_.linear_by_head(plain, matrices, absorbed);
    return absorbed;
  }

  // Each page leaves and comes back whole, with the slots that no row has written.
  void exchange_pages() {
    std::vector<RowPlace> slots;
    for (const std::vector<PageId>& table : tables_) {
      for (int at = 0; at < std::ssize(table) * kPageTokens; ++at)
        slots.push_back({at, table.data()});
    }
    std::vector<std::byte> bytes(slots.size() * cache_.token_bytes());
    backend_.export_tokens(slots, cache_, bytes);
    backend_.import_tokens(slots, cache_, std::vector<std::byte>(bytes.size()));
    backend_.import_tokens(slots, cache_, bytes);
  }

  // Two rows in three get a partial for each span, and the others one for all of theirs.
  void attend_in_halves(const Tensor& queries, const AttentionLayer& layer,
                        const Activations& out) {
    std::vector<int> sources;
    std::vector<RowPlace> places;
    std::vector<int> counts;
    for (int row = 0; row < rows(); ++row) {
      const auto [position, table] = places_[row];
      const bool whole = row % 3 == 2;
      counts.push_back(whole ? 1 : position / kSpanTokens + 1);
      for (int span = 0; span < counts.back(); ++span) {
        const int within = std::min(position - span * kSpanTokens, kSpanTokens - 1);
        sources.push_back(row);
        places.push_back({whole ? position : within, table + span * kSpanPages});
      }
    }
    const Tensor batch = backend_.tensor(static_cast<int>(sources.size()), queries.columns);
    const Scratch scratch = backend_.reserve(heads_, batch.rows);
    backend_.gather_rows(sources, queries, batch);
    std::vector<float> values(sources.size() * heads_.partial_width());
    backend_.attend_partially(batch.first_rows(0), {}, {cache_, layer.scale}, scratch, {});
    backend_.attend_partially(batch, places, {cache_, layer.scale}, scratch, values);
    trial_.note(values);

    std::vector<const float*> partials(sources.size());
    for (std::size_t i = 0; i < partials.size(); ++i)
      partials[i] = &values[i * heads_.partial_width()];
    backend_.finish_attention(queries.first_rows(0), {}, {}, layer, scratch, out);
    backend_.finish_attention(queries, partials, counts, layer, scratch, out);
  }

  // With few heads, many scores tie at zero.
  Tensor choose_keys(const IndexShape& shape) {
    PagedCache keys = PagedCache::of(cache_.type, shape.cached_heads());
    keys.page_stride = keys.head_bytes();
    keys.data = backend_.allocate(pages_ * keys.page_stride, Backend::Use::kPool);
    std::vector<RowPlace> all;
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      const auto [position, count] = sizes_.sequences[i];
      for (int at = 0; at < position + count; ++at) all.push_back({at, tables_[i].data()});
    }
    backend_.store_latents(trial_.tensor(static_cast<int>(all.size()), shape.head_size),
                           {.rank = shape.head_size}, {}, {}, all, keys);
    const Tensor weights = shape.budget.group == 1 ? trial_.tensor(rows(), shape.heads) : Tensor();
    const Tensor chosen = backend_.tensor(rows(), shape.budget.most_keys());
    backend_.choose_keys(trial_.tensor(rows(), shape.heads * shape.head_size), weights, places_,
                         keys, backend_.reserve(shape, rows()), chosen);
    trial_.note(chosen);
    return chosen;
  }

  void note_cached(std::span<const RowPlace> places) {
    std::vector<std::byte> bytes(places.size() * cache_.token_bytes());
    backend_.export_tokens(places, cache_, bytes);
    trial_.note(bytes);
  }

  Trial& trial_;
  Backend& backend_;
  const AttentionCase& sizes_;
  HeadShape heads_;
  PagedCache cache_;
  int pages_ = 0;
  std::array<PageId, 2> spare_pages_{0, 1};
  std::vector<std::vector<PageId>> tables_;
  std::vector<RowPlace> places_;
  Tensor angles_;
};

}  // namespace

Scenario attention_scenario(const AttentionCase& sizes) {
  return {fmt::format("{}attention with {} heads of {} over {}", sizes.sharded ? "sharded " : "",
                      sizes.heads.query_heads, sizes.heads.head_size, sizes.heads.cache_heads),
          [=](Trial& trial) { AttentionTrial(trial, sizes).run(); }};
}

}  // namespace tandem
