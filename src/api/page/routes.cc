#include "api/page/routes.h"

#include <fmt/core.h>

#include "api/page/embedded_files.h"

namespace tandem::page {
namespace {

// Should the page ever take model output for markup, it could still neither run nor load anything.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const char* page_file_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "application/json";
}

HttpResponse page_file_response(const EmbeddedFile& file) {
  return {.content_type = page_file_type(file.name),
          .headers = {{"Content-Security-Policy", kPagePolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "no-referrer"},
                      {"Cache-Control", "no-cache"}},
          .body = std::string(file.content)};
}

void add_root_page(Router& router, EmbeddedFile index, std::function<HttpResponse()> health) {
  router.add("GET", "/", Lane::kNetwork,
             [index, health = std::move(health)](const HttpRequest& request,
                                                 const std::shared_ptr<Exchange>& exchange) {
               HttpResponse response =
                   request.asks_for("text/html") ? page_file_response(index) : health();
               response.headers.emplace_back("Vary", "Accept");
               exchange->respond(std::move(response));
             });
}

}  // namespace

void add_routes(Router& router, const std::function<HttpResponse()>& health) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name == "index.html") {
      add_root_page(router, file, health);
      continue;
    }
    router.add_page(
        file.name == "openapi.json" ? "/openapi.json" : fmt::format("/page/{}", file.name),
        [file] { return page_file_response(file); });
  }
}

}  // namespace tandem::page
