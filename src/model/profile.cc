#include "model/profile.h"

#include <algorithm>

#include "base/error.h"
#include "model/ends.h"
#include "model/step_context.h"

namespace tandem {
namespace {

// Null if the config tells enough, or if the weights are not here.
std::unique_ptr<TensorSource> open_headers(const ModelSpec& spec, WeightFormat asked) {
  if (asked != WeightFormat::kAsStored || !spec.quantized) return nullptr;
  try {
    std::unique_ptr<TensorSource> tensors = spec.quantized->checkpoint.open_tensors();
    tensors->keep_only(any_tensor);
    return tensors;
  } catch (const Error&) {
    return nullptr;  // loading reports it
  }
}

class CountingPeers final : public Peers {
 public:
  void exchange(std::span<const Transfer> by_member) override {
    ++traffic.exchanges;
    for (const auto& [sent, received] : by_member) {
      traffic.sent_bytes += std::ssize(sent);
      traffic.received_bytes += std::ssize(received);
    }
  }

  ExchangeCost traffic;
};

// Loads layers one by one, and then runs a row through them together, since one may read what
// another has cached.
class LayerMeter {
 public:
  LayerMeter(CountingBackend& backend, Workspace& space, Formats formats, TensorShare share = {})
      : backend_(backend), space_(space), formats_(formats), share_(std::move(share)) {}

  // Returns whether it has a cache or a state of its own.
  bool load(const LayerFactory& factory, const WeightLoader& weights, int hidden_size, int passes,
            bool is_last) {
    const std::size_t first_cache = needs_.caches.size();
    const std::size_t first_state = needs_.states.size();
    needs_.passes = passes;
    layers_.push_back(factory({.weights = weights,
                               .space = space_,
                               .needs = needs_,
                               .hidden_size = hidden_size,
                               .is_last = is_last,
                               .share = share_}));
    const auto [matrices, vector_parameters] = backend_.take_loaded();
    LayerCost& cost =
        costs_.emplace_back(LayerCost{matrices.weights + vector_parameters, matrices.bytes});
    cost.lookup_parameters = std::exchange(needs_.table_values, 0);
    cost.passes = passes;
    for (const CacheSpec& cache : std::span(needs_.caches).subspan(first_cache)) {
      cost.caches.push_back(cache);
      const PagedCache paged = PagedCache::of(formats_.cache, cache.heads);
      cost.cached_bytes += static_cast<std::int64_t>(paged.token_bytes());
    }
    cost.exchanged_bytes = cost.cached_bytes;
    for (const StateSpec& state : std::span(needs_.states).subspan(first_state)) {
      cost.state_bytes += static_cast<std::int64_t>(state.floats * sizeof(float));
      cost.exchanged_bytes += static_cast<std::int64_t>(state.input_width * sizeof(float));
    }
    return cost.exchanged_bytes > 0;
  }

  std::vector<LayerCost> run(std::span<const LayerRun> runs, int width) {
    CountingPeers peers;
    StepContext context(space_, needs_, {formats_, 1, {{.pages = 1}}}, {}, {{}, 1},
                        {share_, &peers});
    const Tensor x = space_.tensor("residual", width);
    const PageId page = 0;
    for (const bool read : {false, true}) {
      context.begin({.rows = {{.read = read}}, .sequences = {{.pages = {{{&page, 1}}}}}});
      context.drop_unread_rows_of(x);
      layers_.front()->begin(context, x);
      for (const auto [layer, pass] : runs) {
        context.set_pass(pass);
        layers_[layer]->forward(context, x);
        costs_[layer].work = backend_.take_work();
        costs_[layer].gathered = std::exchange(peers.traffic, {});
        if (!read) costs_[layer].caching = costs_[layer].work.matrices;
      }
    }
    return std::move(costs_);
  }

