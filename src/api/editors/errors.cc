#include "api/editors/errors.h"

#include "api/http_status.h"
#include "api/json_writer.h"

namespace tandem::editors {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 429:
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

HttpResponse make_error(int status, std::string_view message,
                        const std::optional<Overflow>& overflow) {
  JsonWriter json;
  json.begin_object().key("error").begin_object().key("code").integer(status);
  json.key("message").string(shortened(message));
  json.key("type").string(overflow ? "exceed_context_size_error" : error_type(status));
  if (overflow)
    json.key("n_prompt_tokens").integer(overflow->tokens).key("n_ctx").integer(overflow->most + 1);
  return {.status = status, .body = json.end_object().end_object().text()};
}

}  // namespace

HttpResponse error_response(const RequestError& error) {
  return make_error(http_status(error.refusal()), error.what(), error.overflow());
}

HttpResponse status_response(int status, std::string_view message) {
  return make_error(status, message, std::nullopt);
}

}  // namespace tandem::editors
