#pragma once

#include "assembly/gpu_split.h"
#include "backends/cuda/gpu.h"
#include "engine/device_status.h"

namespace tandem {

class WeightCache;

// The hardware of one process, and what each part of it will hold of a model. It takes no weights.
class Deployment {
 public:
  // That a model is loaded into. The second is there only if a GPU shares it with the CPU.
  struct Backends {
    std::unique_ptr<Backend> main;
    std::unique_ptr<Backend> host;
  };

  // Throws if --device names a GPU that does not work, or has no room for any of the model.
  explicit Deployment(Blueprint blueprint, std::shared_ptr<ThreadPool> threads = nullptr);

  // With the options that suit the hardware.
  const Blueprint& blueprint() const { return blueprint_; }
  Cpu& cpu() const { return *cpu_; }
  // That has the model's head.
  Device& device() const { return gpu_ ? static_cast<Device&>(*gpu_) : *cpu_; }
  bool has_gpu() const { return gpu_ != nullptr; }
  // Of each, what the model may take.
  std::int64_t gpu_memory() const { return gpu_memory_; }
  std::int64_t host_memory() const { return host_memory_; }

  // Throws, with a remedy, if the model does not fit.
  Plan plan() const;
  KernelRates measure_rates() const;
  Backends open(const Plan& plan) const;
  // Null if the main back end has all layers.
  std::unique_ptr<Trunk> load_layers(const Backends& backends, const Plan& plan) const;
  // Once all is loaded, so that the next start finds it in the weight cache.
  void keep_weights() const;

  DeviceStatus status(const Plan* plan = nullptr) const;
  // What was chosen, and why.
  std::string describe() const;
  // Why `auto` has left a GPU aside, if the machine seems to have one.
  const std::string& gpu_trouble() const { return gpu_trouble_; }

 private:
  void take_gpu();

  Blueprint blueprint_;
  std::unique_ptr<Cpu> cpu_;
  std::shared_ptr<WeightCache> cache_;
  std::unique_ptr<cuda::Gpu> gpu_;
  std::string gpu_trouble_;
  std::int64_t gpu_memory_ = 0;
  std::int64_t host_memory_ = 0;
  GpuSplit split_;
  KernelRates gpu_rates_;
  double check_seconds_ = 0;
};

}  // namespace tandem
