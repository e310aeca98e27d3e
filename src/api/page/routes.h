#pragma once

#include <functional>

#include "http/router.h"

namespace tandem::page {

// The chat page and the OpenAPI description. `GET /` gives the page to a client that asks for
// HTML, and `health` to any other, as TGI's clients expect.
void add_routes(Router& router, const std::function<HttpResponse()>& health);

}  // namespace tandem::page
