#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "grammar/output_checks.h"
#include "service/reply.h"

namespace tandem {

// Gathers one choice's deltas, for what its grammar has left to be checked at the end.
class ReplyCheck {
 public:
  // Gives the reply's fault, if this delta ends it. `stop_token` is the text of the one that it
  // ends with. A reply that was cut short is only the start of a valid one, and has no fault.
  std::optional<std::string> add(const Reply& delta, std::optional<std::string_view> stop_token,
                                 const OutputChecks& checks);

 private:
  Reply whole_;  // without its tokens
};

}  // namespace tandem
