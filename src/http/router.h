#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "http/exchange.h"
#include "http/message.h"

namespace tandem {

// It may keep the Exchange, and reply later.
using HttpHandler = std::function<void(HttpRequest, const std::shared_ptr<Exchange>&)>;

// Words the errors that no handler sees, such as 404 and 413. `message` may quote any bytes, and
// `path` is empty if the request did not get that far.
using ErrorFormat =
    std::function<HttpResponse(std::string_view path, int status, std::string_view message)>;

class Router {
 public:
  explicit Router(ErrorFormat error_format) : error_format_(std::move(error_format)) {}

  // A path that ends in '*' matches whatever starts with the rest. A GET route answers HEAD too.
  // Of several that match, the first wins.
  void add(std::string method, std::string path, Lane lane, HttpHandler handler);
  // A GET route whose reply takes a millisecond at most to make.
  void add_page(std::string path, std::function<HttpResponse()> make);

  void dispatch(HttpRequest request, const std::shared_ptr<Exchange>& exchange) const;
  HttpResponse error(std::string_view path, int status, std::string_view message) const {
    HttpResponse response = error_format_(path, status, message);
    response.reason = message;
    return response;
  }

 private:
  struct Route {
    std::string method;
    std::string path;
    Lane lane;
    HttpHandler handler;

    bool matches(std::string_view request_path) const;
  };

  ErrorFormat error_format_;
  std::vector<std::shared_ptr<const Route>> routes_;  // a running handler may outlive the router
};

}  // namespace tandem
