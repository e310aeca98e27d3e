#pragma once

#include "service/request_error.h"

namespace tandem {

// The usual one. A wire format may have another.
inline int http_status(Refusal refusal) {
  switch (refusal) {
    case Refusal::kUnauthorized:
      return 401;
    case Refusal::kUnknownModel:
    case Refusal::kUnknownResponse:
      return 404;
    case Refusal::kOverloaded:
      return 429;
    case Refusal::kUnavailable:
      return 503;
    default:
      return 400;
  }
}

}  // namespace tandem
