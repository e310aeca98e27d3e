#pragma once

#include <filesystem>
#include <string>

namespace tandem {

// Writes a family's tiny model into `folder`, with other sizes and random weights. `changes` is a
// JSON patch of the language model's config.
void write_resized_model(const std::string& family, const std::string& changes,
                         const std::filesystem::path& folder);

}  // namespace tandem
