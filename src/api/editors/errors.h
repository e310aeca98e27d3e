#pragma once

#include <string_view>

#include "http/message.h"
#include "service/request_error.h"

namespace tandem::editors {

// llama.cpp's: {"error": {"code", "message", "type"}}
HttpResponse error_response(const RequestError& error);
HttpResponse status_response(int status, std::string_view message);

}  // namespace tandem::editors
