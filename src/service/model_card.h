#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "service/text_abilities.h"

namespace tandem {

enum class ModelTask { kGenerate, kEmbed, kRerank };

inline constexpr std::string_view kTaskNames[] = {"generate", "embed", "rerank"};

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
};

}  // namespace tandem
