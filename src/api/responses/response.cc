#include "api/responses/response.h"

#include <ctime>

#include "api/block_listener.h"
#include "api/openai/errors.h"
#include "service/entropy.h"

namespace tandem::responses {
namespace {

void write_part(JsonWriter& json, const ReplyBlock& block) {
  const bool is_text = block.kind == ReplyBlock::kText;
  json.begin_object().key("type").string(is_text ? "output_text" : "reasoning_text");
  json.key("text").string(block.text);
  if (is_text) json.key("annotations").json("[]").key("logprobs").json("[]");
  json.end_object();
}

class ResponseListener final : public BlockListener {
 public:
  ResponseListener(const PromptCall& call, bool streamed, ResponseSetting setting)
      : BlockListener(call.exchange, streamed),
        setting_(std::move(setting)),
        owner_(call.cache_salt) {
    call.record->set_reply_id(id_);
    setting_.echo.key("id").string(id_).key("object").string("response");
    setting_.echo.key("created_at").integer(std::time(nullptr));
  }

  // Comments do not reset Codex's idle timer.
  void on_silence() override { add_progress("response.in_progress"); }

  void on_finish(const RequestSummary& summary) override {
    // Before the client hears of the end, since it may go on at once.
    if (setting_.store) setting_.store->add({owner_, id_}, {std::move(setting_.history), blocks()});
    const std::string_view status = is_cut() ? "incomplete" : "completed";
    JsonWriter json = begin_response(status);
    json.key("incomplete_details").json(is_cut() ? R"({"reason":"max_output_tokens"})" : "null");
    json.key("error").null().key("output").begin_array();
    for (std::size_t i = 0; i < blocks().size(); ++i) write_item(json, i, true);
    write_usage(json.end_array(), summary.tokens);
    json.end_object();
    if (!streamed()) return respond({.body = std::move(json).text()});
    add_response_event(fmt::format("response.{}", status), json);
    end_stream();
  }

  void on_failure(std::string_view message) override {
    if (!streamed()) return respond(openai::status_response(500, message));
    fail_stream("server_error", message);
  }

  void fail_stream(std::string_view code, std::string_view message) {
    JsonWriter json = begin_response("failed");
    json.key("error").begin_object().key("code").string(code);
    json.key("message").string(shortened(message)).end_object();
    add_response_event("response.failed", json.key("output").json("[]").end_object());
    end_stream();
  }

 private:
  void on_stream_start() override {
    add_progress("response.created");
    add_progress("response.in_progress");
  }

  void on_block_start() override {
    add_item_event("response.output_item.added", false);
    if (last().kind != ReplyBlock::kCall) add_part_event("response.content_part.added");
  }

  // A custom tool's input is known only once its arguments are whole.
  void on_block_text(std::string_view text) override {
    if (!is_custom(last())) add_text_event("delta", "delta", text);
  }

  void on_block_end() override {
    if (last().kind != ReplyBlock::kCall) {
      add_text_event("done", "text", last().text);
      add_part_event("response.content_part.done");
    } else if (is_custom(last())) {
      const std::string input = input_of_arguments(last().text);
      add_text_event("delta", "delta", input);
      add_text_event("done", "input", input);
    } else {
      add_text_event("done", "arguments", last().text);
    }
    add_item_event("response.output_item.done", true);
  }

  bool is_cut() const { return reply_end() == ReplyEnd::kLength; }
  const ReplyBlock& last() const { return blocks().back(); }

  // A model can call a tool that nobody declared.
  DeclaredTool tool_of(const ReplyBlock& call) const {
    const auto found = setting_.tools.find(call.name);
    return found == setting_.tools.end() ? DeclaredTool{call.name} : found->second;
  }

  bool is_custom(const ReplyBlock& block) const {
    return block.kind == ReplyBlock::kCall && tool_of(block).is_custom;
  }

  template <typename Write>
  void add_numbered_event(std::string_view type, Write write) {
    add_event(type, [&](JsonWriter& json) {
      write(json.key("sequence_number").integer(sequence_number_++));
    });
  }

  void add_response_event(std::string_view type, const JsonWriter& response) {
    add_numbered_event(type, [&](JsonWriter& json) { json.key("response").value(response); });
  }

