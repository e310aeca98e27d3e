#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "sampling/random.h"

namespace tandem {

Job::Job(Request request, EventSink sink, const EngineLimits& limits, double now)
    : request_(std::move(request)),
      sink_(std::move(sink)),
      max_length_(check_request(request_, limits)),
      arrival_(now),
      penalties_(request_.sampling, request_.prompt, max_length_ - prompt_size()) {
  tokens.reserve(max_length_);
  table = PageTable(request_.adapter);
  table.reserve(max_length_);
  tokens.assign(request_.prompt.begin(), request_.prompt.end());
  for (const TokenId token : request_.generated) {
    tokens.push_back(token);
    penalties_.add_output(token);
  }
  first_read = request_.prompt_logprobs ? 0 : known() - 1;
  if (request_.prompt_logprobs) prompt_scores_.resize(prompt_size() - 1);
}

bool Job::start(double now) {
  if (queue_seconds_) return false;
  queue_seconds_ = std::max(0.0, now - arrival_);
  return true;
}

void Job::constrain(Grammars& grammars) {
  constraint_ = grammars.constrain(request_.rules, request_.stop_tokens);
  for (const TokenId token : request_.generated) constraint_->accept(token);
}

void Job::open_draft(Speculator& speculator, bool forced) {
  constexpr int kUsualOutput = 2048;
  const bool greedy = request_.sampling.temperature == 0 || request_.sampling.top_k == 1;
  drafting_ = speculator.open(draft, std::min(max_length_, known() + kUsualOutput), greedy, forced);
}

void Job::score_prompt(int position, std::span<const float> logits, Sampler& sampler) {
  if (position + 1 >= prompt_size()) return;
  prompt_scores_[position] = sampler.score(logits, tokens[position + 1], *request_.prompt_logprobs);
}

std::optional<int> Job::sample(std::span<const float> logits, Sampler& sampler) {
  const int position = known() + static_cast<int>(sampled_.size());
  if (position == max_length_) return std::nullopt;
  const std::optional<TokenMask> mask = constraint_ ? constraint_->allowed() : TokenMask();
  cornered_ = !mask;
  if (cornered_) return std::nullopt;
  if (sampled_.empty()) sampled_.reserve(std::clamp(draft.size(), 1, DraftTree::kMostDepth + 1));
  const TokenId token = sampled_.emplace_back(pick(position, logits, sampler, *mask)).token;
  penalties_.add_output(token);
  stopped_ = std::ranges::count(request_.stop_tokens, token) > 0;
  if (constraint_ && !stopped_) constraint_->accept(token);
  const int next = draft.child(node_, token);
  if (stopped_ || next == DraftTree::kNone || draft[next].row == DraftTree::kNone)
    return std::nullopt;
  node_ = next;
  return draft[next].row;
}

ScoredToken Job::pick(int position, std::span<const float> logits, Sampler& sampler,
                      TokenMask mask) const {
  const std::uint64_t random = random_bits(request_.seed, request_.choice, position);
  if (request_.logprobs && request_.logprobs_after_sampling) {
    return sampler.pick_scored(logits, request_.sampling, penalties_, random, *request_.logprobs,
                               mask);
  }
  const TokenId token = sampler.pick(logits, request_.sampling, penalties_, random, mask);
  return request_.logprobs ? sampler.score(logits, token, *request_.logprobs) : ScoredToken{token};
}

ByDrafter<DraftCount> Job::advance() {
  Event event{.prompt_scores = std::exchange(prompt_scores_, {}),
              .tokens = std::exchange(sampled_, {}),
              .cached_tokens = std::min(cached_tokens, prompt_size()),
              .queue_seconds = queue_seconds_.value_or(0)};
  for (const ScoredToken& scored : event.tokens) tokens.push_back(scored.token);
  const auto followed = std::span(tokens).last(event.tokens.size());
  const ByDrafter<DraftCount> counts = draft.count(followed);
  for (const DraftCount& count : counts) event.draft += count;
  if (drafting_) drafting_->learn(followed);

  if (cornered_) {
    event.finish = FinishReason::kError;
    event.error = "the grammar allows none of this model's tokens at this point";
  } else if (stopped_) {
    event.finish = FinishReason::kStopToken;
  } else if (known() == max_length_) {
    event.finish = FinishReason::kLength;
  }
  if (event.finish) ended_ = true;
  sink_(std::move(event));
  return counts;
}

bool Job::reset_draft() {
  node_ = 0;
  if (!drafting_) return false;
  // A drafted row is of use only if a token can follow it.
  draft.reset(max_length_ - known() - 1);
  return !ended() && draft.depth_limit() > 0;
}

void Job::abort(const std::string& error) {
  if (!ended_.exchange(true)) sink_({.finish = FinishReason::kError, .error = error});
}

}  // namespace tandem
