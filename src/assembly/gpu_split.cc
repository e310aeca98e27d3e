#include "assembly/gpu_split.h"

#include <algorithm>

#include "assembly/checked_gpu.h"
#include "assembly/open_cpu.h"
#include "model/model_cost.h"
#include "model/split_trunk.h"

namespace tandem {
namespace {

ModelPart gpu_part(const GpuSplit& split) { return {{0, split.layers}, true}; }

}  // namespace

int GpuSplit::count_host_experts(const ModelProfile& profile) const {
  int count = 0;
  for (int i = first_host_experts; i < layers; ++i) count += profile.layer(i).work.experts > 0;
  return count;
}

std::int64_t GpuSplit::host_expert_bytes(const ModelProfile& profile) const {
  std::int64_t bytes = 0;
  for (int i = first_host_experts; i < layers; ++i) {
    bytes += profile.layer(i).work.expert.bytes * profile.layer(i).work.experts;
  }
  return bytes;
}

std::int64_t gpu_bytes_needed(const Blueprint& blueprint, const GpuSplit& split) {
  const EngineOptions& options = blueprint.options;
  const Footprint needed =
      footprint_of(blueprint, gpu_part(split), plan_steps(blueprint).max_rows(), 0);
  const int tokens = options.kv_cache_tokens.value_or(
      options.max_total_tokens.value_or(std::min(blueprint.spec.usual_context, kUsefulGpuContext)));
  const int states = options.max_batch_size.value_or(1) + options.max_snapshots.value_or(0);
  const auto pool_bytes = static_cast<double>(
      needed.cache_bytes(plan_cache(blueprint, divide_up(tokens, kPageTokens))) +
      states * needed.state_bytes);
  return needed.weight_bytes - split.host_expert_bytes(blueprint.profile) + needed.working_bytes +
         static_cast<std::int64_t>(pool_bytes / kGpuPoolShare) + 1;
}

std::optional<GpuSplit> choose_gpu_split(const Blueprint& blueprint, std::int64_t gpu_memory) {
  const int layers = blueprint.profile.layers();
  for (GpuSplit split{layers, layers}; split.layers > 0;) {
    if (can_cut_before(blueprint.spec, split.layers) &&
        gpu_bytes_needed(blueprint, split) <= gpu_memory)
      return split;
    --(split.first_host_experts > 0 ? split.first_host_experts : split.layers);
  }
  return std::nullopt;
}

std::vector<Machine> machines_of(const Blueprint& blueprint, const GpuSplit& split,
                                 std::int64_t gpu_memory, std::int64_t host_memory) {
  const ModelProfile& profile = blueprint.profile;
  const std::int64_t moved = split.host_expert_bytes(profile);
  const std::string remedy = "Give a lower --precision, or use a smaller model";
  std::vector<Machine> machines{
      {"the GPU", gpu_memory, {{gpu_part(split), 0}}, remedy, -moved, kGpuPoolShare}};
  if (split.is_whole(profile)) return machines;
  machines.push_back({"beside the GPU, the CPU",
                      host_memory,
                      {{{{split.layers, profile.layers()}}, thread_count(blueprint.options)}},
                      remedy,
                      moved});
  return machines;
}

KernelRates blend_rates(const ModelProfile& profile, const GpuSplit& split, const KernelRates& gpu,
                        const KernelRates& cpu) {
  const auto token_bytes = [](const ModelCost& cost) {
    return cost.trunk(1).bytes + cost.readout(1).bytes;
  };
  double host_bytes = token_bytes({profile, {{split.layers, profile.layers()}}});
  for (int i = split.first_host_experts; i < split.layers; ++i) {
    const CountingBackend::Work& work = profile.layer(i).work;
    host_bytes += static_cast<double>(work.expert.bytes * work.experts_per_row);
  }
  const double of_weights = host_bytes / token_bytes(ModelCost(profile));
  const double of_layers = 1 - 1.0 * split.layers / profile.layers();
  const auto blend = [&](double KernelRates::* rate, double host_share) {
    return 1 / ((1 - host_share) / gpu.*rate + host_share / cpu.*rate);
  };
  return {blend(&KernelRates::bytes_per_second, of_weights),
          blend(&KernelRates::matrix_operations_per_second, of_weights),
          blend(&KernelRates::attention_operations_per_second, of_layers),
          blend(&KernelRates::loops_per_second, of_layers)};
}

std::unique_ptr<Trunk> load_split(const ModelSpec& spec, const ModelOptions& options,
                                  const GpuSplit& split, Backend& gpu, Backend& cpu,
                                  const StageFactory& load_stage) {
  const int layers = LayerRange::all(spec).size();
  std::unique_ptr<Trunk> first =
      load_stage(gpu, {0, split.layers}, {&cpu, split.first_host_experts});
  if (split.layers == layers) return first;
  return std::make_unique<SplitTrunk>(
      SplitTrunk::Half{gpu, std::move(first)},
      SplitTrunk::Half{cpu, load_stage(cpu, {split.layers, layers}, {})}, split.layers, options,
      spec);
}

}  // namespace tandem
