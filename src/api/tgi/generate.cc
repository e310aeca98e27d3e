#include "api/tgi/generate.h"

#include <algorithm>

#include "api/json_writer.h"
#include "api/tgi/errors.h"

namespace tandem::tgi {
namespace {

// One of `best_of`.
struct Candidate {
  std::optional<std::uint64_t> seed;  // if it samples
  Reply reply;

  double mean_logprob() const {
    double sum = 0;
    for (const ReplyToken& token : reply.tokens) sum += token.scored.logprob;
    return sum / static_cast<double>(std::max<std::size_t>(reply.tokens.size(), 1));
  }
};

std::string whole_milliseconds(double seconds) {
  return std::to_string(static_cast<std::int64_t>(std::max(seconds, 0.0) * 1000));
}

// What a whole response and the events of a stream have in common.
class ResponseWriter {
 protected:
  ResponseWriter(const PromptCall& call, const Parameters& parameters)
      : tokenizer_(call.model.tokenizer()),
        exchange_(call.exchange),
        options_(parameters.response),
        prompt_(parameters.plan.requests().front().prompt),
        max_tokens_(parameters.plan.requests().front().max_tokens) {
    for (const Request& request : parameters.plan.requests()) {
      Candidate& candidate =
          candidates_.emplace_back(Candidate{.reply = {.text = options_.text_prefix}});
      if (request.sampling.temperature > 0) candidate.seed = request.seed;
    }
  }

  HttpHeaders compute_headers() const {
    return {{"x-compute-type", "cpu"},
            {"x-compute-characters", std::to_string(options_.input_characters)}};
  }

  void write_token(JsonWriter& json, TokenId id, std::string_view text, float logprob) const {
    json.begin_object().key("id").integer(id).key("text").string(text);
    json.key("logprob").number(finite_logprob(logprob));
    json.key("special").boolean(tokenizer_.is_special(id)).end_object();
  }

  void write_top_tokens(JsonWriter& json, const ScoredToken& scored) const {
    json.begin_array();
    for (const auto [id, logprob] : scored.top) {
      write_token(json, id, tokenizer_.token_bytes(id), logprob);
    }
    json.end_array();
  }

  void write_ending(JsonWriter& json, const Candidate& candidate) const {
    // TGI checks the length before anything else.
    const Reply& reply = candidate.reply;
    const bool full = std::ssize(reply.tokens) == max_tokens_ || reply.end == ReplyEnd::kLength;
    const bool eos = reply.end == ReplyEnd::kStopToken;
    json.key("finish_reason").string(full ? "length" : eos ? "eos_token" : "stop_sequence");
    json.key("generated_tokens").integer(std::ssize(reply.tokens)).key("seed");
    candidate.seed ? json.unsigned_integer(*candidate.seed) : json.null();
  }

  const Tokenizer& tokenizer_;
  std::shared_ptr<Exchange> exchange_;
  ResponseOptions options_;
  std::vector<TokenId> prompt_;
  std::vector<Candidate> candidates_;

 private:
  int max_tokens_;
};

class WholeResponse final : public WholeReplyListener, ResponseWriter {
 public:
  WholeResponse(const PromptCall& call, const Parameters& parameters)
      : ResponseWriter(call, parameters) {}

  void on_replies(std::vector<Reply> replies, const RequestSummary& summary) override {
    for (std::size_t i = 0; i < replies.size(); ++i)
      candidates_[i].reply.append(std::move(replies[i]));
    const auto best = std::ranges::max_element(candidates_, {}, &Candidate::mean_logprob);
    std::rotate(candidates_.begin(), best, best + 1);
    JsonWriter json;
    if (options_.route.compatible) json.begin_array();
    json.begin_object().key("generated_text").string(candidates_.front().reply.text);
    if (options_.details) write_details(json.key("details"));
    json.end_object();
    if (options_.route.compatible) json.end_array();
    exchange_->respond({.headers = timing_headers(summary), .body = std::move(json).text()});
  }

  void on_failure(std::string_view message) override {
    exchange_->respond(status_response(424, message));
  }

