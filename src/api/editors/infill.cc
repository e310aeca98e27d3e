#include "api/editors/infill.h"

#include <algorithm>

#include "api/chat_fields.h"
#include "api/editors/errors.h"
#include "api/grammar_fields.h"
#include "api/json_writer.h"
#include "api/shared_fields.h"
#include "service/infill.h"

namespace tandem::editors {
namespace {

constexpr int kMostCompletions = 16;
constexpr std::size_t kMostResponseFields = 64;
constexpr std::size_t kMostExtraFiles = 1024;

struct InfillSetting {
  std::string model;
  int context = 0;
  bool truncated = false;
  std::vector<std::string> response_fields;  // paths such as "timings/prompt_n"; none means all
};

void add_timing(Json& timings, const std::string& phase, std::int64_t tokens, double seconds) {
  const auto count = static_cast<double>(tokens);
  timings[phase + "_n"] = tokens;
  timings[phase + "_ms"] = seconds * 1e3;
  timings[phase + "_per_token_ms"] = tokens > 0 ? seconds * 1e3 / count : 0;
  timings[phase + "_per_second"] = seconds > 0 ? count / seconds : 0;
}

// Each keeps its path as its name. Those that lead nowhere are left out.
Json picked(const Json& result, const std::vector<std::string>& paths) {
  Json fields = Json::object();
  for (const std::string& path : paths) {
    const std::size_t slash = path.find('/');
    const auto outer = result.find(path.substr(0, slash));
    if (outer == result.end()) continue;
    if (slash == std::string::npos) {
      fields[path] = *outer;
    } else if (const auto inner = outer->find(path.substr(slash + 1)); inner != outer->end()) {
      fields[path] = *inner;
    }
  }
  return fields;
}

class InfillListener final : public ReplyListener {
 public:
  InfillListener(std::shared_ptr<Exchange> exchange, const GenerationPlan& plan,
                 InfillSetting setting)
      : exchange_(std::move(exchange)),
        streamed_(plan.streamed()),
        setting_(std::move(setting)),
        replies_(plan.requests().size()) {}

  void on_start() override {
    if (streamed_) exchange_->begin_events({});
  }

  void on_delta(std::size_t choice, Reply delta) override {
    if (streamed_ && !delta.text.empty()) {
      JsonWriter json;
      json.begin_object().key("index").integer(static_cast<std::int64_t>(choice));
      json.key("content").string(std::exchange(delta.text, {})).key("stop").boolean(false);
      append_event(events_, json.end_object().text());
    }
    replies_[choice].append(std::move(delta));
  }

  void on_pause() override { exchange_->send_events(std::exchange(events_, {})); }

  void on_finish(const RequestSummary& summary) override {
    if (streamed_) {
      for (std::size_t i = 0; i < replies_.size(); ++i)
        append_event(events_, JsonWriter().json(result(i, summary)).text());
      return exchange_->end_events(std::move(events_));
    }
    JsonWriter json;
    if (replies_.size() > 1) json.begin_array();
    for (std::size_t i = 0; i < replies_.size(); ++i) json.json(result(i, summary));
    if (replies_.size() > 1) json.end_array();
    exchange_->respond({.body = std::move(json).text()});
  }

  void on_failure(std::string_view message) override {
    HttpResponse response = status_response(500, message);
    if (!streamed_) return exchange_->respond(std::move(response));
    append_event(events_, response.body);
    exchange_->end_events(std::move(events_));
  }

 private:
  std::string result(std::size_t choice, const RequestSummary& summary) const {
    constexpr const char* kStopTypes[] = {"eos", "word", "limit", "eos"};
    const Reply& reply = replies_[choice];
    const TokenUsage& usage = summary.tokens;
    Json json;
    json["index"] = choice;
    json["content"] = reply.text;
    json["stop"] = true;
    json["stop_type"] = kStopTypes[static_cast<int>(reply.end.value_or(ReplyEnd::kLength))];
    json["stopping_word"] = reply.stop_string;
    json["model"] = setting_.model;
    json["truncated"] = setting_.truncated;
    json["tokens_predicted"] = reply.tokens.size();
    json["tokens_evaluated"] = usage.prompt;
    json["tokens_cached"] = usage.cached;
    json["generation_settings"]["n_ctx"] = setting_.context;
    Json& timings = json["timings"];
    timings["cache_n"] = usage.cached;
    add_timing(timings, "prompt", usage.prompt - usage.cached, summary.prefill_seconds());
    add_timing(timings, "predicted", std::ssize(reply.tokens), summary.decode_seconds());
    if (!setting_.response_fields.empty()) json = picked(json, setting_.response_fields);
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  std::shared_ptr<Exchange> exchange_;
  bool streamed_;
  InfillSetting setting_;
  std::vector<Reply> replies_;
  std::string events_;
};

InfillText read_infill_text(const JsonField& body) {
  // `prompt` is the cursor's line, up to the cursor.
  const JsonField line = body["prompt"];
  InfillText text{.prefix = body["input_prefix"].string() + (line ? line.string() : ""),
                  .suffix = body["input_suffix"].string(),
                  .names_files = true};
  for (const JsonField& file : body["input_extra"].items(kMostExtraFiles))
    text.other_files.push_back({as_text(file["filename"], "tmp"), file["text"].string()});
  return text;
}

GenerationOptions read_infill_options(const JsonField& body, const ServedModel& model,
                                      int adapter) {
  refuse_if_active(body, {"n_probs", "mirostat"});
  GenerationOptions options{.request = read_sampled_request(body, model, adapter),
                            .choices = body["n_cmpl"].integer_or(1, 1, kMostCompletions),
                            .streamed = body["stream"].boolean_or(false)};
  if (const int cap = body["n_predict"].saturated_integer_or(-1, -2); cap >= 0)
    options.request.max_tokens = cap;
  options.grammar.answer = read_any_format(body);
  TextOptions& text = options.text;
  text.stop = read_stop_strings(body["stop"], model.limits());
  text.detokenizer.starts_text = false;
  text.lines = {.least_indent = body["n_indent"].saturated_integer_or(0, 0),
                .seconds = std::max(0, body["t_max_predict_ms"].saturated_integer_or(0, -1)) / 1e3};
  return options;
}

}  // namespace

void start_infill(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const InfillText text = read_infill_text(body);
  const Infill infill = require_infill(body["input_suffix"], model.tokenizer());
  const NamedModel named = read_any_model_name(body["model"], model);
  GenerationOptions options = read_infill_options(body, model, named.adapter);
  infill.add_stop_tokens(options.request.stop_tokens);

  // Other files give way to the output, up to a quarter of the context.
  const int context = model.engine().limits().context(named.adapter);
  const int room = std::min(model.max_input_tokens(named.adapter),
                            context - std::min(options.request.max_tokens, context / 4));
  InfillPrompt prompt = encode_infill(model, infill, text, room, "input_prefix");
  InfillSetting setting{named.name, context, prompt.truncated};
  for (const JsonField& path : body["response_fields"].items(kMostResponseFields))
    setting.response_fields.push_back(path.string());

  GenerationPlan plan(model, std::move(options));
  plan.add_prompt(std::move(prompt.tokens), "input_prefix");
  auto listener = std::make_unique<InfillListener>(call.exchange, plan, std::move(setting));
  call.generate(std::move(plan), std::move(listener));
}

}  // namespace tandem::editors
