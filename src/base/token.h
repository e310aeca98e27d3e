#pragma once

#include <cstdint>

namespace tandem {

using TokenId = std::int32_t;

}  // namespace tandem
