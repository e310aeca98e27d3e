#include "engine/request_state.h"

#include <algorithm>
#include <utility>

#include "ops/logit_row.h"
#include "ops/stored_values.h"
#include "sampling/random.h"

namespace tandem {
namespace {

constexpr const char* kCornered = "the grammar allows none of this model's tokens at this point";
constexpr const char* kNotFinite =
    "the model's logits hold NaN or infinity. Its weights, or an adapter's, are damaged or "
    "overflow";

}  // namespace

RequestState::RequestState(Request request, EventSink sink, const EngineLimits& limits, double now)
    : Sequence{.max_length = check_request(request, limits),
               .priority = request.priority,
               .table = PageTable(request.adapter, request.cache_salt)},
      request_(std::move(request)),
      sink_(std::move(sink)),
      arrival_(now),
      penalties_(request_.sampling, request_.prompt, max_length - prompt_size()),
      stop_ban_(request_.min_tokens, limits.vocab_size) {
  tokens.reserve(max_length);
  tokens.assign(request_.prompt.begin(), request_.prompt.end());
  for (const TokenId token : request_.generated) {
    tokens.push_back(token);
    penalties_.add_output(token);
  }
  first_read = request_.prompt_logprobs ? 0 : known() - 1;
  if (request_.prompt_logprobs) prompt_scores_.resize(prompt_size() - 1);
}

RequestState::~RequestState() {
  if (masks_) masks_->abandon();
}

bool RequestState::start(double now) {
  if (queue_seconds_) return false;
  queue_seconds_ = std::max(0.0, now - arrival_);
  return true;
}

void RequestState::constrain(Grammars& grammars, MaskWorkers* workers) {
  std::unique_ptr<Constraint> constraint = grammars.constrain(request_.rules, request_.stop_tokens);
  for (const TokenId token : request_.generated) constraint->accept(token);
  if (workers == nullptr || request_.rules.grammar.empty()) {
    masks_ = std::make_shared<MaskTask>(std::move(constraint), nullptr);
    return;
  }
  masks_ = workers->adopt(std::move(constraint));
  held_logits_.reserve(grammars.vocab_size());
}

void RequestState::score_prompt(int position, std::span<const float> logits, Sampler& sampler) {
  if (position + 1 >= prompt_size()) return;
  if (!all_finite(logits)) {
    failure_ = kNotFinite;
    return;
  }
  prompt_scores_[position] = sampler.score(logits, tokens[position + 1], *request_.prompt_logprobs);
}

std::optional<TokenId> RequestState::sample(std::span<const float> logits, Sampler& sampler,
                                            const MaskWait& wait) {
  if (known() + std::ssize(sampled_) == max_length) return std::nullopt;
  if (!masks_ || masks_->has_mask(wait)) return sample_under_mask(logits, sampler);
  held_logits_.assign(logits.begin(), logits.end());
  return std::nullopt;
}

bool RequestState::sample_held(Sampler& sampler, double seconds) {
  if (!masks_->has_mask_within(seconds)) return false;
  sample_under_mask(held_logits_, sampler);
  held_logits_.clear();
  return true;
}

std::optional<TokenId> RequestState::sample_under_mask(std::span<const float> logits,
                                                       Sampler& sampler) {
  const int position = known() + static_cast<int>(sampled_.size());
  const std::optional<TokenMask> mask = masks_ ? masks_->mask() : TokenMask();
  if (!mask) failure_ = kCornered;
  if (!all_finite(logits)) failure_ = kNotFinite;
  if (failure_ != nullptr) return std::nullopt;
  const TokenMask allowed = stop_ban_.narrow(*mask, request_.stop_tokens, position - prompt_size());
  return add_sampled(pick(position, logits, sampler, allowed));
}

bool RequestState::needs_whole_logits() const {
  return !request_.sampling.greedy() || penalties_.active() || request_.logprobs || masks_ ||
         known() - prompt_size() < request_.min_tokens;
}

std::optional<TokenId> RequestState::take_best(TokenId best) {
  if (known() + std::ssize(sampled_) == max_length) return std::nullopt;
  if (best == LogitRow::kBroken) failure_ = kNotFinite;
  return failure_ != nullptr ? std::nullopt : add_sampled({best});
}

std::optional<TokenId> RequestState::add_sampled(ScoredToken scored) {
  const int position = known() + static_cast<int>(sampled_.size());
  const TokenId token = sampled_.emplace_back(std::move(scored)).token;
  penalties_.add_output(token);
  stopped_ = std::ranges::count(request_.stop_tokens, token) > 0;
  if (masks_ && !stopped_ && position + 1 < max_length) masks_->advance(token, wants_jump_forward_);
  return stopped_ ? std::nullopt : std::optional(token);
}

ScoredToken RequestState::pick(int position, std::span<const float> logits, Sampler& sampler,
                               TokenMask mask) const {
  const std::uint64_t random = random_bits(request_.seed, request_.choice, position);
  if (request_.logprobs && request_.logprobs_after_sampling) {
    return sampler.pick_scored(logits, request_.sampling, penalties_, random, *request_.logprobs,
                               mask);
  }
  const TokenId token = sampler.pick(logits, request_.sampling, penalties_, random, mask);
  return request_.logprobs ? sampler.score(logits, token, *request_.logprobs) : ScoredToken{token};
}

int RequestState::take_sampled() {
  for (const ScoredToken& scored : sampled_) tokens.push_back(scored.token);
  return static_cast<int>(sampled_.size());
}

void RequestState::deliver(const DraftCount& draft) {
  draft_ += draft;
  if (is_held() && sampled_.empty()) return;
  Event event{.prompt_scores = std::exchange(prompt_scores_, {}),
              .tokens = std::exchange(sampled_, {}),
              .draft = std::exchange(draft_, {}),
              .cached_tokens = std::min(cached_tokens, prompt_size()),
              .queue_seconds = queue_seconds_.value_or(0)};
  if (const char* failure = failure_) {
    event.finish = FinishReason::kError;
    event.error = failure;
  } else if (stopped_) {
    event.finish = FinishReason::kStopToken;
  } else if (known() == max_length) {
    event.finish = FinishReason::kLength;
  }
  if (event.finish) ended_ = true;
  sink_(std::move(event));
}

void RequestState::abort(const std::string& error) {
  if (!ended_.exchange(true)) sink_({.finish = FinishReason::kError, .error = error});
}

}  // namespace tandem
