#pragma once

#include <optional>
#include <string>

#include "assembly/plan.h"

namespace tandem {

// Why --kv-cache-type int8 would pay, if it would: memory cuts the context short, or attention
// comes to take a third of a step within it.
std::optional<std::string> advise_int8_cache(const Blueprint& blueprint, const Plan& plan,
                                             const KernelRates& rates);

}  // namespace tandem
