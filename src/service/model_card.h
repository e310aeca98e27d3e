#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "service/text_abilities.h"

namespace tandem {

enum class ModelTask { kGenerate, kEmbed, kRerank };

inline constexpr std::string_view kTaskNames[] = {"generate", "embed", "rerank"};

// TGI's clients send one of these when they were given no name.
inline bool is_placeholder_name(std::string_view name) {
  return name.empty() || name == "tgi" || name == "dummy";
}

// Ollama's clients add the tag to a name that has none.
inline std::string_view without_latest_tag(std::string_view name) {
  constexpr std::string_view kTag = ":latest";
  if (name.ends_with(kTag)) name.remove_suffix(kTag.size());
  return name;
}

// What is known of a model whether it is loaded or not.
struct ModelCard {
  ModelTask task = ModelTask::kGenerate;
  std::vector<std::string> names;  // the id, then its aliases
  std::vector<std::string> adapters;
  std::vector<int> contexts;  // the model's, then each adapter's
  std::string commit;         // on the hub; empty for a folder
  std::int64_t created = 0;   // in Unix time

  // These are empty or 0 for a model that runs on ranks.
  std::string family;
  std::string precision;
  std::int64_t parameters = 0;
  std::int64_t weight_bytes = 0;

  // What it takes while it is loaded: of the host's budget, and of the GPU's memory.
  std::int64_t memory_bytes = 0;
  double gpu_share = 0;
  // For a generator that is not loaded. It may take a second, or throw.
  std::function<TextAbilities()> read_abilities;

  // Counted from 1, or 0 if no adapter has that name.
  std::size_t adapter_named(std::string_view name) const {
    const auto found = std::ranges::find(adapters, name);
    return found == adapters.end() ? 0 : 1 + (found - adapters.begin());
  }
};

}  // namespace tandem
