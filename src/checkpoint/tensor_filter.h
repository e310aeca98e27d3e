#pragma once

#include <functional>
#include <string_view>

namespace tandem {

// Picks tensors by name.
using TensorFilter = std::function<bool(std::string_view)>;

inline bool any_tensor(std::string_view /*name*/) { return true; }

}  // namespace tandem
