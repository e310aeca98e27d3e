// tandem bench --exactness, on this machine's back ends.

#include <latch>

#include "backends/cuda/gpu.h"
#include "base/log.h"
#include "cli/exactness/comparison.h"
#include "cli/loaded_model.h"

namespace tandem {
namespace {

constexpr int kAlternatives = 20;
// The scalar kernels take about a second for each billion of these, and each token.
constexpr double kMostScalarParameters = 5e8;

struct Round {
  std::vector<Observation> replies;
  std::vector<std::vector<TokenId>> outputs;
  int cached_tokens = 0;
  DraftCount drafts;
};

struct OpenRound {
  explicit OpenRound(std::size_t requests)
      : round{std::vector<Observation>(requests), std::vector<std::vector<TokenId>>(requests)},
        open(static_cast<std::ptrdiff_t>(requests)) {}

  void note(std::size_t request, const Event& event) {
    Observation& reply = round.replies[request];
    if (round.outputs[request].empty()) round.cached_tokens += event.cached_tokens;
    for (const ScoredToken& token : event.tokens) {
      round.outputs[request].push_back(token.token);
      reply.output += fmt::format("{} ", token.token);
      reply.logprobs.push_back(token.logprob);
      for (const TokenLogprob& other : token.top) reply.logprobs.push_back(other.logprob);
    }
    round.drafts += event.draft;
    if (event.finish == FinishReason::kError) error = event.error;
    if (event.finish) open.count_down();
  }

  Round round;
  std::string error;
  std::latch open;
};

Round run_together(Engine& engine, std::span<const Request> requests) {
  const auto state = std::make_shared<OpenRound>(requests.size());
  std::vector<std::unique_ptr<Generation>> generations(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i)
    generations[i] =
        engine.generate(requests[i], [state, i](const Event& event) { state->note(i, event); });
  state->open.wait();
  if (!state->error.empty()) throw Error(state->error);
  return state->round;
}

Round run_in_turn(Engine& engine, std::span<const Request> requests) {
  Round all;
  for (const Request& request : requests) {
    const Round one = run_together(engine, {&request, 1});
    all.replies.push_back(one.replies.front());
    all.outputs.push_back(one.outputs.front());
  }
  return all;
}

std::vector<Request> make_exactness_requests(LoadedModel& loaded, int output_tokens) {
  const EngineLimits& limits = loaded.engine().limits();
  std::vector<Request> requests;
  for (const auto& [text, sampled] : list_exactness_prompts()) {
    const int adapter = static_cast<int>(requests.size() % (limits.adapter_contexts.size() + 1));
    const int room = limits.context(adapter) - output_tokens;
    if (room < 1) fail("{} tokens do not fit in the context. Lower --output-tokens", output_tokens);
    Request request{.prompt = loaded.tokenizer().get().encode(text, true),
                    .max_tokens = output_tokens,
                    .sampling = {.temperature = sampled ? 1.0f : 0.0f},
                    .seed = 1,
                    .adapter = adapter,
                    .logprobs = std::min(kAlternatives, limits.vocab_size)};
    request.prompt.resize(std::min<std::size_t>(request.prompt.size(), room));
    requests.push_back(std::move(request));
  }
  return requests;
}

// Each way but the first three loads the model again, with one option changed.
class ExactnessTrial {
 public:
  ExactnessTrial(const ModelFlags& asked, const BenchFlags& flags)
      : asked_(asked),
        plain_(asked),
        output_tokens_(flags.output_tokens),
        comparison_(
            asked.model,
            fmt::format("tokens, and the bits of each one's logprob and of its {} alternatives'",
                        kAlternatives),
            flags.json) {
    plain_.cluster = {};
    plain_.engine.layout = {};
    plain_.engine.device = {.names = {{DeviceName::kCpu}}};
    plain_.engine.isa.reset();
    plain_.engine.prefix_cache = true;
    plain_.engine.draft.enabled = true;
    found_ = find_checkpoint(plain_);
    start_log(LogLevel::kWarning);
    found_.engine.draft.enabled = false;
  }

  void run() {
    batch_and_cache();
    vary("chunked", "one thread, 7 prompt tokens a step", [](EngineOptions& options) {
      options.threads = 1;
      options.max_batch_prefill_tokens = 7;
    });
    draft();
    vary_instruction_sets();
    vary_devices();
    if (asked_.has_ranks()) {
      LoadedModel ranks(asked_);
      comparison_.add("ranks", run_together(ranks.engine(), requests_).replies,
                      fmt::format("{} of them", asked_.engine.layout.ranks()));
    }
    comparison_.finish();
  }

