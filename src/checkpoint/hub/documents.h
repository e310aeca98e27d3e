#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "checkpoint/hub/remote_repo.h"
#include "checkpoint/tensor_filter.h"

namespace tandem {

// Reads the hub's description of a model. Gives nothing if `json` is something else.
std::optional<RepoListing> parse_listing(std::string_view json);

// The files that a model.safetensors.index.json names for these tensors. Gives nothing if it is
// malformed, or if one of them is not a safetensors file beside it.
std::optional<std::set<std::string>> read_shard_names(const std::filesystem::path& index,
                                                      const TensorFilter& wanted);

}  // namespace tandem
