#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/outbox.h"
#include "cluster/frame_call.h"
#include "cluster/messages.h"

namespace tandem {

// Orders to rank 0, and notices from it. None of its functions waits for the network.
class EngineClient {
 public:
  // `targets` are ways to one endpoint. `on_notice` runs on a thread of this object's, and never
  // after it is destroyed.
  EngineClient(const std::vector<std::string>& targets, const std::string& secret,
               std::function<void(Notice)> on_notice);
  ~EngineClient();

  // Returns whether the call is open. Ask until it is.
  bool connect();
  // Any thread may call these.
  void send(Order order) { outbox_.send(std::move(order)); }
  bool ended() const { return ended_; }

 private:
  void read();
  void write();

  std::unique_ptr<FrameCall> call_;
  std::function<void(Notice)> on_notice_;
  Outbox<Order> outbox_;
  std::atomic<bool> ended_ = false;
  std::jthread reader_;
  std::jthread writer_;
};

}  // namespace tandem
