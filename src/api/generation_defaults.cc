#include "api/generation_defaults.h"

#include <algorithm>
#include <limits>

#include "api/json_reader.h"
#include "api/request_error.h"
#include "base/file.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxEosTokens = 1024;
constexpr double kMaxScale = 1000;

template <typename Reader>
void read_if_present(const fs::path& path, const Reader& read) {
  if (!fs::exists(path)) return;
  try {
    read(JsonDocument(read_file(path)).root());
  } catch (const RequestError& error) {
    fail("in {}, {}", path.string(), error.what());
  }
}

void add_eos(const JsonField& config, std::vector<TokenId>& tokens) {
  const JsonField eos = config["eos_token_id"];
  if (!eos) return;
  for (const JsonField& id : eos.is_array() ? eos.items(kMaxEosTokens) : std::vector{eos}) {
    tokens.push_back(id.integer_or(-1, -1, std::numeric_limits<TokenId>::max()));
  }
}

SamplingOptions read_sampling(const JsonField& config) {
  SamplingOptions sampling;
  sampling.temperature = config["temperature"].number_or(1, 0, kMaxScale);
  sampling.top_k = std::max(config["top_k"].saturated_integer_or(0, -1), 0);
  sampling.top_p = config["top_p"].number_or(1, 0, 1);
  sampling.min_p = config["min_p"].number_or(0, 0, 1);
  sampling.repetition_penalty = config["repetition_penalty"].number_or(1, 1 / kMaxScale, kMaxScale);
  if (!config["do_sample"].boolean_or(true)) sampling.temperature = 0;
  return sampling;
}

}  // namespace

GenerationDefaults read_generation_defaults(const fs::path& folder,
                                            std::optional<TokenId> tokenizer_eos, int vocab_size) {
  GenerationDefaults defaults;
  std::vector<TokenId>& stops = defaults.stop_tokens;
  read_if_present(folder / "generation_config.json", [&](const JsonField& config) {
    defaults.sampling = read_sampling(config);
    add_eos(config, stops);
  });
  read_if_present(folder / "config.json", [&](const JsonField& config) { add_eos(config, stops); });
  if (tokenizer_eos) stops.push_back(*tokenizer_eos);

  std::erase_if(stops, [&](TokenId id) { return id < 0 || id >= vocab_size; });
  std::ranges::sort(stops);
  stops.erase(std::unique(stops.begin(), stops.end()), stops.end());
  return defaults;
}

}  // namespace tandem