 private:
  Round run_with(const std::function<void(EngineOptions&)>& change,
                 std::span<const Request> requests) const {
    FoundModel found = found_;
    change(found.engine);
    return run_together(LoadedModel(plain_, std::move(found), nullptr).engine(), requests);
  }

  void vary(const std::string& way, const std::string& evidence,
            const std::function<void(EngineOptions&)>& change) {
    comparison_.add(way, run_with(change, requests_).replies, evidence);
  }

  void batch_and_cache() {
    LoadedModel loaded(plain_, found_, nullptr);
    parameters_ = ModelCost(loaded.blueprint()->profile).active_parameters();
    requests_ = make_exactness_requests(loaded, output_tokens_);
    alone_ = run_in_turn(loaded.engine(), requests_);
    comparison_.add("alone", alone_.replies, std::string(isa_name(supported_isas().back())));
    for (Request& request : requests_) request.cache_salt = sha256_of({"not cached yet"});
    comparison_.add("batched", run_together(loaded.engine(), requests_).replies);
    const Round cached = run_together(loaded.engine(), requests_);
    comparison_.add("cached", cached.replies,
                    fmt::format("{} prompt tokens from the cache", cached.cached_tokens));
  }

  // A prediction with mistakes in it has drafts both taken and taken back, whatever the model.
  void draft() {
    std::vector<Request> requests = requests_;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      std::vector<TokenId>& prediction = requests[i].prediction = alone_.outputs[i];
      for (std::size_t at = 6; at < prediction.size(); at += 11)
        prediction[at] = requests[i].prompt.back();
    }
    const Round round = run_with(
        [](EngineOptions& options) {
          options.draft.enabled = true;
          if (options.draft.fixed_tokens == 0) options.draft.fixed_tokens = 4;
        },
        requests);
    if (round.drafts.drafted == 0) return comparison_.skip("drafted", "nothing was drafted");
    comparison_.add("drafted", round.replies,
                    fmt::format("{} of {} drafted tokens accepted", round.drafts.accepted,
                                round.drafts.drafted));
  }

  void vary_instruction_sets() {
    std::vector<Isa> others = supported_isas();
    others.pop_back();
    for (const Isa isa : others) {
      const std::string name(isa_name(isa));
      const auto choose = [isa](EngineOptions& options) { options.isa = isa; };
      if (isa != Isa::kScalar || asked_.engine.isa == isa) {
        vary(name, "", choose);
      } else if (static_cast<double>(parameters_) <= kMostScalarParameters) {
        comparison_.add(name, run_with(choose, std::span(requests_).first(1)).replies,
                        "it is slow; --isa scalar runs all");
      } else {
        comparison_.skip(name, "it is slow; --isa scalar runs it");
      }
    }
  }

  void vary_devices() {
    if (!asked_.engine.device.may_take_gpus()) return;
    const bool demanded = asked_.engine.device.kind() == DeviceName::kCuda;
    const std::optional<int> only =
        asked_.has_ranks() ? std::nullopt : asked_.engine.device.names.front().index;
    int gpus = 0;
    try {
      gpus = cuda::count_gpus();
    } catch (const Error& error) {
      if (demanded) throw;
      return comparison_.skip("cuda", cuda::has_driver() ? error.what() : "no NVIDIA driver");
    }
    for (int index = only.value_or(0); index <= only.value_or(gpus - 1); ++index) {
      const std::string name = fmt::format("cuda:{}", index);
      FoundModel found = found_;
      found.engine.device = {{{DeviceName::kCuda, index}}, asked_.engine.device.memory_gib};
      std::optional<LoadedModel> loaded;
      try {
        loaded.emplace(plain_, std::move(found), nullptr);
      } catch (const Error& error) {
        if (demanded) throw;
        comparison_.skip(name, error.what());
        continue;
      }
      const DeviceStatus device = loaded->engine().device();
      comparison_.add(name, run_together(loaded->engine(), requests_).replies,
                      fmt::format("{} layers on {}", device.layers, device.name));
    }
  }

  const ModelFlags& asked_;
  ModelFlags plain_;  // for one process on the CPU
  int output_tokens_;
  Comparison comparison_;
  FoundModel found_;
  std::int64_t parameters_ = 0;
  std::vector<Request> requests_;
  Round alone_;
};

}  // namespace

void run_exactness(const ModelFlags& model, const BenchFlags& flags) {
  ExactnessTrial(model, flags).run();
}

}  // namespace tandem
