#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "cluster/bytes.h"
#include "model/peers.h"

namespace tandem {

// This process's place in an MPI job; there can be only one.
//
// A thread keeps transfers moving while the caller computes, and exchanges heartbeats, since MPI
// takes minutes to notice a rank that is stopped or cut off.
class Network {
 public:
  struct Options {
    double silence_limit = 0;
    double pulse_interval = 0;
    std::function<void(int rank)> on_silence;  // runs on that thread, and should not return
  };

  explicit Network(Options options);
  // Waits for all ranks to get here.
  ~Network();

  int rank() const;
  int size() const;
  // Among the ranks that share its memory.
  struct Neighbours {
    int first_rank = 0;
    int index = 0;
    int count = 1;
  };
  Neighbours neighbours() const;

  // Messages between two ranks keep their order. Neither of these waits, and both leave a used
  // buffer in the message's place, so that steps allocate nothing.
  void send(int to, Bytes& message);
  bool try_receive(int from, Bytes& message);
  void receive(int from, Bytes& message);
  // As in Peers, with every `stride`-th rank from `first` on. Two ranks must come to their
  // exchanges in the same order.
  void exchange(int first, int stride, std::span<const Peers::Transfer> transfers);
  void wait_for_all();

  // Since the last call.
  std::int64_t take_sent_bytes();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tandem
