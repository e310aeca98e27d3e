#pragma once

#include <memory>

#include "assembly/options.h"
#include "ops/device.h"

namespace tandem {

int thread_count(const EngineOptions& options);
// The one place that chooses among the back ends. Throws if this machine lacks what was asked for.
std::unique_ptr<Device> open_device(const EngineOptions& options);

}  // namespace tandem
