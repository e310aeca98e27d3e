#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>

#include "http/connection_exchange.h"

namespace tandem {

// Bounds the memory of all replies that wait for their clients to read.
class UnreadReplies {
 public:
  explicit UnreadReplies(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  // Notes what `connection` holds now. While all hold too much, it closes the other ones, starting
  // with the one whose client has read nothing for longest.
  void hold(Connection& connection, std::size_t bytes);
  // Its client has read something, or is gone.
  void forget(const Connection& connection);

 private:
  struct Holder {
    Connection* connection;
    std::size_t bytes = 0;
  };

  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  std::list<Holder> holders_;  // the longest stalled first
  std::unordered_map<const Connection*, std::list<Holder>::iterator> places_;
};

}  // namespace tandem
