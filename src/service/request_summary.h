#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// How a request ended. Failures have TGI's names, where it has one.
enum class Outcome {
  kSuccess,
  kValidation,
  kTemplate,
  kUnauthorized,
  kOverloaded,
  kUnavailable,
  kGeneration,
  kDropped
};

inline constexpr std::string_view kOutcomeNames[] = {"success",      "validation", "template",
                                                     "unauthorized", "overloaded", "unavailable",
                                                     "generation",   "dropped"};

// A prompt counts once, however many choices it has.
struct TokenUsage {
  std::int64_t prompt = 0;
  std::int64_t cached = 0;
  std::int64_t completion = 0;
  std::int64_t accepted_drafts = 0;
  std::int64_t rejected_drafts = 0;  // not among `completion`
};

// What is kept of a request.
struct RequestSummary {
  Outcome outcome = Outcome::kDropped;
  std::string failure;   // as its client was told, which may quote its text
  std::string reply_id;  // if its wire format has one
  int choices = 0;
  int max_new_tokens = 0;
  TokenUsage tokens;
  double validation_seconds = 0;
  double queue_seconds = 0;
  double first_token_seconds = 0;  // from its arrival
  double total_seconds = 0;

  double inference_seconds() const { return total_seconds - validation_seconds - queue_seconds; }
  double prefill_seconds() const {
    return first_token_seconds - validation_seconds - queue_seconds;
  }
  double decode_seconds() const { return total_seconds - first_token_seconds; }
  double seconds_per_token() const {
    return tokens.completion == 0
               ? 0
               : inference_seconds() * choices / static_cast<double>(tokens.completion);
  }
};

}  // namespace tandem
