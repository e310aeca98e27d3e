#include "api/openai/response.h"

#include <algorithm>
#include <ctime>

#include "api/openai/errors.h"
#include "service/entropy.h"

namespace tandem::openai {
namespace {

void write_usage(JsonWriter& json, const TokenUsage& usage) {
  json.key("usage").begin_object();
  json.key("prompt_tokens").integer(usage.prompt);
  json.key("completion_tokens").integer(usage.completion);
  json.key("total_tokens").integer(usage.prompt + usage.completion);
  json.key("prompt_tokens_details").begin_object().key("cached_tokens").integer(usage.cached);
  json.end_object().key("completion_tokens_details").begin_object();
  json.key("accepted_prediction_tokens").integer(usage.accepted_drafts);
  json.key("rejected_prediction_tokens").integer(usage.rejected_drafts);
  json.end_object().end_object();
}

std::string_view finish_reason(ReplyEnd end) {
  if (end == ReplyEnd::kToolCalls) return "tool_calls";
  return end == ReplyEnd::kLength ? "length" : "stop";
}

// What a whole response and the chunks of a stream have in common.
class ResponseWriter {
 public:
  ResponseWriter(const GenerationPlan& plan, ResponseOptions options,
                 std::unique_ptr<ChoiceFormat> format)
      : options_(std::move(options)),
        format_(std::move(format)),
        streamed_(plan.streamed()),
        id_(fmt::format("{}-{}", format_->id_prefix(), random_id())) {
    opening_.begin_object();
    opening_.key("id").string(id_);
    opening_.key("object").string(format_->object_name(streamed_));
    opening_.key("created").integer(std::time(nullptr));
    opening_.key("model").string(options_.model);
    opening_.key("system_fingerprint").string(plan.model().fingerprint());
    opening_.key("choices").begin_array();
  }

  const std::string& id() const { return id_; }
  const ResponseOptions& options() const { return options_; }
  const ChoiceFormat& format() const { return *format_; }
  // Up to the first choice.
  const JsonWriter& opening() const { return opening_; }

  void write_choice(JsonWriter& json, const ChoicePart& part) const {
    json.begin_object().key("index").integer(static_cast<std::int64_t>(part.index));
    format_->write(json, part, streamed_);
    if (streamed_ && options_.marks_drafts)
      json.key("drafted").boolean(std::ranges::any_of(part.reply.tokens, &ReplyToken::drafted));
    json.key("finish_reason").string_or_null(part.reply.end ? finish_reason(*part.reply.end) : "");
    json.end_object();
  }

 private:
  ResponseOptions options_;
  std::unique_ptr<ChoiceFormat> format_;
  bool streamed_;
  std::string id_;
  JsonWriter opening_;
};

class WholeResponse final : public WholeReplyListener {
 public:
  WholeResponse(std::shared_ptr<Exchange> exchange, ResponseWriter writer)
      : exchange_(std::move(exchange)), writer_(std::move(writer)) {}

  void on_replies(std::vector<Reply> replies, const RequestSummary& summary) override {
    JsonWriter json = writer_.opening();
    for (std::size_t i = 0; i < replies.size(); ++i)
      writer_.write_choice(json, {.index = i, .reply = std::move(replies[i])});
    write_usage(json.end_array(), summary.tokens);
    exchange_->respond({.body = std::move(json.end_object()).text()});
  }

  void on_failure(std::string_view message) override {
    exchange_->respond(status_response(500, message));
  }

 private:
  std::shared_ptr<Exchange> exchange_;
  ResponseWriter writer_;
};

class StreamedResponse final : public ReplyListener {
 public:
  StreamedResponse(std::shared_ptr<Exchange> exchange, ResponseWriter writer, std::size_t choices)
      : exchange_(std::move(exchange)), writer_(std::move(writer)), begun_(choices) {}

  void on_start() override { exchange_->begin_events({}); }

  void on_delta(std::size_t choice, Reply delta) override {
    // OpenAI's client files choices in the order in which it first sees them.
    if (writer_.format().has_opening_chunk() && !begun_[0]) {
      for (std::size_t i = 0; i < begun_.size(); ++i) add_chunk(i, {});
    }
    // The finish reason gets a chunk of its own, since some clients stop reading at it.
    const auto end = std::exchange(delta.end, std::nullopt);
    const bool has_logprobs = writer_.options().logprobs && !delta.tokens.empty();
    if (!begun_[choice] || !delta.says_nothing() || has_logprobs)
      add_chunk(choice, std::move(delta));
    if (end) add_chunk(choice, {.end = end});
  }

  void on_pause() override { exchange_->send_events(std::exchange(events_, {})); }

  void on_finish(const RequestSummary& summary) override {
    if (writer_.options().include_usage) {
      chunk_ = writer_.opening();
      write_usage(chunk_.end_array(), summary.tokens);
      append_event(events_, chunk_.end_object().text());
    }
    end_stream();
  }

  void on_failure(std::string_view message) override {
    append_event(events_, status_response(500, message).body);
    end_stream();
  }

 private:
  void add_chunk(std::size_t choice, Reply delta) {
    chunk_ = writer_.opening();
    writer_.write_choice(chunk_,
                         {.index = choice, .is_first = !begun_[choice], .reply = std::move(delta)});
    chunk_.end_array();
    if (writer_.options().include_usage) chunk_.key("usage").null();
    append_event(events_, chunk_.end_object().text());
    begun_[choice] = true;
  }

  void end_stream() {
    append_event(events_, "[DONE]");
    exchange_->end_events(std::exchange(events_, {}));
  }

  std::shared_ptr<Exchange> exchange_;
  ResponseWriter writer_;
  std::vector<bool> begun_;
  JsonWriter chunk_;  // a member, so that its buffer is reused
  std::string events_;
};

}  // namespace

void respond(const PromptCall& call, GenerationPlan plan, const ResponseOptions& options,
             std::unique_ptr<ChoiceFormat> format) {
  ResponseWriter writer(plan, options, std::move(format));
  call.record->set_reply_id(writer.id());
  std::unique_ptr<ReplyListener> response;
  if (plan.streamed()) {
    response = std::make_unique<StreamedResponse>(call.exchange, std::move(writer),
                                                  plan.requests().size());
  } else {
    response = std::make_unique<WholeResponse>(call.exchange, std::move(writer));
  }
  call.generate(std::move(plan), std::move(response));
}

}  // namespace tandem::openai
