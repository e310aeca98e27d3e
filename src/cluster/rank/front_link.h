#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/outbox.h"
#include "cluster/messages.h"
#include "cluster/rank_arguments.h"

namespace tandem {

// Rank 0's gRPC endpoint. It takes one call, from whoever knows the secret, and ends the process
// when that call ends.
class FrontLink {
 public:
  // Tells the front where it is, and waits for its call.
  FrontLink(const RankArguments& arguments, const std::string& secret);
  ~FrontLink();

  std::vector<Order> receive();
  Outbox<Notice>& outbox();
  // Pulses tell of the engine's health from then on.
  void watch(const Engine& engine);

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace tandem
