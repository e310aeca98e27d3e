#include "api/anthropic/response.h"

#include "api/anthropic/errors.h"
#include "api/block_listener.h"
#include "service/entropy.h"

namespace tandem::anthropic {
namespace {

// A minute's worth. Only a longer prefill gives a message an empty block.
constexpr int kPingsBeforeBlock = 15;

void write_block(JsonWriter& json, const ReplyBlock& block) {
  json.begin_object().key("type");
  if (block.kind == ReplyBlock::kText) {
    json.string("text").key("text").string(block.text);
  } else if (block.kind == ReplyBlock::kReasoning) {
    json.string("thinking").key("thinking").string(block.text).key("signature").string("");
  } else {
    json.string("tool_use").key("id").string(block.call_id).key("name").string(block.name);
    json.key("input").json(arguments_object(block.text).value_or("{}"));
  }
  json.end_object();
}

// Here `input_tokens` leaves out the cached ones.
void write_usage(JsonWriter& json, const TokenUsage& usage) {
  json.key("usage").begin_object().key("input_tokens").integer(usage.prompt - usage.cached);
  json.key("cache_read_input_tokens").integer(usage.cached);
  json.key("cache_creation_input_tokens").integer(0);
  json.key("output_tokens").integer(usage.completion).end_object();
}

class MessageListener final : public BlockListener {
 public:
  MessageListener(const PromptCall& call, const GenerationPlan& plan, std::string model_name)
      : BlockListener(call.exchange, plan.streamed()),
        model_name_(std::move(model_name)),
        prompt_tokens_(std::ssize(plan.requests().front().prompt)) {
    call.record->set_reply_id(id_);
  }

  // Claude Code hangs up on a stream that has only pings, but not on empty deltas.
  void on_silence() override {
    if (!has_open_block() && ++pings_ <= kPingsBeforeBlock)
      return add_event("ping", [](JsonWriter& /*json*/) {});
    if (!has_open_block()) open_block({.kind = ReplyBlock::kText});
    on_block_text("");
  }

  void on_finish(const RequestSummary& summary) override {
    if (!streamed()) {
      JsonWriter json;
      write_message(json, summary.tokens);
      return respond({.body = std::move(json).text()});
    }
    add_event("message_delta", [&](JsonWriter& json) {
      write_stop(json.key("delta").begin_object());
      write_usage(json.end_object(), summary.tokens);
    });
    add_event("message_stop", [](JsonWriter& /*json*/) {});
    end_stream();
  }

  void on_failure(std::string_view message) override {
    if (!streamed()) return respond(status_response(500, message));
    add_event("error", [&](JsonWriter& json) { write_error(json, 500, message); });
    end_stream();
  }

 private:
  void on_stream_start() override {
    add_event("message_start", [&](JsonWriter& json) {
      write_message(json.key("message"), {.prompt = prompt_tokens_});
    });
  }

  void on_block_start() override {
    add_event("content_block_start", [&](JsonWriter& json) {
      write_block(write_index(json).key("content_block"), blocks().back());
    });
  }

  void on_block_text(std::string_view text) override {
    constexpr std::string_view kTypes[] = {"thinking_delta", "text_delta", "input_json_delta"};
    constexpr std::string_view kKeys[] = {"thinking", "text", "partial_json"};
    const ReplyBlock::Kind kind = blocks().back().kind;
    add_event("content_block_delta", [&](JsonWriter& json) {
      write_index(json).key("delta").begin_object().key("type").string(kTypes[kind]);
      json.key(kKeys[kind]).string(text).end_object();
    });
  }

  void on_block_end() override {
    add_event("content_block_stop", [&](JsonWriter& json) { write_index(json); });
  }

  JsonWriter& write_index(JsonWriter& json) const {
    return json.key("index").integer(std::ssize(blocks()) - 1);
  }

  void write_stop(JsonWriter& json) const {
    constexpr std::string_view kReasons[] = {"end_turn", "stop_sequence", "max_tokens", "tool_use"};
    const std::optional<ReplyEnd>& end = reply_end();
    json.key("stop_reason").string_or_null(end ? kReasons[static_cast<int>(*end)] : "");
    json.key("stop_sequence").string_or_null(stop_string());
  }

  void write_message(JsonWriter& json, const TokenUsage& usage) const {
    json.begin_object().key("id").string(id_).key("type").string("message");
    json.key("role").string("assistant").key("model").string(model_name_);
    json.key("content").begin_array();
    for (const ReplyBlock& block : blocks()) write_block(json, block);
    write_stop(json.end_array());
    write_usage(json, usage);
    json.end_object();
  }

  std::string id_ = "msg_" + random_id();
  std::string model_name_;
  std::int64_t prompt_tokens_;
  int pings_ = 0;
};

}  // namespace

void respond(const PromptCall& call, GenerationPlan plan, std::string model_name) {
  auto listener = std::make_unique<MessageListener>(call, plan, std::move(model_name));
  call.generate(std::move(plan), std::move(listener));
}

}  // namespace tandem::anthropic
