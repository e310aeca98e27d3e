#include "api/openai/reply.h"

#include <algorithm>
#include <ctime>
#include <iterator>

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

std::string_view finish_name(TextFinish finish) {
  if (finish == TextFinish::kToolCalls) return "tool_calls";
  return finish == TextFinish::kLength ? "length" : "stop";
}

class Reply : public JobListener {
 public:
  Reply(const PromptCall& call, const Parameters& parameters, std::unique_ptr<ChoiceFormat> format)
      : options_(parameters.reply),
        exchange_(call.exchange),
        format_(std::move(format)),
        choice_count_(parameters.plan.requests.size()),
        streamed_(parameters.plan.streamed) {
    opening_.begin_object();
    opening_.key("id").string(
        fmt::format("{}-{:016x}{:016x}", format_->id_prefix(), system_entropy(), system_entropy()));
    opening_.key("object").string(format_->object_name(streamed_));
    opening_.key("created").integer(std::time(nullptr));
    opening_.key("model").string(options_.model);
    opening_.key("system_fingerprint").string(call.model.fingerprint());
    opening_.key("choices").begin_array();
  }

 protected:
  void write_choice(JsonWriter& json, const ChoicePart& part) const {
    json.begin_object().key("index").integer(static_cast<std::int64_t>(part.index));
    format_->write(json, part, streamed_);
    if (streamed_ && options_.marks_drafts) {
      json.key("drafted").boolean(
          std::ranges::any_of(part.delta.output.tokens, &PlacedToken::drafted));
    }
    json.key("finish_reason");
    if (const auto finish = part.delta.output.finish) {
      json.string(finish_name(*finish));
    } else {
      json.null();
    }
    json.end_object();
  }

  ReplyOptions options_;
  std::shared_ptr<Exchange> exchange_;
  std::unique_ptr<ChoiceFormat> format_;
  std::size_t choice_count_;
  JsonWriter opening_;  // up to the first choice

 private:
  bool streamed_;
};

class WholeReply final : public Reply {
 public:
  using Reply::Reply;

  void on_start() override {}
  void on_pause() override {}

  void on_delta(std::size_t choice, ChoiceDelta delta) override {
    ChoiceDelta& whole = choices_[choice];
    if (!delta.prompt_scores.empty()) whole.prompt_scores = std::move(delta.prompt_scores);
    whole.output.append(delta.output);
    whole.output.finish = delta.output.finish;
    if (options_.logprobs) {
      std::ranges::move(delta.output.tokens, std::back_inserter(whole.output.tokens));
    }
  }

  void on_finish(const RequestSummary& summary) override {
    JsonWriter json = opening_;
    for (std::size_t i = 0; i < choices_.size(); ++i) {
      write_choice(json, {.index = i, .delta = std::move(choices_[i])});
    }
    write_usage(json.end_array(), summary.tokens);
    exchange_->respond({.body = std::move(json.end_object()).text()});
  }

  void on_failure(std::string_view message) override {
    exchange_->respond(status_response(500, message));
  }

 private:
  std::vector<ChoiceDelta> choices_ = std::vector<ChoiceDelta>(choice_count_);
};

class StreamedReply final : public Reply {
 public:
  using Reply::Reply;

  void on_start() override { exchange_->begin_events({}); }

  void on_delta(std::size_t choice, ChoiceDelta delta) override {
    // OpenAI's client files choices in the order in which it first sees them.
    if (format_->has_opening_chunk() && !begun_[0]) {
      for (std::size_t i = 0; i < choice_count_; ++i) add_chunk(i, {});
    }
    // The finish reason gets a chunk of its own, since some clients stop reading at it.
    const auto finish = std::exchange(delta.output.finish, std::nullopt);
    const bool has_logprobs = options_.logprobs && !delta.output.tokens.empty();
    if (!begun_[choice] || !delta.output.empty() || has_logprobs) {
      add_chunk(choice, std::move(delta));
    }
    if (!finish) return;
    ChoiceDelta last;
    last.output.finish = finish;
    add_chunk(choice, std::move(last));
  }

  void on_pause() override { exchange_->send_events(std::exchange(events_, {})); }

  void on_finish(const RequestSummary& summary) override {
    if (options_.include_usage) {
      chunk_ = opening_;
      write_usage(chunk_.end_array(), summary.tokens);
      append_event(events_, chunk_.end_object().text());
    }
    end();
  }

  void on_failure(std::string_view message) override {
    append_event(events_, status_response(500, message).body);
    end();
  }

 private:
  void add_chunk(std::size_t choice, ChoiceDelta delta) {
    chunk_ = opening_;
    write_choice(chunk_, {.index = choice, .is_first = !begun_[choice], .delta = std::move(delta)});
    chunk_.end_array();
    if (options_.include_usage) chunk_.key("usage").null();
    append_event(events_, chunk_.end_object().text());
    begun_[choice] = true;
  }

  void end() {
    append_event(events_, "[DONE]");
    exchange_->end_events(std::exchange(events_, {}));
  }

  std::vector<bool> begun_ = std::vector<bool>(choice_count_);
  JsonWriter chunk_;  // a member, so that its buffer is reused
  std::string events_;
};

}  // namespace

void start_reply(const PromptCall& call, Parameters parameters,
                 std::unique_ptr<ChoiceFormat> format) {
  std::unique_ptr<JobListener> reply;
  if (parameters.plan.streamed) {
    reply = std::make_unique<StreamedReply>(call, parameters, std::move(format));
  } else {
    reply = std::make_unique<WholeReply>(call, parameters, std::move(format));
  }
  start_job(call, std::move(parameters.plan), std::move(reply));
}

}  // namespace tandem::openai
