// The input is a request's body. Every route that takes a prompt must answer it, in JSON, and never
// with a server's error.

#include <nlohmann/json.hpp>

#include "api/anthropic/routes.h"
#include "api/editors/routes.h"
#include "api/ollama/routes.h"
#include "api/openai/errors.h"
#include "api/openai/routes.h"
#include "api/responses/routes.h"
#include "api/tgi/routes.h"
#include "base/log.h"
#include "engine/request_state.h"
#include "fuzz/target.h"
#include "ops/kernel_table.h"

namespace tandem {
namespace {

// Runs the real RequestState and sampler on constant logits, before it returns.
class InstantEngine final : public Engine {
 public:
  std::unique_ptr<Generation> generate(Request request, EventSink sink) override {
    request.max_tokens = std::min(request.max_tokens, 3);
    RequestState state(std::move(request), std::move(sink), limits());
    for (int position = state.first_read; !state.ended(); ++position) {
      if (position + 1 < state.known()) {
        state.score_prompt(position, logits_, sampler_);
      } else {
        state.sample(logits_, sampler_, {});
        state.take_sampled();
        state.deliver({});
      }
    }
    return std::make_unique<Generation>();
  }
  const EngineLimits& limits() const override {
    static const EngineLimits limits{64, kVocab, 64};
    return limits;
  }
  bool healthy() const override { return true; }
  void observe(StepObserver /*observer*/) override {}

 private:
  static constexpr int kVocab = 331;

  Arena arena_;
  Sampler sampler_{kScalarKernels, arena_, kVocab};
  std::vector<float> logits_ = std::vector<float>(kVocab, 1);
};

class CheckedExchange final : public Exchange {
 public:
  void respond(HttpResponse response) override {
    require(response.status < 500 && Json::accept(response.body));
    end();
  }
  void begin_events(StreamHead /*head*/) override {}
  // Of server-sent events, or of lines of JSON.
  void send_events(std::string events) override {
    require(events.empty() || events.ends_with('\n'));
    for (std::string_view rest = events; !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      if (line.starts_with("data: ")) line.remove_prefix(6);
      require(line.empty() || line.starts_with("event: ") || line == "[DONE]" ||
              Json::accept(line));
    }
  }
  void end_events(std::string last_events) override {
    send_events(std::move(last_events));
    end();
  }
  void on_silence(std::function<void()> /*callback*/) override {}
  void on_abandoned(std::function<void()> /*callback*/) override {}
  bool abandoned() const override { return false; }
  void post(Lane /*lane*/, std::function<void()> task) override { task(); }

  bool ended = false;

 private:
  void end() { require(!std::exchange(ended, true)); }
};

struct Api {
  Api() {
    start_log(LogLevel::kError, LogFormat::kText);
    const PromptGate gate(models, std::make_shared<Traffic>(model.limits()), {});
    openai::add_routes(router, gate, models);
    responses::add_routes(router, gate);
    anthropic::add_routes(router, gate);
    ollama::add_routes(router, gate, models);
    editors::add_routes(router, gate);
    tgi::add_routes(router, gate, models, {}, 1);
  }

  InstantEngine engine;
  Checkpoint checkpoint{TANDEM_FIXTURES "/models/llama"};
  ServedModel model{checkpoint, LazyTokenizer(checkpoint), engine, {.id = "tiny"}};
  ModelRegistry models{model};
  Router router{[](std::string_view, int status, std::string_view message) {
    return openai::status_response(status, message);
  }};
};

}  // namespace

void fuzz(std::string_view input) {
  static Api api;
  for (const char* path :
       {"/v1/chat/completions", "/v1/completions", "/", "/tokenize", "/chat_tokenize",
        "/detokenize", "/infill", "/v1/responses", "/v1/messages", "/v1/messages/count_tokens",
        "/api/chat", "/api/generate", "/api/show"}) {
    const auto exchange = std::make_shared<CheckedExchange>();
    api.router.dispatch({.method = "POST", .path = path, .body = std::string(input)}, exchange);
    require(exchange->ended);
  }
}

}  // namespace tandem
