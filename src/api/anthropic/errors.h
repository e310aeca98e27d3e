#pragma once

#include <string_view>

#include "api/json_writer.h"
#include "http/message.h"
#include "service/request_error.h"

namespace tandem::anthropic {

// {"type": "error", "error": {"type", "message"}}
HttpResponse error_response(const RequestError& error);
HttpResponse status_response(int status, std::string_view message);
// The member `error`.
void write_error(JsonWriter& json, int status, std::string_view message);

}  // namespace tandem::anthropic
