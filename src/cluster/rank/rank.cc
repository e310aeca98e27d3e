#include "cluster/rank/rank.h"

#include <algorithm>

#include "assembly/weight_cache/weight_cache.h"
#include "base/resources.h"
#include "base/topology.h"
#include "checkpoint/drafter_files.h"

namespace tandem {
namespace {

// A model's own Medusa heads are read before the layers are split.
bool is_medusa_tensor(std::string_view tensor) { return tensor.starts_with(kMedusaPrefix); }

// Returns the number of threads.
int share_out_cores(const Network::Neighbours& neighbours, std::optional<int> asked) {
  const int threads =
      asked.value_or(std::max(1, compute_threads(allowed_cores()) / neighbours.count));
  if (neighbours.count > 1) take_share_of_cores(neighbours.index, neighbours.count, threads);
  return threads;
}

}  // namespace

Rank::Rank(Network& network, const Setup& setup)
    : setup_(setup),
      ring_{network, setup.engine.layout},
      folder_(find(setup.model, setup.plan_only ? HubContent::kConfig : HubContent::kModel,
                   [&](std::string_view tensor) {
                     return network.rank() == 0 && is_medusa_tensor(tensor);
                   })),
      blueprint_(Checkpoint(folder_), own_options()),
      cpu_(open_cpu(blueprint_.options)),
      cache_(attach_weight_cache(*cpu_, blueprint_)) {}

std::string Rank::name() const { return fmt::format("rank {}", ring_.network().rank()); }

std::filesystem::path Rank::find(const Origin& origin, HubContent content,
                                 const TensorFilter& tensors) const {
  HubOptions hub = HubOptions::from_environment();
  hub.endpoint = setup_.hub.endpoint;
  hub.offline = setup_.hub.offline;
  if (!setup_.hub.token.empty()) hub.token = setup_.hub.token;
  if (setup_.hub.cache) hub.cache = *setup_.hub.cache;
  hub.revision = origin.revision;
  hub.content = content;
  hub.tensors = tensors;
  return resolve_model(origin.id_or_folder, hub);
}

EngineOptions Rank::own_options() const {
  EngineOptions options = setup_.engine;
  options.threads = share_out_cores(ring_.network().neighbours(), options.threads);
  for (std::size_t i = 0; i < options.adapters.size(); ++i) {
    options.adapters[i].folder = find(setup_.adapters[i], HubContent::kAdapter, any_tensor);
  }
  options.draft.drafter.reset();
  if (ring_.stage() > 0 || ring_.share() > 0) {
    options.draft.enabled = false;
  } else if (setup_.drafter && setup_.drafter->id_or_folder == setup_.model.id_or_folder &&
             std::filesystem::is_directory(folder_)) {
    // Medusa heads, which are rank 0's alone.
    options.draft.drafter = folder_;
    options.draft.enabled = ring_.member() == 0;
  } else if (setup_.drafter) {
    options.draft.drafter = find(*setup_.drafter, HubContent::kDrafter, any_tensor);
  }
  return options;
}

Introduction Rank::introduce() {
  Introduction own;
  own.digests = digest_outline(folder_, blueprint_.options, name());
  own.offer.cpu = measure_cpu();
  const Network& network = ring_.network();
  gpu_ = find_rank_gpu(blueprint_.options.device.of_rank(network.rank()),
                       network.neighbours().index, network.neighbours().count, *cpu_, blueprint_);
  if (gpu_) own.offer.gpu = gpu_->facts;
  return own;
}

RankFacts Rank::measure_cpu() {
  return {host_name(), ring_.network().neighbours().first_rank, available_memory(),
          host().threads(), cpu_->measure_rates(blueprint_.profile.shapes)};
}

void Rank::open_backend(bool on_gpu) {
  if (!on_gpu) gpu_.reset();
  backend_ = gpu_ ? gpu_->device->open() : cpu_->open();
}

void Rank::keep_weights() {
  if (cache_) cache_->publish();
}

Digests Rank::fetch(const ModelPart& part) {
  const ModelSpec& spec = blueprint_.spec;
  const DraftOptions& draft = blueprint_.options.draft;
  const bool runs_mtp = draft.enabled && !draft.drafter;
  const auto needed = [&](std::string_view tensor) {
    return part.holds(spec, tensor) || (runs_mtp && is_mtp_tensor(spec, tensor));
  };
  find(setup_.model, HubContent::kModel, needed);
  return digest_weights(folder_, needed, name());
}

}  // namespace tandem
