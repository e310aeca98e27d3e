#pragma once

#include <string_view>

#include "http/message.h"
#include "service/request_error.h"

namespace tandem::ollama {

// {"error": MESSAGE}
HttpResponse error_response(const RequestError& error);
HttpResponse status_response(int status, std::string_view message);

}  // namespace tandem::ollama
