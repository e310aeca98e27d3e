#include "cluster/front/engine_client.h"

#include "base/background_thread.h"
#include "base/log.h"
#include "cluster/front/cluster_parts.h"

namespace tandem {

EngineClient::EngineClient(const std::vector<std::string>& targets, const std::string& secret,
                           std::function<void(Notice)> on_notice)
    : call_(open_frame_call(targets, secret)), on_notice_(std::move(on_notice)) {}

EngineClient::~EngineClient() {
  ended_ = true;
  outbox_.wake();
  call_->cancel();
}

bool EngineClient::connect() {
  if (reader_.joinable()) return true;
  if (!call_->connect()) return false;
  reader_ = std::jthread([this] { read(); });
  writer_ = std::jthread([this] { write(); });
  return true;
}

void EngineClient::read() {
  become_background_thread("tandem-notices");
  try {
    while (const std::optional<std::string> frame = call_->read()) {
      for (Notice& notice : decode_message<std::vector<Notice>>(std::as_bytes(std::span(*frame))))
        on_notice_(std::move(notice));
    }
  } catch (const std::exception& error) {
    log_error("{}", error.what());
  }
  ended_ = true;
}

void EngineClient::write() {
  constexpr double kLongWait = 60;
  become_background_thread("tandem-orders");
  while (!ended_) {
    const std::vector<Order> orders = outbox_.take(kLongWait);
    if (orders.empty()) continue;
    const Bytes bytes = encode_message(orders);
    if (!call_->write({reinterpret_cast<const char*>(bytes.data()), bytes.size()})) return;
  }
}

}  // namespace tandem
