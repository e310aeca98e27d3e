#include "sampling/penalties.h"

#include <algorithm>

namespace tandem {

Penalties::Penalties(const SamplingOptions& options, std::span<const TokenId> prompt,
                     int max_output)
    : options_(options),
      tracking_(options.repetition_penalty != 1 || options.frequency_penalty != 0 ||
                options.presence_penalty != 0 || options.share_penalty != 0),
      length_(static_cast<int>(prompt.size())) {
  if (!tracking_) return;
  std::vector<TokenId> sorted(prompt.begin(), prompt.end());
  std::ranges::sort(sorted);
  seen_.reserve(prompt.size() + max_output);
  for (const TokenId token : sorted) {
    if (seen_.empty() || seen_.back().token != token) seen_.push_back({token, 0, 0});
    ++seen_.back().in_prompt;
  }
}

void Penalties::add_output(TokenId token) {
  if (!tracking_) return;
  auto place = std::ranges::lower_bound(seen_, token, {}, &Seen::token);
  if (place == seen_.end() || place->token != token) place = seen_.insert(place, {token, 0, 0});
  ++place->outputs;
  ++length_;
}

void Penalties::apply(std::span<float> logits) const {
  constexpr float kLargest = 1e29F;  // so that no token sinks to where the sampler puts masked ones
  for (const auto [token, bias] : options_.logit_bias) logits[token] += bias;
  for (const auto [token, in_prompt, outputs] : seen_) {
    float logit = logits[token];
    logit = logit > 0 ? logit / options_.repetition_penalty : logit * options_.repetition_penalty;
    if (outputs > 0) {
      logit -= options_.frequency_penalty * static_cast<float>(outputs) + options_.presence_penalty;
    }
    logit -= options_.share_penalty * static_cast<float>(in_prompt + outputs) /
             static_cast<float>(length_);
    logits[token] = std::clamp(logit, -kLargest, kLargest);
  }
}

}  // namespace tandem
