#include <grpcpp/create_channel.h>

#include <chrono>

#include "cluster/frame_call.h"
#include "cluster/rank_arguments.h"
#include "engine.grpc.pb.h"

namespace tandem {
namespace {

class GrpcCall final : public FrameCall {
 public:
  GrpcCall(const std::vector<std::string>& targets, const std::string& secret) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // they would keep a copy of what was sent
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    for (const std::string& target : targets) {
      channels_.push_back(
          grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments));
    }
    context_.AddMetadata(kSecretKey, secret);
  }

  bool connect() override {
    for (const auto& channel : channels_) {
      const auto soon = std::chrono::system_clock::now() + std::chrono::milliseconds(20);
      if (!stream_ && channel->WaitForConnected(soon))
        stream_ = rpc::Engine::NewStub(channel)->Serve(&context_);
    }
    return stream_ != nullptr;
  }

  std::optional<std::string> read() override {
    rpc::Frame frame;
    if (!stream_->Read(&frame)) return std::nullopt;
    return std::move(*frame.mutable_messages());
  }

  bool write(std::string_view bytes) override {
    rpc::Frame frame;
    frame.set_messages(bytes.data(), bytes.size());
    return stream_->Write(frame);
  }

  void cancel() override { context_.TryCancel(); }

 private:
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<rpc::Frame, rpc::Frame>> stream_;
};

}  // namespace

FrameCall* tandem_open_frame_call(const std::vector<std::string>& targets,
                                  const std::string& secret) {
  return new GrpcCall(targets, secret);
}

}  // namespace tandem
