#include "api/openai/errors.h"

#include "api/http_status.h"
#include "api/json_writer.h"

namespace tandem::openai {
namespace {

// A name that clients match on. Empty if there is none.
std::string_view code_of(Refusal refusal) {
  switch (refusal) {
    case Refusal::kUnsupported:
      return "unsupported_parameter";
    case Refusal::kContextLength:
      return "context_length_exceeded";
    case Refusal::kUnknownModel:
      return "model_not_found";
    case Refusal::kUnknownResponse:
      return "previous_response_not_found";
    case Refusal::kUnauthorized:
      return "invalid_api_key";
    case Refusal::kOverloaded:
      return "overloaded";
    default:
      return "";
  }
}

HttpResponse make_error(int status, std::string_view message, std::string_view param,
                        std::string_view code) {
  JsonWriter json;
  json.begin_object().key("error").begin_object();
  json.key("message").string(shortened(message));
  json.key("type").string(status < 500 ? "invalid_request_error" : "server_error");
  json.key("param").string_or_null(shortened(param));
  json.key("code").string_or_null(code);
  json.end_object().end_object();
  return {.status = status, .body = std::move(json).text()};
}

}  // namespace

HttpResponse error_response(const RequestError& error) {
  return make_error(http_status(error.refusal()), error.what(), error.param(),
                    code_of(error.refusal()));
}

HttpResponse status_response(int status, std::string_view message) {
  return make_error(status, message, "", "");
}

}  // namespace tandem::openai
