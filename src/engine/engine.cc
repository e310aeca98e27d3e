#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"

namespace tandem {

int check_request(const Request& request, const EngineLimits& limits) {
  const auto check_token = [&](TokenId token) {
    if (token < 0 || token >= limits.vocab_size) {
      fail("token id {} is outside the vocabulary of {} tokens", token, limits.vocab_size);
    }
  };
  std::ranges::for_each(request.prompt, check_token);
  std::ranges::for_each(request.generated, check_token);
  std::ranges::for_each(request.prediction, check_token);
  if (!request.rules.grammar.empty()) {
    if (request.stop_tokens.empty())
      fail("a grammar needs a stop token to end with. Leave out ignore_eos");
    std::ranges::for_each(request.stop_tokens, check_token);
  }
  std::ranges::for_each(request.sampling.logit_bias, check_token, &LogitBias::token);
  if (request.prompt.empty()) fail("the prompt is empty");
  if (request.adapter < 0 || request.adapter > std::ssize(limits.adapter_contexts)) {
    fail("there is no adapter number {}", request.adapter);
  }
  const int context = limits.context(request.adapter);

  const std::int64_t known = std::ssize(request.prompt) + std::ssize(request.generated);
  const std::int64_t wanted = std::max(known, std::ssize(request.prompt) + request.max_tokens);
  if (known + (wanted > known ? 1 : 0) > context) {
    fail("the prompt has {} tokens, which leaves no room in a context of {}", known, context);
  }
  return static_cast<int>(std::min<std::int64_t>(wanted, context));
}

}  // namespace tandem
