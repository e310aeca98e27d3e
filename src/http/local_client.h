#pragma once

#include <functional>
#include <memory>

#include "http/router.h"

namespace tandem {

// Sends requests to a router within this process, with no socket between them. It takes whole
// responses only: a request for a stream gets 400.
class LocalClient {
 public:
  LocalClient(Router router, int workers);
  // Abandons the open requests, and waits for running handlers.
  ~LocalClient();

  // `on_response` runs on a thread of this object's, and must be quick.
  void send(HttpRequest request, std::function<void(const HttpResponse&)> on_response);

 private:
  class Lanes;
  class Call;

  std::shared_ptr<Lanes> lanes_;
};

}  // namespace tandem
