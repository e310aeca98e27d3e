#pragma once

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
  kUnauthorized,
  kOverloaded,
  kUnavailable
};

// Why a request is refused. Each wire format words it in its own shape.
class RequestError : public FieldError {
 public:
  RequestError(Refusal refusal, const std::string& message, std::string param = "")
      : FieldError(message, std::move(param)), refusal_(refusal) {}
  RequestError(Refusal refusal, const FieldError& error) : FieldError(error), refusal_(refusal) {}

  Refusal refusal() const { return refusal_; }

 private:
  Refusal refusal_;
};

}  // namespace tandem
