#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cluster/messages.h"

namespace tandem {

// The front's gRPC call to rank 0. None of its functions waits for the network.
class EngineClient {
 public:
  // `targets` are ways to one endpoint. `on_notice` runs on a thread of this object's, and never
  // after it is destroyed.
  EngineClient(const std::vector<std::string>& targets, std::string secret,
               std::function<void(Notice)> on_notice);
  ~EngineClient();

  // Returns whether the call is open. Ask until it is.
  bool connect();
  // Any thread may call these.
  void send(Order order);
  bool ended() const;

 private:
  class Call;
  std::unique_ptr<Call> call_;
};

}  // namespace tandem
