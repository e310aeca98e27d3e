#include <cstdlib>

#include "cli/flags.h"

namespace tandem {

void add_weight_cache_flags(CLI::App& command, WeightCacheOptions& options) {
  options.enabled = true;
  command
      .add_option_function<std::string>(
          "--weight-cache-dir",
          [&](const std::string& path) { options.folder = std::filesystem::absolute(path); },
          "Where packed weights are kept for the next start [~/.cache/tandem/weights]")
      ->check([](const std::string& path) { return path.empty() ? "it must name a folder" : ""; })
      ->envname("TANDEM_WEIGHT_CACHE_DIR");
  command
      .add_option("--weight-cache-gib", options.gib,
                  "The most that they take there; 0 keeps none [half the free space, at most 64]")
      ->check([](const std::string& text) {
        const double value = std::strtod(text.c_str(), nullptr);
        return value >= 0 && value <= 1e6 ? "" : "it must be from 0 to 1000000";
      })
      ->envname("TANDEM_WEIGHT_CACHE_GIB");
}

void add_prefix_folder_flags(CLI::App& command, PrefixFolderOptions& options) {
  CLI::Option* folder =
      command
          .add_option_function<std::string>(
              "--prefix-cache-dir",
              [&](const std::string& path) { options.path = std::filesystem::absolute(path); },
              "Keep the prefix cache in this folder too, across restarts")
          ->check(
              [](const std::string& path) { return path.empty() ? "it must name a folder" : ""; })
          ->excludes("--no-prefix-cache");
  add_gib(command, "--prefix-cache-disk-gib", options.gib,
          "The most that it takes there [half the free space, at most 64]")
      ->needs(folder);
}

}  // namespace tandem
