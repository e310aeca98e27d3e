#pragma once

#include <string_view>

#include "http/message.h"
#include "service/request_error.h"

namespace tandem::openai {

// {"error": {"message", "type", "param", "code"}}
HttpResponse error_response(const RequestError& error);
// For errors that no field is to blame for.
HttpResponse status_response(int status, std::string_view message);

}  // namespace tandem::openai
