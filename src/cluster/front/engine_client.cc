#include "cluster/front/engine_client.h"

#include <grpcpp/create_channel.h>

#include <atomic>
#include <thread>

#include "base/background_thread.h"
#include "base/log.h"
#include "cluster/frames.h"
#include "cluster/outbox.h"
#include "cluster/rank_arguments.h"

namespace tandem {

class EngineClient::Call {
 public:
  Call(const std::vector<std::string>& targets, std::string secret,
       std::function<void(Notice)> on_notice)
      : secret_(std::move(secret)), on_notice_(std::move(on_notice)) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // they would keep a copy of what was sent
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    for (const std::string& target : targets) {
      channels_.push_back(
          grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments));
    }
  }

  ~Call() {
    ended = true;
    outbox.wake();
    context_.TryCancel();
  }

  bool connect() {
    for (const auto& channel : channels_) {
      const auto soon = std::chrono::system_clock::now() + std::chrono::milliseconds(20);
      if (!stream_ && channel->WaitForConnected(soon)) open(channel);
    }
    return stream_ != nullptr;
  }

  Outbox<Order> outbox;
  std::atomic<bool> ended = false;

 private:
  void open(const std::shared_ptr<grpc::Channel>& channel) {
    context_.AddMetadata(kSecretKey, secret_);
    stream_ = rpc::Engine::NewStub(channel)->Serve(&context_);
    reader_ = std::jthread([this] { read(); });
    writer_ = std::jthread([this] { write(); });
  }

  void read() {
    become_background_thread("tandem-notices");
    try {
      while (auto notices = read_frame<Notice>(*stream_)) {
        for (Notice& notice : *notices) on_notice_(std::move(notice));
      }
    } catch (const std::exception& error) {
      log_error("{}", error.what());
    }
    ended = true;
  }

  void write() {
    constexpr double kLongWait = 60;
    become_background_thread("tandem-orders");
    while (!ended) {
      const std::vector<Order> orders = outbox.take(kLongWait);
      if (!orders.empty() && !write_frame(*stream_, orders)) return;
    }
  }

  std::string secret_;
  std::function<void(Notice)> on_notice_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<rpc::Frame, rpc::Frame>> stream_;
  std::jthread reader_;
  std::jthread writer_;
};

EngineClient::EngineClient(const std::vector<std::string>& targets, std::string secret,
                           std::function<void(Notice)> on_notice)
    : call_(std::make_unique<Call>(targets, std::move(secret), std::move(on_notice))) {}

EngineClient::~EngineClient() = default;

bool EngineClient::connect() { return call_->connect(); }
void EngineClient::send(Order order) { call_->outbox.send(std::move(order)); }
bool EngineClient::ended() const { return call_->ended; }

}  // namespace tandem
