#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/field_error.h"

namespace tandem {

enum class Refusal {
  kInvalid,
  kMalformedJson,
  kUnsupported,
  kTemplate,  // the chat template refuses the messages, or there is none
  kContextLength,
  kUnknownModel,
  kUnknownResponse,  // that the request would continue
  kUnauthorized,
  kOverloaded,
  kUnavailable
};

// A prompt's length, and the longest that would do.
struct Overflow {
  std::int64_t tokens = 0;
  std::int64_t most = 0;
};

// Why a request is refused. Each wire format words it in its own shape.
class RequestError : public FieldError {
 public:
  RequestError(Refusal refusal, const std::string& message, std::string param = "")
      : FieldError(message, std::move(param)), refusal_(refusal) {}
  RequestError(Refusal refusal, const FieldError& error) : FieldError(error), refusal_(refusal) {}
  RequestError(Overflow overflow, const std::string& message, std::string param)
      : FieldError(message, std::move(param)),
        refusal_(Refusal::kContextLength),
        overflow_(overflow) {}

  Refusal refusal() const { return refusal_; }
  const std::optional<Overflow>& overflow() const { return overflow_; }

 private:
  Refusal refusal_;
  std::optional<Overflow> overflow_;
};

}  // namespace tandem
