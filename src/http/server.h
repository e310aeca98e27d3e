#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "http/listener.h"
#include "http/router.h"

namespace tandem {

struct HttpOptions {
  std::size_t max_body_bytes = 16 << 20;
  // A client that falls this far behind its stream is dropped.
  std::size_t max_unsent_bytes = 64 << 20;
  // For all of a request's headers, from their first byte.
  std::chrono::milliseconds header_timeout = std::chrono::seconds(30);
  // For silence between requests or inside a body, and for a client that reads nothing. It is above
  // the 60 s of common proxies, so that they are the ones to close an idle connection.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(75);
  int workers = 4;
  bool stop_on_signals = false;  // SIGINT and SIGTERM
};

// An HTTP/1.1 server on threads of its own. Stopping it abandons every open exchange.
class HttpServer {
 public:
  HttpServer(HttpListener listener, Router router, const HttpOptions& options);
  // Stops, and waits for running handlers.
  ~HttpServer();

  // Returns once a signal has stopped the server.
  void wait();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tandem
