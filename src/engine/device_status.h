#pragma once

#include <cstdint>
#include <string>

#include "ops/device_counters.h"

namespace tandem {

// Where an engine runs its model.
struct DeviceStatus {
  std::string id = "cpu";  // as --device spells it
  // The rest is about a GPU.
  std::string name;
  int layers = 0;
  int layers_with_host_experts = 0;  // among those
  std::int64_t memory_bytes = 0;     // that the model and its cache take
  const DeviceCounters* counters = nullptr;
};

}  // namespace tandem
