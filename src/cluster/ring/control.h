#pragma once

#include "cluster/messages.h"
#include "cluster/ring/network.h"

namespace tandem {

// For the messages with which a job starts.

template <typename Message>
void send_message(Network& network, int to, const Message& message) {
  Bytes bytes = encode_message(message);
  network.send(to, bytes);
}

template <typename Message>
Message receive_message(Network& network, int from) {
  Bytes bytes;
  network.receive(from, bytes);
  return decode_message<Message>(bytes);
}

}  // namespace tandem
