#include "api/anthropic/errors.h"

#include "api/http_status.h"

namespace tandem::anthropic {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

HttpResponse error_response(const RequestError& error) {
  // Claude Code compacts its history when it reads these words.
  if (const auto& overflow = error.overflow()) {
    return status_response(400, fmt::format("prompt is too long: {} tokens > {} maximum",
                                            overflow->tokens, overflow->most));
  }
  return status_response(http_status(error.refusal()), error.what());
}

HttpResponse status_response(int status, std::string_view message) {
  JsonWriter json;
  write_error(json.begin_object().key("type").string("error"), status, message);
  return {.status = status, .body = json.end_object().text()};
}

void write_error(JsonWriter& json, int status, std::string_view message) {
  json.key("error").begin_object().key("type").string(error_type(status));
  json.key("message").string(shortened(message)).end_object();
}

}  // namespace tandem::anthropic
