#pragma once

#include <grpcpp/support/sync_stream.h>

#include <optional>

#include "cluster/messages.h"
#include "engine.grpc.pb.h"

namespace tandem {

// Both fail once the call is over.

template <typename Message>
bool write_frame(auto& stream, const std::vector<Message>& messages) {
  const Bytes bytes = encode_message(messages);
  rpc::Frame frame;
  frame.set_messages(bytes.data(), bytes.size());
  return stream.Write(frame);
}

template <typename Message>
std::optional<std::vector<Message>> read_frame(auto& stream) {
  rpc::Frame frame;
  if (!stream.Read(&frame)) return std::nullopt;
  return decode_message<std::vector<Message>>(std::as_bytes(std::span(frame.messages())));
}

}  // namespace tandem
