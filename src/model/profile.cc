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

}  // namespace

LayerCost measure_layer(CountingBackend& backend, Workspace& space, const WeightLoader& weights,
                        const LayerFactory& factory, int hidden_size, int width,
                        CacheType cache_type) {
  const Formats formats{weights.format(), cache_type};
  LayerNeeds needs;
  const auto layer = factory({weights, space, needs, hidden_size});
  const auto [matrices, vector_parameters] = backend.take_loaded();
  LayerCost cost{matrices.weights + vector_parameters, matrices.bytes, needs.caches};
  for (const CacheSpec& cache : needs.caches) {
    const PagedCache paged{.type = formats.cache, .shape = cache.heads};
    cost.cached_bytes += static_cast<std::int64_t>(paged.token_bytes());
  }
  cost.exchanged_bytes = cost.cached_bytes;
  for (const StateSpec& state : needs.states) {
    cost.state_bytes += static_cast<std::int64_t>(state.floats * sizeof(float));
    cost.exchanged_bytes += static_cast<std::int64_t>(state.input_width * sizeof(float));
  }

  StepContext context(space, needs, {formats, 1, {{.pages = 1}}}, {}, {{}, 1});
  const Tensor x = space.tensor("residual", width);
  const PageId page = 0;
  const auto work_of = [&](bool read) {
    context.begin({.rows = {{.read = read}}, .sequences = {{.pages = {{{&page, 1}}}}}});
    context.drop_unread_rows_of(x);
    layer->forward(context, x);
    return backend.take_work();
  };
  cost.caching = work_of(false).matrices;
  cost.work = work_of(true);
  return cost;
}

ModelProfile::ModelProfile(const ModelSpec& spec, Formats chosen)
    : formats(chosen), vocab_size(spec.vocab_size), hidden_size(spec.hidden_size) {
  CountingBackend backend;
  Workspace space(backend, 1);
  const std::unique_ptr<TensorSource> tensors = open_headers(spec, formats.weights);
  const bool guesses = formats.weights == WeightFormat::kAsStored && spec.quantized && !tensors;
  const WeightLoader root(tensors.get(), {}, backend,
                          guesses ? spec.quantized->quantization.usual : formats.weights);
  std::int64_t layer_bytes = 0;
  for (const LayerFactory& factory : spec.layers) {
    const WeightLoader weights = language_model(root).module("layers." + std::to_string(layers()));
    LayerCost cost =
        measure_layer(backend, space, weights, factory, hidden_size, hidden_size, formats.cache);
    layer_bytes += cost.weight_bytes;
    const auto known = std::ranges::find(kinds, cost);
    kind_of.push_back(static_cast<int>(known - kinds.begin()));
    if (known == kinds.end()) kinds.push_back(std::move(cost));
  }
  row_bytes = backend.working_bytes();
  spare_bytes = backend.spare_bytes();

  const Ends ends(root, space, spec);
  const auto [matrices, vector_parameters] = backend.take_loaded();
  ends.logits(space.tensor("residual", hidden_size));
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

}  // namespace tandem
