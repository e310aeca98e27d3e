// The second half of Tandem's side of `tandem verify`: one prompt's logprobs, and its hidden
// states. The file of states is f32, and has for each token what enters each layer and then what
// leaves the final norm.

#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <numeric>

#include "assembly/runtime.h"
#include "base/file.h"
#include "cli/commands.h"

namespace tandem {
namespace {

constexpr int kTracedChunk = 128;  // rows of a step, each of which holds all layers' states
constexpr int kTracedAlternatives = 5;

// Stands where drafters do. It serves one request.
class StateWriter final : public Speculator {
 public:
  StateWriter(Backend& backend, std::ostream& file) : backend_(backend), file_(file) {}

  void propose(std::span<const KeptRows> kept, const Tensor& hidden_states,
               const CostModel& /*costs*/, const StepRoom& /*room*/) override {
    for (const KeptRows& each : kept) {
      const HostTensor states = backend_.read(hidden_states.first_rows(each.rows.back() + 1));
      for (const int row : each.rows) {
        const auto values = states.row(row);
        file_.write(reinterpret_cast<const char*>(values.data()),
                    static_cast<std::streamsize>(values.size_bytes()));
      }
    }
  }

 private:
  Backend& backend_;
  std::ostream& file_;
};

Blueprint traced_blueprint(const ModelFlags& flags, int tokens, int layers) {
  EngineOptions options = flags.engine;
  options.prefix_cache = false;
  options.draft.enabled = false;
  options.weight_cache = {};
  // Like transformers, longrope then goes by this prompt's length.
  options.max_total_tokens = options.kv_cache_tokens = tokens + 1;
  options.max_batch_prefill_tokens = kTracedChunk;
  options.max_batch_size = 1;
  const Checkpoint checkpoint(flags.model);
  ModelSpec spec = read_model_spec(checkpoint, options.spec_options());
  if (layers < 1 || layers > std::ssize(spec.layers)) fail("the model has no such layers");
  spec.mtp.reset();
  keep_first_layers(spec, layers);
  return {checkpoint, options, std::move(spec)};
}

std::vector<ScoredToken> score_prompt(Engine& engine, std::vector<TokenId> tokens) {
  const auto done = std::make_shared<std::promise<Event>>();
  const auto generation = engine.generate(
      {.prompt = std::move(tokens), .max_tokens = 1, .prompt_logprobs = kTracedAlternatives},
      [done](Event event) {
        if (event.finish) done->set_value(std::move(event));
      });
  Event event = done->get_future().get();
  if (event.finish == FinishReason::kError) throw Error(event.error);
  return std::move(event.prompt_scores);
}

// Each position's next token, and then its likeliest ones.
void add_scores(const std::vector<ScoredToken>& scores, Json& trace) {
  for (const ScoredToken& scored : scores) {
    Json tokens = Json::array({scored.token});
    Json logprobs = Json::array({scored.logprob});
    for (const auto& [token, logprob] : scored.top) {
      tokens.push_back(token);
      logprobs.push_back(logprob);
    }
    trace["scored_tokens"].push_back(std::move(tokens));
    trace["logprobs"].push_back(std::move(logprobs));
  }
}

}  // namespace

void run_trace_model(const ModelFlags& flags, const std::filesystem::path& job_file) {
  const Json job = read_json_file(job_file);
  const std::vector<TokenId> tokens = job.at("tokens");
  const Blueprint blueprint =
      traced_blueprint(flags, static_cast<int>(tokens.size()), job.at("layers"));
  HiddenStateRequest states{HiddenStateRequest::kOfAllRows,
                            std::vector<int>(blueprint.spec.layers.size())};
  std::iota(states.entering.begin(), states.entering.end(), 0);

  const std::string path = job.at("states");
  std::ofstream file(path, std::ios::binary);
  Json trace{{"hidden_size", blueprint.spec.hidden_size},
             {"isa", isa_name(blueprint.options.isa.value_or(supported_isas().back()))}};
  {
    Runtime runtime(
        blueprint, LazyTokenizer(blueprint.checkpoint),
        {states, [&](Backend& backend) { return std::make_unique<StateWriter>(backend, file); }});
    const DeviceStatus device = runtime.engine().device();
    trace["device"] = device.name.empty() ? device.id : device.name;
    add_scores(score_prompt(runtime.engine(), tokens), trace);
  }  // the engine's thread has then written the last rows
  if (!file.flush()) fail("cannot write {}: {}", path, last_system_error());
  fmt::print("{}\n", trace.dump());
}

}  // namespace tandem
