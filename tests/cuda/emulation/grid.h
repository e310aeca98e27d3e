#pragma once

// Runs a grid one block at a time, with a fiber for each thread. It is hostile where a GPU may be:
// shared memory starts as NaN, a copy spoils its target at once and lands as late as it may, and
// each warp runs as far ahead of the others as it can, in an order that turns round with every
// block. What a GPU would hang or fault on ends the process with a message.

#include <cstdint>
#include <memory>

#include "backends/cuda/launch.h"

namespace tandem::cuda::emulation {

using Kernel = void (*)(const std::byte* job);

class Machine {
 public:
  Machine();
  ~Machine();

  void run(Kernel kernel, const Launch& launch);

 private:
  class Fibers;
  std::unique_ptr<Fibers> fibers_;
};

// What a lane shows to the others of its warp.
struct Offer {
  std::uint32_t words[6];
};

// The rest is for the thread that is running.

struct Place {
  int thread = 0;
  Grid block;
  const LaunchShape* shape = nullptr;
  std::byte* shared = nullptr;
};
const Place& here();

// Waits for the whole warp, and returns its 32 offers.
const Offer* exchange(const Offer& offer);
// The same, but it returns the 16 x 8 sums of an mma, of which each lane offers its registers.
const int* multiply(const Offer& offer);
void meet_block();
void note_wait_for_earlier_kernels();

// An mbarrier is known by its address.
void init_barrier(const void* barrier, int arrivals);
void arrive(const void* barrier, int bytes);
void start_copy(const void* barrier, std::byte* to, const std::byte* from, int bytes);
void wait_for_phase(const void* barrier, int parity);

}  // namespace tandem::cuda::emulation
