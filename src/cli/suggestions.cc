#include <ranges>

#include "base/log.h"
#include "base/resources.h"
#include "base/units.h"
#include "checkpoint/hub.h"
#include "checkpoint/ollama_store.h"
#include "cli/commands.h"

namespace tandem {
namespace {

struct Suggestion {
  std::string_view id;
  double download_gib;
  double weights_gib;  // in memory, at the default precision
  std::string_view remark;
};

// The largest first.
constexpr Suggestion kSuggestions[] = {
    {"Qwen/Qwen3-30B-A3B-Instruct-2507", 57, 31, "strong, and as quick as a 3B model"},
    {"openai/gpt-oss-20b", 13, 12, "reasons and calls tools"},
    {"HuggingFaceTB/SmolLM3-3B", 5.8, 3.2, "thinks before it answers, and calls tools"},
    {"ibm-granite/granite-3.1-1b-a400m-instruct", 2.5, 1.4, "quick, and calls tools"},
    {"Qwen/Qwen3-0.6B", 1.5, 0.7, "small, and thinks before it answers"},
    {"HuggingFaceTB/SmolLM2-135M-Instruct", 0.3, 0.2, "tiny, for a first try"}};

constexpr std::size_t kMostSuggested = 4;

// With a quarter more, and a little, for the KV cache and the work.
bool leaves_room(const Suggestion& model, std::int64_t memory) {
  return (1.25 * model.weights_gib + 0.125) * (1 << 30) <= static_cast<double>(memory);
}

}  // namespace

void suggest_models(const ModelFlags& flags) {
  std::vector<Download> present = list_downloads(hub_options(flags).cache);
  std::ranges::copy(list_ollama_models(), std::back_inserter(present));
  std::erase_if(present, [](const Download& each) { return each.kind != Download::kModel; });
  if (!present.empty())
    fmt::print(stderr, "On this machine{}:\n",
               present.size() > kMostSuggested ? " (`tandem list` has more)" : "");
  for (const Download& each : present | std::views::take(kMostSuggested))
    fmt::print(stderr, "  tandem serve {}\n", printable(each.name));

  const std::int64_t memory = available_memory();
  std::vector<Suggestion> fitting;
  std::ranges::copy_if(kSuggestions, std::back_inserter(fitting), [&](const Suggestion& each) {
    return leaves_room(each, memory) && std::ranges::count(present, each.id, &Download::name) == 0;
  });
  // The largest few, and the quickest to try.
  if (fitting.size() > kMostSuggested)
    fitting.erase(fitting.begin() + kMostSuggested - 1, fitting.end() - 1);
  if (!fitting.empty())
    fmt::print(stderr, "These fit in the {} that is available:\n", format_bytes(memory));
  for (const Suggestion& each : fitting)
    fmt::print(stderr, "  tandem serve {:<43}# {} GiB to download; {}\n", each.id,
               each.download_gib, each.remark);
  if (flags.hub_cache)
    fmt::print(stderr, "Name the same folder for downloads again, or the default one is used.\n");
}

}  // namespace tandem
