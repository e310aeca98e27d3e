#pragma once

#include <optional>
#include <string>
#include <vector>

#include "service/reply_stream.h"
#include "service/served_model.h"

namespace tandem {

// What a request asks for, other than its prompt.
struct GenerationOptions {
  Request request;  // ServedModel::default_request(), with the client's sampling, seed and limits
  int choices = 1;  // for each prompt
  GrammarSource grammar;  // a wire format sets its answer, and plan_chat() its calls
  // For a chat, in tokens. Below zero there is no limit, and without a value the server's holds.
  std::optional<int> thinking_budget;
  TextOptions text;
  bool streamed = false;
};

// The sequences that one request asks of the engine, and how to read their tokens.
class GenerationPlan {
 public:
  // `model` must outlive it.
  GenerationPlan(const ServedModel& model, GenerationOptions options);

  // Adds a request for each choice. Throws a RequestError that names `param` if the prompt is empty
  // or too long, or if the plan grows too large.
  void add_prompt(std::vector<TokenId> prompt, const std::string& param);

  // It has to be compiled, and the result given to constrain(), unless it is empty.
  const GrammarSource& grammar() const { return options_.grammar; }
  // Throws a RequestError if the plan grows too large.
  void constrain(const CompiledGrammar& compiled);
  const OutputChecks& checks() const { return checks_; }

  const ServedModel& model() const { return model_; }
  const TextOptions& text() const { return options_.text; }
  bool streamed() const { return options_.streamed; }
  // A request's place here is its choice's index.
  const std::vector<Request>& requests() const { return requests_; }
  std::vector<Request>& requests() { return requests_; }
  // The requests of one prompt follow each other, and count it once.
  int choices_per_prompt() const { return options_.choices; }

 private:
  const ServedModel& model_;
  GenerationOptions options_;
  std::vector<Request> requests_;
  OutputChecks checks_;
  std::size_t planned_size_ = 0;
};

}  // namespace tandem
