#pragma once

// Living under `ulimit -v` or `ulimit -d`, which count memory that is only reserved.

#include <cstdint>
#include <optional>

namespace tandem {

bool address_space_is_limited();
// Bytes that may still be reserved. Nothing if there is no limit.
std::optional<std::int64_t> address_space_left();
// Under a limit, keeps malloc from reserving 64 MiB for each thread. Call it before any starts.
void economize_address_space();

}  // namespace tandem