 private:
  CountingBackend& backend_;
  Workspace& space_;
  Formats formats_;
  TensorShare share_;
  LayerNeeds needs_;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::vector<LayerCost> costs_;
};

}  // namespace

LayerCost measure_layer(CountingBackend& backend, Workspace& space, const WeightLoader& weights,
                        const LayerFactory& factory, int hidden_size, int width,
                        CacheType cache_type) {
  LayerMeter meter(backend, space, {weights.format(), cache_type});
  meter.load(factory, weights, hidden_size, 1, false);
  const LayerRun only;
  return meter.run({&only, 1}, width).front();
}

ModelProfile::ModelProfile(const ModelSpec& spec, Formats chosen, const TensorShare& share)
    : formats(chosen),
      vocab_size(spec.vocab_size),
      hidden_size(spec.hidden_size),
      row_size(spec.row_size()) {
  CountingBackend backend;
  Workspace space(backend, 1);
  const std::unique_ptr<TensorSource> tensors = open_headers(spec, formats.weights);
  const bool guesses = formats.weights == WeightFormat::kAsStored && spec.quantized && !tensors;
  const WeightLoader root(tensors.get(), {}, backend,
                          guesses ? spec.quantized->quantization.usual : formats.weights);
  std::int64_t layer_bytes = 0;
  LayerMeter meter(backend, space, {root.format(), formats.cache}, share);
  const WeightLoader model = language_model(root, spec);
  for (int index = 0; index < std::ssize(spec.layers); ++index) {
    const WeightLoader weights = model.module(layer_name(spec, index));
    if (meter.load(spec.layers[index], weights, hidden_size, passes_through(spec, index),
                   index + 1 == std::ssize(spec.layers)))
      last_updating_layer = index;
  }
  for (LayerCost& cost : meter.run(runs_through(spec, LayerRange::all(spec)), row_size)) {
    layer_bytes += cost.weight_bytes;
    const auto known = std::ranges::find(kinds, cost);
    kind_of.push_back(static_cast<int>(known - kinds.begin()));
    if (known == kinds.end()) kinds.push_back(std::move(cost));
  }
  row_bytes = backend.working_bytes();
  spare_bytes = backend.spare_bytes();

  const Ends ends(root, space, spec, share);
  const auto [matrices, vector_parameters] = backend.take_loaded();
  ends.logits(space.tensor("residual", row_size));
  head = backend.take_work().matrices;
  end_parameters = matrices.weights + vector_parameters;
  lookup_parameters = spec.tied_embeddings ? 0 : std::int64_t{vocab_size} * hidden_size;
  logit_row_bytes = backend.working_bytes() - row_bytes;

  for (const AdapterSpec& adapter : spec.adapters) {
    adapter_bytes +=
        MatrixCost::of(adapter.padded_weights / kGroup, kGroup, at_least_int8(formats.weights))
            .bytes;
  }
  census = backend.census();
  shapes = {{is_rounded(formats.weights) ? formats.weights : census.largest(), formats.cache},
            hidden_size,
            backend.mlp_size(),
            layer_bytes + head.bytes + adapter_bytes,
            backend.heads()};
}

std::vector<CacheSpec> ModelProfile::caches(LayerRange range) const {
  std::vector<CacheSpec> all;
  for (int index = range.first; index < range.end; ++index) {
    all.insert(all.end(), layer(index).caches.begin(), layer(index).caches.end());
  }
  return all;
}

std::vector<CacheGroup> ModelProfile::cache_groups() const {
  std::vector<std::optional<int>> windows;
  for (const LayerCost& kind : kinds) {
    for (const CacheSpec& cache : kind.caches) windows.push_back(cache.window);
  }
  return group_by_window(std::move(windows));
}

bool ModelProfile::can_shard_cache() const {
  const std::vector<CacheGroup> groups = cache_groups();
  return !groups.front().window &&
         std::ranges::all_of(caches({0, layers()}), [&](const CacheSpec& cache) {
           return cache.shardable || group_for(groups, cache.window) > 0;
         });
}

}  // namespace tandem
