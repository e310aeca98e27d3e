#include "api/ollama/response.h"

#include <algorithm>

#include "api/logprobs_json.h"
#include "api/ollama/errors.h"
#include "api/ollama/timestamp.h"
#include "api/reply_block.h"

namespace tandem::ollama {
namespace {

// Arguments are an object here, so a call that was cut short cannot be sent.
void write_whole_calls(JsonWriter& json, const std::vector<ReplyCall>& calls) {
  json.key("tool_calls").begin_array();
  for (const ReplyCall& call : calls) {
    const auto arguments = arguments_object(call.arguments);
    if (!arguments) continue;
    json.begin_object().key("id").string(call.id).key("function").begin_object();
    json.key("index").integer(call.index).key("name").string(call.name);
    json.key("arguments").json(*arguments).end_object().end_object();
  }
  json.end_array();
}

// Leaves the object open.
JsonWriter begin_line(const ReplyShape& shape, const Reply& reply) {
  JsonWriter json;
  json.begin_object().key("model").string(shape.model);
  json.key("created_at").string(timestamp(std::time(nullptr)));
  if (shape.is_chat) json.key("message").begin_object().key("role").string("assistant");
  json.key(shape.is_chat ? "content" : "response").string(reply.text);
  if (!reply.reasoning.empty()) json.key("thinking").string(reply.reasoning);
  if (!reply.calls.empty()) write_whole_calls(json, reply.calls);
  if (shape.is_chat) json.end_object();
  return json;
}

// Never zero, since clients divide by it.
std::int64_t nanoseconds(double seconds) {
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(seconds * 1e9));
}

class LineListener final : public ReplyListener {
 public:
  LineListener(std::shared_ptr<Exchange> exchange, const GenerationPlan& plan, ReplyShape shape)
      : exchange_(std::move(exchange)),
        tokenizer_(plan.model().tokenizer()),
        shape_(std::move(shape)),
        streamed_(plan.streamed()),
        has_logprobs_(plan.requests().front().logprobs.has_value()) {}

  void on_start() override {
    if (streamed_) exchange_->begin_events({.content_type = "application/x-ndjson", .filler = ""});
  }

  void on_delta(std::size_t /*choice*/, Reply delta) override {
    if (!streamed_) return unsent_.append(std::move(delta));
    // Calls are sent whole, at the end.
    unsent_.append({.calls = std::exchange(delta.calls, {}), .end = delta.end});
    if (!delta.says_nothing() || has_logprobs_) add_line(delta);
  }

  void on_silence() override { add_line({}); }
  void on_pause() override { exchange_->send_events(std::exchange(lines_, {})); }

  void on_finish(const RequestSummary& summary) override {
    // As in Ollama, whose clients may not look for calls in the last line.
    if (streamed_ && !unsent_.calls.empty()) add_line({.calls = std::exchange(unsent_.calls, {})});
    JsonWriter json = begin_scored_line(unsent_);
    json.key("done").boolean(true);
    json.key("done_reason").string(unsent_.end == ReplyEnd::kLength ? "length" : "stop");
    json.key("total_duration").integer(nanoseconds(summary.total_seconds));
    json.key("load_duration").integer(nanoseconds(summary.validation_seconds));
    json.key("prompt_eval_count").integer(summary.tokens.prompt);
    json.key("prompt_eval_duration").integer(nanoseconds(summary.prefill_seconds()));
    json.key("eval_count").integer(summary.tokens.completion);
    json.key("eval_duration").integer(nanoseconds(summary.decode_seconds()));
    end_with({.body = json.end_object().text()});
  }

  void on_failure(std::string_view message) override { end_with(status_response(500, message)); }

 private:
  JsonWriter begin_scored_line(const Reply& reply) const {
    JsonWriter json = begin_line(shape_, reply);
    if (has_logprobs_ && !reply.tokens.empty())
      write_token_logprobs(json.key("logprobs"), reply.tokens, tokenizer_, false);
    return json;
  }

  void add_line(const Reply& reply) {
    JsonWriter json = begin_scored_line(reply);
    lines_.append(json.key("done").boolean(false).end_object().text()) += '\n';
  }

  void end_with(HttpResponse response) {
    if (!streamed_) return exchange_->respond(std::move(response));
    exchange_->end_events(lines_ + response.body + '\n');
  }

  std::shared_ptr<Exchange> exchange_;
  const Tokenizer& tokenizer_;
  ReplyShape shape_;
  bool streamed_;
  bool has_logprobs_;
  Reply unsent_;
  std::string lines_;
};

}  // namespace

void respond(const PromptCall& call, GenerationPlan plan, ReplyShape shape) {
  auto listener = std::make_unique<LineListener>(call.exchange, plan, std::move(shape));
  call.generate(std::move(plan), std::move(listener));
}

void respond_loaded(const PromptCall& call, const ReplyShape& shape) {
  JsonWriter json = begin_line(shape, {});
  json.key("done").boolean(true).key("done_reason").string("load").end_object();
  call.answer(json.text() + '\n', 0);
}

}  // namespace tandem::ollama
