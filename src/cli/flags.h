#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <map>

#include "cli/commands.h"
#include "cli/syntax/syntax.h"

namespace tandem {

inline constexpr int kMostTokens = 1 << 30;
inline constexpr int kMostThreads = 1024;

// What parsing fills in.
struct Flags {
  ModelFlags model;
  ServeFlags serve;
  ChatFlags chat;
  BatchFlags batch;
  PullFlags pull;
  PlanFlags plan;
  BenchFlags bench;
  QuantizeFlags quantize;
  RecordFlags record;
  std::filesystem::path trace_job;
};

// Runs a command, once its flags are parsed.
using Action = std::function<void()>;

// Gives the actions by the commands' names.
std::map<std::string, Action> add_commands(CLI::App& app, Flags& flags);
std::vector<CommandSyntax> describe_syntax(const CLI::App& app);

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

// `name` is that of the argument, or flag, which names the model.
void add_model_flags(CLI::App& command, ModelFlags& flags, const std::string& name = "MODEL");
void add_hub_cache_flag(CLI::App& command, ModelFlags& flags);
void add_draft_flags(CLI::App& command, ModelFlags& flags);
void add_template_flag(CLI::App& command, ModelFlags& flags);
void add_sampling_flags(CLI::App& command, SamplingOverrides& sampling);
void add_serve_flags(CLI::App& command, ServeFlags& flags);

// Those that spread a model over ranks. Once they are parsed, they are checked against each other.
void add_cluster_flags(CLI::App& command, ModelFlags& model);

// Add them after the model's flags, whose --threads they replace.
void add_bench_flags(CLI::App& command, ModelFlags& model, BenchFlags& flags);

void add_prefix_folder_flags(CLI::App& command, PrefixFolderOptions& options);
// Adding them turns the cache on.
void add_weight_cache_flags(CLI::App& command, WeightCacheOptions& options);

// The flags of TGI's launcher that Tandem spells otherwise, or lacks. Add them before Tandem's own,
// which then win.
void add_tgi_flags(CLI::App& serve, ModelFlags& model, ServeFlags& flags);
// Lets the variable of the same name in capitals, such as MAX_TOTAL_TOKENS, stand in for each flag
// that TGI has too.
void read_tgi_variables(CLI::App& serve);

}  // namespace tandem
