#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/flags.h"

namespace tandem {
namespace {

std::vector<int> parse_thread_counts(std::string_view list) {
  std::vector<int> counts;
  for (std::size_t start = 0; start <= list.size();) {
    const std::string_view item = list.substr(start, list.find(',', start) - start);
    int count = 0;
    const char* end = std::to_address(item.end());
    if (std::from_chars(std::to_address(item.begin()), end, count).ptr != end || count < 1 ||
        count > kMostThreads) {
      throw CLI::ValidationError(
          "--threads",
          fmt::format("'{}' is not a number from 1 to {}. Give one, or a list such as 1,2,4", item,
                      kMostThreads));
    }
    if (std::ranges::count(counts, count) > 0) {
      throw CLI::ValidationError("--threads", fmt::format("{} is listed twice", count));
    }
    counts.push_back(count);
    start += item.size() + 1;
  }
  return counts;
}

}  // namespace

void add_bench_flags(CLI::App& command, ModelFlags& model, BenchFlags& flags) {
  command.remove_option(command.get_option("--threads"));
  command
      .add_option_function<std::string>(
          "--threads",
          [&](const std::string& list) {
            flags.thread_counts = parse_thread_counts(list);
            model.engine.threads = flags.thread_counts.front();
          },
          "Compute threads, of each rank; a list gives a scaling table [one for each core]")
      ->type_name("N[,N...]");
  add_count(command, "--prompt-tokens", flags.prompt_tokens, 1 << 24, "To prefill [512]");
  add_count(command, "--output-tokens", flags.output_tokens, 1 << 20, "To decode [64]");
  add_count(command, "--streams", flags.streams, 1024, "Concurrent requests [16]");
  add_count(command, "--repeats", flags.repeats, 1000, "Runs to take the median of [3]");
  command.add_flag("--json", flags.json, "Print one JSON object");
  CLI::Option* exactness =
      command
          .add_flag(
              "--exactness", flags.exactness,
              "In place of speeds: run the same requests in every way, and compare their hashes")
          ->excludes("--prompt-tokens", "--streams", "--repeats");
  CLI::Option* url =
      command
          .add_option("--url", flags.url,
                      "Do that to an OpenAI-compatible server, such as http://127.0.0.1:8000/v1")
          ->needs(exactness);
  command.add_option("--api-key", flags.api_key, "Of that server")->needs(url);
}

}  // namespace tandem
