#include "api/ollama/errors.h"

#include "api/http_status.h"
#include "api/json_writer.h"

namespace tandem::ollama {

HttpResponse error_response(const RequestError& error) {
  const bool is_full = error.refusal() == Refusal::kContextLength;
  return status_response(
      http_status(error.refusal()),
      fmt::format("{}{}", is_full ? "the input length exceeds the context length: " : "",
                  error.what()));
}

HttpResponse status_response(int status, std::string_view message) {
  JsonWriter json;
  json.begin_object().key("error").string(shortened(message)).end_object();
  return {.status = status, .body = std::move(json).text()};
}

}  // namespace tandem::ollama