  void add_progress(std::string_view type) {
    JsonWriter json = begin_response("in_progress");
    add_response_event(type, json.key("error").null().key("output").json("[]").end_object());
  }

  void add_item_event(std::string_view type, bool done) {
    add_numbered_event(type, [&](JsonWriter& json) {
      json.key("output_index").integer(std::ssize(blocks()) - 1);
      write_item(json.key("item"), blocks().size() - 1, done);
    });
  }

  void add_part_event(std::string_view type) {
    add_numbered_event(
        type, [&](JsonWriter& json) { write_part(write_place(json).key("part"), last()); });
  }

  void add_text_event(std::string_view stage, std::string_view key, std::string_view text) {
    constexpr std::string_view kSubjects[] = {"reasoning_text", "output_text",
                                              "function_call_arguments"};
    const std::string_view subject =
        is_custom(last()) ? "custom_tool_call_input" : kSubjects[last().kind];
    add_numbered_event(fmt::format("response.{}.{}", subject, stage), [&](JsonWriter& json) {
      write_place(json).key(key).string(text);
      if (last().kind == ReplyBlock::kText) json.key("logprobs").json("[]");
    });
  }

  JsonWriter& write_place(JsonWriter& json) const {
    json.key("item_id").string(item_id(last().kind, id_, blocks().size() - 1));
    json.key("output_index").integer(std::ssize(blocks()) - 1);
    return last().kind == ReplyBlock::kCall ? json : json.key("content_index").integer(0);
  }

  void write_item(JsonWriter& json, std::size_t index, bool done) const {
    const ReplyBlock& block = blocks()[index];
    const bool cut = is_cut() && index + 1 == blocks().size();
    const std::string_view ending = cut ? "incomplete" : "completed";
    json.begin_object().key("id").string(item_id(block.kind, id_, index));
    json.key("status").string(done ? ending : "in_progress");
    if (block.kind == ReplyBlock::kCall) {
      write_call(json, block);
    } else {
      if (block.kind == ReplyBlock::kText) {
        json.key("type").string("message").key("role").string("assistant");
      } else {
        json.key("type").string("reasoning").key("summary").json("[]");
      }
      json.key("content").begin_array();
      if (done) write_part(json, block);
      json.end_array();
    }
    json.end_object();
  }

  void write_call(JsonWriter& json, const ReplyBlock& call) const {
    const DeclaredTool tool = tool_of(call);
    json.key("type").string(tool.is_custom ? "custom_tool_call" : "function_call");
    json.key("call_id").string(call.call_id).key("name").string(tool.name);
    if (!tool.name_space.empty()) json.key("namespace").string(tool.name_space);
    json.key(tool.is_custom ? "input" : "arguments");
    json.string(tool.is_custom ? input_of_arguments(call.text) : call.text);
  }

  void write_usage(JsonWriter& json, const TokenUsage& usage) const {
    json.key("usage").begin_object().key("input_tokens").integer(usage.prompt);
    json.key("input_tokens_details").begin_object().key("cached_tokens").integer(usage.cached);
    json.key("cache_write_tokens").integer(0).end_object();
    json.key("output_tokens").integer(usage.completion).key("output_tokens_details");
    json.begin_object().key("reasoning_tokens").integer(reasoning_tokens()).end_object();
    json.key("total_tokens").integer(usage.prompt + usage.completion).end_object();
  }

  JsonWriter begin_response(std::string_view status) const {
    JsonWriter json = setting_.echo;
    json.key("status").string(status);
    return json;
  }

  ResponseSetting setting_;
  Sha256 owner_;
  std::string id_ = std::string(kResponseIdPrefix) + random_id();
  std::int64_t sequence_number_ = 0;
};

}  // namespace

void respond(const PromptCall& call, GenerationPlan plan, ResponseSetting setting) {
  auto listener = std::make_unique<ResponseListener>(call, plan.streamed(), std::move(setting));
  call.generate(std::move(plan), std::move(listener));
}

void stream_failure(const PromptCall& call, ResponseSetting setting, std::string_view code,
                    std::string_view message) {
  ResponseListener listener(call, true, std::move(setting));
  call.record->end_in_failure(Outcome::kValidation, message);
  listener.on_start();
  listener.fail_stream(code, message);
}

}  // namespace tandem::responses