 private:
  HttpHeaders timing_headers(const RequestSummary& summary) const {
    HttpHeaders headers = compute_headers();
    headers.insert(
        headers.end(),
        {{"x-compute-time", fmt::format("{:.6f}", summary.total_seconds)},
         {"x-total-time", whole_milliseconds(summary.total_seconds)},
         {"x-validation-time", whole_milliseconds(summary.validation_seconds)},
         {"x-queue-time", whole_milliseconds(summary.queue_seconds)},
         {"x-inference-time", whole_milliseconds(summary.inference_seconds())},
         {"x-time-per-token", whole_milliseconds(summary.seconds_per_token())},
         {"x-prompt-tokens", std::to_string(prompt_.size())},
         {"x-generated-tokens", std::to_string(candidates_.front().reply.tokens.size())}});
    return headers;
  }

  void write_details(JsonWriter& json) const {
    write_candidate(json.begin_object(), candidates_.front());
    if (candidates_.size() > 1) {
      json.key("best_of_sequences").begin_array();
      for (const Candidate& other : std::span(candidates_).subspan(1)) {
        write_candidate(json.begin_object().key("generated_text").string(other.reply.text), other);
        json.end_object();
      }
      json.end_array();
    }
    json.end_object();
  }

  void write_candidate(JsonWriter& json, const Candidate& candidate) const {
    write_ending(json, candidate);
    json.key("prefill").begin_array();
    for (std::size_t i = 0; options_.prefill && i < prompt_.size(); ++i) {
      json.begin_object().key("id").integer(prompt_[i]);
      json.key("text").string(tokenizer_.token_bytes(prompt_[i])).key("logprob");
      i == 0 ? json.null()
             : json.number(finite_logprob(candidate.reply.prompt_scores.at(i - 1).logprob));
      json.end_object();
    }
    json.end_array().key("tokens").begin_array();
    for (const ReplyToken& token : candidate.reply.tokens) {
      write_token(json, token.scored.token, token.text, token.scored.logprob);
    }
    json.end_array();
    if (!options_.top_tokens) return;
    json.key("top_tokens").begin_array();
    for (const ReplyToken& token : candidate.reply.tokens) write_top_tokens(json, token.scored);
    json.end_array();
  }
};

class StreamedResponse final : public ReplyListener, ResponseWriter {
 public:
  StreamedResponse(const PromptCall& call, const Parameters& parameters)
      : ResponseWriter(call, parameters) {}

  void on_start() override { exchange_->begin_events({compute_headers()}); }

  void on_delta(std::size_t /*choice*/, Reply delta) override {
    const Reply& reply = candidates_.front().reply;
    const std::size_t sent = reply.tokens.size();
    candidates_.front().reply.append(std::move(delta));
    for (std::size_t i = sent; i < reply.tokens.size(); ++i) add_event(candidates_.front(), i);
  }

  void on_pause() override { exchange_->send_events(std::exchange(events_, {})); }
  void on_finish(const RequestSummary& /*summary*/) override {
    exchange_->end_events(std::exchange(events_, {}));
  }

  void on_failure(std::string_view message) override {
    append_event(events_, status_response(424, message).body);
    exchange_->end_events(std::exchange(events_, {}));
  }

 private:
  void add_event(const Candidate& candidate, std::size_t index) {
    const ReplyToken& token = candidate.reply.tokens[index];
    const bool last = candidate.reply.end && &token == &candidate.reply.tokens.back();
    JsonWriter json;
    json.begin_object().key("index").integer(static_cast<std::int64_t>(index) + 1);
    write_token(json.key("token"), token.scored.token, token.text, token.scored.logprob);
    if (options_.top_tokens) write_top_tokens(json.key("top_tokens"), token.scored);
    json.key("generated_text");
    last ? json.string(candidate.reply.text) : json.null();
    json.key("details");
    if (last && options_.details) {
      write_ending(json.begin_object(), candidate);
      json.key("input_length").integer(std::ssize(prompt_)).end_object();
    } else {
      json.null();
    }
    append_event(events_, json.end_object().text());
  }

  std::string events_;
};

}  // namespace

void start_generate(const JsonField& body, const PromptCall& call, RouteOptions route) {
  Parameters parameters = read_parameters(body, call.model, route);
  std::unique_ptr<ReplyListener> response;
  if (route.streamed) {
    response = std::make_unique<StreamedResponse>(call, parameters);
  } else {
    response = std::make_unique<WholeResponse>(call, parameters);
  }
  call.generate(std::move(parameters.plan), std::move(response));
}

}  // namespace tandem::tgi
