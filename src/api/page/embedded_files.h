#pragma once

#include <span>
#include <string_view>

namespace tandem::page {

struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

// The web files of this folder. cmake/Embed.cmake writes the definition.
std::span<const EmbeddedFile> embedded_files();

}  // namespace tandem::page
