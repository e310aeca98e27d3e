#include "cluster/rank/front_link.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/sync_stream.h>
#include <openssl/crypto.h>

#include <atomic>
#include <cstdlib>
#include <future>

#include "base/resources.h"
#include "cluster/relay.h"
#include "engine.grpc.pb.h"

namespace tandem {
namespace {

using Stream = grpc::ServerReaderWriter<rpc::Frame, rpc::Frame>;

// Nothing is worth saving, and mpirun ends the other ranks.
[[noreturn]] void leave_with_the_front() { std::_Exit(EXIT_FAILURE); }

// A local job's temporary folder is its own, and closed to other users.
std::string local_endpoint() {
  return "unix:" + (std::filesystem::temp_directory_path() / "engine").string();
}

}  // namespace

class FrontLink::Service final : public rpc::Engine::Service {
 public:
  Service(const RankArguments& arguments, std::string secret)
      : secret_(std::move(secret)), pulse_interval_(arguments.pulse_interval()) {
    const int limit_ms = static_cast<int>(1000 * arguments.silence_limit);
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(arguments.local ? local_endpoint() : "[::]:0",
                             grpc::InsecureServerCredentials(), &port);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, limit_ms);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, limit_ms);
    builder.SetMaxReceiveMessageSize(-1).RegisterService(this);
    server_ = builder.BuildAndStart();
    if (!server_) fail("the engine's endpoint cannot be opened");
    fmt::print("{}{}\n", kEndpointLine,
               arguments.local ? local_endpoint() : fmt::format("{}:{}", host_name(), port));
    std::fflush(stdout);
    stream = call_.get_future().get();
  }

  grpc::Status Serve(grpc::ServerContext* context, Stream* call) override {
    if (!knows_the_secret(*context)) return {grpc::UNAUTHENTICATED, "the secret is wrong"};
    if (taken_.exchange(true)) return {grpc::ALREADY_EXISTS, "the engine has a front"};
    call_.set_value(call);
    while (true) {
      std::vector<Notice> notices = outbox.take(pulse_interval_);
      const tandem::Engine* watched = engine;
      notices.emplace_back(Pulse{watched != nullptr && !watched->healthy()});
      const Bytes bytes = encode_message(notices);
      rpc::Frame frame;
      frame.set_messages(bytes.data(), bytes.size());
      if (!call->Write(frame)) leave_with_the_front();
    }
  }

  Stream* stream = nullptr;
  Outbox<Notice> outbox;
  std::atomic<const tandem::Engine*> engine = nullptr;

 private:
  bool knows_the_secret(const grpc::ServerContext& context) const {
    const auto found = context.client_metadata().find(kSecretKey);
    return found != context.client_metadata().end() && found->second.size() == secret_.size() &&
           CRYPTO_memcmp(found->second.data(), secret_.data(), secret_.size()) == 0;
  }

  std::string secret_;
  double pulse_interval_;
  std::atomic<bool> taken_ = false;
  std::promise<Stream*> call_;
  std::unique_ptr<grpc::Server> server_;
};

FrontLink::FrontLink(const RankArguments& arguments, const std::string& secret)
    : service_(std::make_unique<Service>(arguments, secret)) {}

FrontLink::~FrontLink() = default;

std::vector<Order> FrontLink::receive() {
  rpc::Frame frame;
  if (!service_->stream->Read(&frame)) leave_with_the_front();
  return decode_message<std::vector<Order>>(std::as_bytes(std::span(frame.messages())));
}

Outbox<Notice>& FrontLink::outbox() { return service_->outbox; }

void FrontLink::watch(const Engine& engine) { service_->engine = &engine; }

}  // namespace tandem
