#include "api/openai/errors.h"

#include "api/json_writer.h"

namespace tandem::openai {
namespace {

// Errors quote the request, which can be megabytes long.
std::string shortened(std::string_view text) {
  constexpr std::size_t kEndBytes = 500;
  if (text.size() <= 2 * kEndBytes) return std::string(text);
  return fmt::format("{}...{}", text.substr(0, kEndBytes), text.substr(text.size() - kEndBytes));
}

}  // namespace

HttpResponse error_response(const RequestError& error) {
  JsonWriter json;
  json.begin_object().key("error").begin_object();
  json.key("message").string(shortened(error.what()));
  json.key("type").string(error.status() < 500 ? "invalid_request_error" : "server_error");
  json.key("param").string_or_null(shortened(error.param()));
  json.key("code").string_or_null(error.code());
  json.end_object().end_object();
  HttpResponse response{.status = error.status(), .body = std::move(json).text()};
  if (error.status() == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

HttpResponse status_response(int status, std::string_view message) {
  return error_response({std::string(message), "", "", status});
}

HttpResponse unhealthy_response() {
  return status_response(503, "the engine cannot generate now; the server's log has the cause");
}

}  // namespace tandem::openai
