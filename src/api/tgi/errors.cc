#include "api/tgi/errors.h"

#include "api/http_status.h"
#include "api/json_writer.h"

namespace tandem::tgi {
namespace {

HttpResponse make_error(int status, std::string_view type, std::string_view message) {
  JsonWriter json;
  json.begin_object().key("error").string(shortened(message));
  json.key("error_type").string(type).end_object();
  return {.status = status, .body = std::move(json).text()};
}

std::string_view type_of(int status) {
  switch (status) {
    case 401:
      return "unauthorized";
    case 404:
      return "not_found";
    case 424:
    case 500:
      return "generation";
    case 429:
      return "overloaded";
    case 503:
      return "healthcheck";
    default:
      return "validation";
  }
}

}  // namespace

HttpResponse error_response(const RequestError& error) {
  switch (error.refusal()) {
    case Refusal::kOverloaded:
      return status_response(429, "Model is overloaded");
    case Refusal::kTemplate:
      return make_error(422, "template_error", fmt::format("Template error: {}", error.what()));
    case Refusal::kUnauthorized:
    case Refusal::kUnavailable:
    case Refusal::kMalformedJson:
      return status_response(http_status(error.refusal()), error.what());
    default:
      return status_response(422, fmt::format("Input validation error: {}", error.what()));
  }
}

HttpResponse status_response(int status, std::string_view message) {
  return make_error(status, type_of(status), message);
}

}  // namespace tandem::tgi
