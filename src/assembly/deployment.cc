#include "assembly/deployment.h"

#include "assembly/checked_gpu.h"
#include "assembly/open_cpu.h"
#include "assembly/weight_cache/weight_cache.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/units.h"

namespace tandem {
namespace {

// A GPU takes this many in well under the time that a stream can wait.
constexpr int kGpuPrefillRows = 2048;

}  // namespace

Deployment::Deployment(Blueprint blueprint, std::shared_ptr<ThreadPool> threads)
    : blueprint_(std::move(blueprint)),
      cpu_(open_cpu(blueprint_.options, std::move(threads))),
      cache_(attach_weight_cache(*cpu_, blueprint_)) {
  const DeviceName::Kind kind = blueprint_.options.device.kind();
  if (kind == DeviceName::kCuda || (kind == DeviceName::kAuto && cuda::has_driver())) {
    try {
      take_gpu();
    } catch (const std::runtime_error& error) {
      if (kind == DeviceName::kCuda) fail("--device cuda: {}, or give --device cpu", error.what());
      gpu_.reset();
      gpu_trouble_ = error.what();
    }
  }
  host_memory_ = blueprint_.options.memory.budget.value_or(available_memory());
}

void Deployment::take_gpu() {
  const DeviceChoice& choice = blueprint_.options.device;
  const double start = steady_seconds();
  gpu_ = open_checked_gpu(choice.index(), *cpu_, blueprint_);
  check_seconds_ = steady_seconds() - start;

  gpu_memory_ = usable_gpu_memory(choice, gpu_->free_bytes());
  const std::optional<GpuSplit> split = choose_gpu_split(blueprint_, gpu_memory_);
  if (!split) {
    fail(
        "the model's head and first layer need {} on the {}, but {} is available there. Free its "
        "memory",
        format_bytes(gpu_bytes_needed(blueprint_, {1, 0})), gpu_->info().name,
        format_bytes(gpu_memory_));
  }
  split_ = *split;
  // Here, since it is the first use of the model's own shapes, which may fail too.
  gpu_rates_ = gpu_->measure_rates(blueprint_.profile.shapes);

  Blueprint with_longer_steps = blueprint_;
  with_longer_steps.options.usual_prefill_rows = kGpuPrefillRows;
  if (split_.is_whole(blueprint_.profile) &&
      gpu_bytes_needed(with_longer_steps, split_) <= gpu_memory_) {
    blueprint_.options = with_longer_steps.options;
  }
}

Plan Deployment::plan() const {
  if (!gpu_) return make_plan(blueprint_, host_memory_, cache_ ? cache_->capacity() : 0);
  return make_plan(blueprint_, machines_of(blueprint_, split_, gpu_memory_, host_memory_));
}

KernelRates Deployment::measure_rates() const {
  const ModelProfile& profile = blueprint_.profile;
  if (gpu_ && split_.is_whole(profile)) return gpu_rates_;
  const KernelRates rates = cpu_->measure_rates(profile.shapes);
  return gpu_ ? blend_rates(profile, split_, gpu_rates_, rates) : rates;
}

Deployment::Backends Deployment::open(const Plan& plan) const {
  if (plan.paged_bytes > 0) cache_->insist_on_mapping();
  return {device().open(), gpu_ && !split_.is_whole(blueprint_.profile) ? cpu_->open() : nullptr};
}

std::unique_ptr<Trunk> Deployment::load_layers(const Backends& backends, const Plan& plan) const {
  if (!backends.host) return nullptr;
  return load_split(blueprint_.spec, plan.model, split_, *backends.main, *backends.host,
                    [&](Backend& backend, LayerRange layers, const ExpertHost& experts) {
                      return std::make_unique<Stage>(backend, blueprint_.checkpoint,
                                                     blueprint_.spec, plan.model, layers,
                                                     StageGroups(), experts);
                    });
}

void Deployment::keep_weights() const {
  if (cache_) cache_->publish();
}

DeviceStatus Deployment::status(const Plan* plan) const {
  if (!gpu_) return {};
  return {fmt::format("cuda:{}", blueprint_.options.device.index()),
          gpu_->info().name,
          split_.layers,
          split_.count_host_experts(blueprint_.profile),
          plan != nullptr ? plan->machine_bytes.front() : 0,
          &gpu_->counters()};
}

std::string Deployment::describe() const {
  if (!gpu_) return "cpu";
  const ModelProfile& profile = blueprint_.profile;
  const int layers = profile.layers();
  const DeviceStatus gpu = status();
  std::string text = fmt::format(
      "{}, {}, with {} available; its kernels gave the CPU's bits in a check of {:.2f} s", gpu.id,
      gpu.name, format_bytes(gpu_memory_), check_seconds_);
  if (split_.is_whole(profile)) return text;
  text += fmt::format(". The whole model and a useful context need {}, so the CPU keeps",
                      format_bytes(gpu_bytes_needed(blueprint_, {layers, layers})));
  if (gpu.layers < layers)
    text += fmt::format(" the last {} of {} layers", layers - gpu.layers, layers);
  if (gpu.layers_with_host_experts > 0) {
    text +=
        fmt::format("{} the experts of {} layer(s) ({})", gpu.layers < layers ? ", and" : "",
                    gpu.layers_with_host_experts, format_bytes(split_.host_expert_bytes(profile)));
  }
  return text;
}

}  // namespace tandem
