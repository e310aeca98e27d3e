#include "model/layers/ngram_memory.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tandem {
namespace {

// Channel i gives the input of i + 1 rows before.
std::vector<float> delaying_filters(int lags) {
  std::vector<float> filters((lags + 1) * lags);
  for (int channel = 0; channel < lags; ++channel)
    filters[(lags - 1 - channel) * lags + channel] = 1;
  return filters;
}

// With zeros between the taps.
std::vector<float> dilated_filters(const WeightLoader& weights, const NgramMemory::Spec& spec) {
  const int channels = spec.streams.width();
  const std::vector<float> taps = weights.values("conv1d.weight", {channels, 1, spec.kernel_size});
  std::vector<float> filters(((spec.kernel_size - 1) * spec.longest + 1) * channels);
  for (int tap = 0; tap < spec.kernel_size; ++tap)
    std::copy_n(&taps[tap * channels], channels, &filters[tap * spec.longest * channels]);
  return filters;
}

// Published tables come in shards.
StoredTensor find_table(const LayerKit& kit, const NgramMemory::Spec& spec, TensorViews& views) {
  const int columns = spec.size / spec.heads();
  if (!kit.weights.has_module("shard_0")) return kit.table("weight", spec.table_rows, columns);
  std::vector<StoredTensor> shards;
  for (int rows = 0; rows < spec.table_rows; rows += shards.back().rows) {
    const std::string name = fmt::format("shard_{}.weight", shards.size());
    const TensorSource::Shape shape = kit.weights.shape_of(name);
    // Taking any other number of rows words the error.
    const int left = spec.table_rows - rows;
    const bool fits = !shape.empty() && shape.front() > 0 && shape.front() < left;
    shards.push_back(kit.table(name, fits ? static_cast<int>(shape.front()) : left, columns));
  }
  return views.joined(std::move(shards));
}

}  // namespace

NgramMemory::NgramMemory(const LayerKit& kit, const Spec& spec)
    : spec_(spec),
      delay_(kit, spec.longest - 1, delaying_filters(spec.longest - 1)),
      table_(find_table(kit.module("ple_embedding.ngram_embedding"), spec, views_)),
      projection_(kit, spec.size,
                  {{"key_proj", spec.streams.width()}, {"value_proj", spec.streams.size}}),
      key_norm_(load_norm(kit.weights, "norm_key", spec.streams.width(), spec.norm)),
      query_norm_(load_norm(kit.weights, "norm_query", spec.streams.width(), spec.norm)),
      convolution_norm_(load_norm(kit.weights, "norm_conv", spec.streams.width(), spec.norm)),
      convolution_(kit, spec.streams.width(), dilated_filters(kit.weights, spec)),
      host_tokens_(kit.space.max_rows() * (spec.longest - 1)),
      entries_(spec.heads(), std::vector<TokenId>(kit.space.max_rows())),
      earlier_(kit.space.tensor("earlier tokens", spec.longest - 1)),
      found_(kit.space.tensor("n-gram entries", spec.size)),
      input_(kit.activations("n-gram entries", spec.size)),
      projected_(kit.space.tensor("projected", projection_.outputs())),
      queries_(kit.space.tensor("normalized streams", spec.streams.width())),
      gates_(kit.space.tensor("gates", spec.streams.count)) {
  const std::string stored = "ple_embedding.layer_multipliers";
  if (!kit.weights.has(stored)) return;
  std::ranges::copy(kit.weights.integers(stored, spec.longest), spec_.multipliers.begin());
}

void NgramMemory::operator()(const Tensor& row, StepContext& step) const {
  Backend& backend = step.backend();
  const Streams& streams = spec_.streams;
  look_up(step);
  const Tensor projected = projection_.into(projected_, Input{found_}.into(input_, step), step);
  const Tensor keys = streams.all(projected);
  const Tensor gates = step.rows_of(gates_);
  backend.normalize_heads(keys, {streams.size, key_norm_});
  step.copy(queries_, streams.all(row));
  backend.normalize_heads(step.rows_of(queries_), {streams.size, query_norm_});
  backend.dot_heads(keys, queries_, 1 / std::sqrt(static_cast<float>(streams.size)), gates);
  backend.activate(gates, {Nonlinearity::kSignedRoot});
  backend.activate(gates, {Nonlinearity::kSigmoid});

  const Tensor values = keys;
  backend.multiply(streams.one(projected, streams.count), gates, {values});
  backend.add(step.rows_of(streams.all(row)), values);
  backend.normalize_heads(values, {streams.size, convolution_norm_});
  const Tensor filtered = convolution_(values, step);
  backend.add_silu(step.rows_of(streams.all(row)), filtered);
}

// Floats hold tokens exactly. Each has 1 added, since the state starts as zeros.
void NgramMemory::look_up(StepContext& step) const {
  Backend& backend = step.backend();
  const int lags = earlier_.columns;
  for (int row = 0; row < step.rows(); ++row)
    std::fill_n(&host_tokens_[row * lags], lags, static_cast<float>(step.tokens()[row] + 1));
  backend.write(step.rows_of(earlier_),
                std::as_bytes(std::span(host_tokens_).first(step.rows() * lags)));
  const HostTensor earlier = backend.read(delay_(earlier_, step));
  for (int row = 0; row < earlier.rows; ++row) hash(step.tokens()[row], earlier.row(row), row);
  for (int first = 0; const std::vector<TokenId>& entries : entries_) {
    backend.embed(std::span(entries).first(step.rows()), table_, 1,
                  found_.slice_columns(first, table_.columns));
    first += table_.columns;
  }
}

void NgramMemory::hash(TokenId token, std::span<const float> earlier, int row) const {
  std::uint64_t mixed = token * spec_.multipliers[0];
  bool ended = false;
  for (int lag = 1, head = 0, first = 0; lag < spec_.longest; ++lag) {
    const float stored = earlier[lag - 1];
    const TokenId before = stored >= 1 ? static_cast<TokenId>(stored) - 1 : spec_.boundary;
    ended |= before == spec_.boundary;
    mixed ^= (ended ? spec_.boundary : before) * spec_.multipliers[lag];
    for (; head < lag * spec_.heads_per_length; first += spec_.head_rows[head++])
      entries_[head][row] = first + static_cast<TokenId>(mixed % spec_.head_rows[head]);
  }
}

}  // namespace tandem
