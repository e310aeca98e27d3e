#include "api/openai/errors.h"

#include "api/json_writer.h"

namespace tandem::openai {

HttpResponse error_response(const RequestError& error) {
  JsonWriter json;
  json.begin_object().key("error").begin_object();
  json.key("message").string(shortened(error.what()));
  json.key("type").string(error.status() < 500 ? "invalid_request_error" : "server_error");
  json.key("param").string_or_null(shortened(error.param()));
  json.key("code").string_or_null(error.code());
  json.end_object().end_object();
  return {.status = error.status(), .body = std::move(json).text()};
}

HttpResponse status_response(int status, std::string_view message) {
  return error_response({std::string(message), "", "", status});
}

}  // namespace tandem::openai
