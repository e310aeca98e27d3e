#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace tandem {

inline constexpr int kMostTokens = 1 << 30;
inline constexpr int kMostThreads = 1024;

inline CLI::Option* add_count(CLI::App& command, const std::string& name, auto& value, int most,
                              const std::string& help) {
  return command.add_option(name, value, help)->check(CLI::Range(1, most).description(""));
}

inline CLI::Option* add_gib(CLI::App& command, const std::string& name,
                            std::optional<double>& value, const std::string& help) {
  return command.add_option(name, value, help)->check([](const std::string& text) {
    const double gib = std::strtod(text.c_str(), nullptr);
    return gib > 0 && gib <= 1e6 ? "" : "it must be above 0, and at most 1000000";
  });
}

// Those that spread a model over ranks. Once they are parsed, they are checked against each other.
void add_cluster_flags(CLI::App& command, ModelFlags& model);

// Add them after the model's flags, whose --threads they replace.
void add_bench_flags(CLI::App& command, ModelFlags& model, BenchFlags& flags);

void add_prefix_folder_flags(CLI::App& command, PrefixFolderOptions& options);
// Adding them turns the cache on.
void add_weight_cache_flags(CLI::App& command, WeightCacheOptions& options);
CLI::App& add_cache_command(CLI::App& app, WeightCacheOptions& options, std::string& action);

// The flags of TGI's launcher that Tandem spells otherwise, or lacks. Add them before Tandem's own,
// which then win.
void add_tgi_flags(CLI::App& serve, ModelFlags& model, ServeFlags& flags);
// Lets the variable of the same name in capitals, such as MAX_TOTAL_TOKENS, stand in for each flag
// that TGI has too.
void read_tgi_variables(CLI::App& serve);

}  // namespace tandem
