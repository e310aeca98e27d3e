#include "service/generation_plan.h"

#include <algorithm>

#include "service/request_error.h"

namespace tandem {
namespace {

// Of prompt tokens and their logprobs, over all choices. It bounds the memory of one request.
constexpr std::size_t kMaxPlannedSize = 4 << 20;

void require_prompt_fits(const Request& request, const ServedModel& model,
                         const std::string& param) {
  const auto length = std::ssize(request.prompt);
  if (length == 0) throw field_error(param, "gives no tokens");
  const int context = model.engine().limits().context(request.adapter);
  if (length + std::min(request.max_tokens, 1) > context) {
    throw RequestError(
        Overflow{length, model.max_input_tokens(request.adapter)},
        fmt::format("this model's maximum context length is {} tokens, output included, but the "
                    "prompt has {} tokens. Shorten it, or start Tandem with a larger "
                    "--max-total-tokens",
                    context, length),
        param);
  }
  if (const auto most = model.limits().max_input_tokens; most && length > *most) {
    throw RequestError(Overflow{length, *most},
                       fmt::format("a prompt may have {} tokens, but this one has {}. Shorten it, "
                                   "or start Tandem with a larger --max-input-tokens",
                                   *most, length),
                       param);
  }
}

}  // namespace

GenerationPlan::GenerationPlan(const ServedModel& model, GenerationOptions options)
    : model_(model), options_(std::move(options)) {
  Request& request = options_.request;
  request.max_tokens =
      std::min(request.max_tokens, model.engine().limits().context(request.adapter));
  if (options_.grammar.empty()) return;
  // The text has to be just what the grammar saw.
  options_.text.detokenizer.starts_text = false;
  options_.text.detokenizer.keeps_reply_markers = true;
}

void GenerationPlan::constrain(const CompiledGrammar& compiled) {
  constexpr std::size_t kMaxGrammarBytes = 64 << 20;
  if (compiled.ebnf.size() * requests_.size() > kMaxGrammarBytes) {
    throw RequestError(
        Refusal::kInvalid,
        fmt::format("the choices' grammars take over {} MiB in all. Split the request",
                    kMaxGrammarBytes >> 20),
        "n");
  }
  for (Request& request : requests_) request.rules.grammar = compiled.ebnf;
  checks_ = compiled.checks;
}

void GenerationPlan::add_prompt(std::vector<TokenId> prompt, const std::string& param) {
  Request& request = options_.request;
  request.prompt = std::move(prompt);
  require_prompt_fits(request, model_, param);
  planned_size_ += (request.prompt.size() * (1 + request.prompt_logprobs.value_or(0)) +
                    request.prediction.size()) *
                   options_.choices;
  if (planned_size_ > kMaxPlannedSize) {
    throw RequestError(
        Refusal::kInvalid,
        fmt::format(
            "the choices have over {} prompt tokens, predicted tokens and prompt logprobs in "
            "all. Split the request",
            kMaxPlannedSize),
        param);
  }
  for (int choice = 0; choice < options_.choices; ++choice)
    requests_.emplace_back(request).choice = choice;
}

}  // namespace tandem
