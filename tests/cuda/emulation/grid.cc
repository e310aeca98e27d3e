#include "cuda/emulation/grid.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstring>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/processor.h"

namespace tandem::cuda::emulation {
namespace {

constexpr int kMostThreads = 1024;
constexpr std::size_t kStackBytes = (64 << 10) + 320;  // not a power of two, for the cache's sake

enum class State { kAtWarp, kAtBlock, kAtBarrier, kEnded };

struct Thread {
  boost::context::fiber fiber;
  boost::context::fiber scheduler;
  State state = State::kEnded;
  int exchanges = 0;
};

struct Copy {
  std::byte* to;
  const std::byte* from;
  int bytes;
};

struct BarrierState {
  int arrivals = 0;
  int arrived = 0;
  int bytes_left = 0;
  int parity = 0;
  std::vector<Copy> copies;
};

struct Block {
  Place place;
  Kernel kernel = nullptr;
  const Launch* launch = nullptr;
  std::vector<Thread> threads{kMostThreads};
  // Two sets, since a lane may make its next offer while others still read this one.
  Offer offers[2][kMostThreads];
  int products[16][8];
  bool first_of_warp = false;  // to run since their last exchange
  bool has_waited = false;
  bool has_progressed = false;
  std::map<const void*, BarrierState> barriers;
};

// CUDA's built-ins take no context.
// NOLINTNEXTLINE(*-global-variables)
[[gnu::tls_model("initial-exec")]] thread_local Block* running = nullptr;

[[noreturn]] void stop(const char* reason) {
  std::fprintf(stderr, "emulation: %s, in block %d, %d, %d of kernel %d\n", reason,
               running->place.block.x, running->place.block.y, running->place.block.z,
               static_cast<int>(running->launch->kind));
  std::abort();
}

void pause_at(State state) {
  Thread& thread = running->threads[running->place.thread];
  thread.state = state;
  thread.scheduler = std::move(thread.scheduler).resume();
}

boost::context::fiber make_fiber(Block& block, Thread& thread) {
  return {std::allocator_arg, boost::context::fixedsize_stack(kStackBytes),
          [&](boost::context::fiber&& scheduler) {
            thread.scheduler = std::move(scheduler);
            while (block.kernel != nullptr) {
              block.kernel(block.launch->job.data());
              pause_at(State::kEnded);
            }
            return std::move(thread.scheduler);
          }};
}

// Runs a warp until it has to wait for another, and says where. A lane that has ended stays so.
State run_warp(Block& block, int warp, bool backwards) {
  Thread* lanes = &block.threads[warp * kWarp];
  while (true) {
    State common = State::kEnded;
    int ended = 0;
    block.first_of_warp = true;
    for (int i = 0; i < kWarp; ++i) {
      const int lane = backwards ? kWarp - 1 - i : i;
      if (lanes[lane].state != State::kEnded) {
        block.place.thread = warp * kWarp + lane;
        lanes[lane].fiber = std::move(lanes[lane].fiber).resume();
        block.first_of_warp = false;
      }
      const State state = lanes[lane].state;
      ended += state == State::kEnded;
      if (state == State::kEnded) continue;
      if (common != State::kEnded && state != common)
        stop("a warp's lanes wait at different places");
      common = state;
    }
    if (common != State::kEnded && ended > 0) stop("a warp waits for lanes that have ended");
    if (common != State::kAtBarrier) block.has_progressed = true;
    if (common != State::kAtWarp) return common;
  }
}

void run_block(Block& block, int threads, bool backwards) {
  for (int index = 0; index < threads; ++index) {
    Thread& thread = block.threads[index];
    if (!thread.fiber) thread.fiber = make_fiber(block, thread);
    thread.state = State::kAtBarrier;
    thread.exchanges = 0;
  }
  block.has_waited = false;
  block.barriers.clear();
  const int warps = threads / kWarp;
  std::vector states(warps, State::kAtBarrier);
  while (std::ranges::count(states, State::kEnded) < warps) {
    const auto met = std::ranges::count(states, State::kAtBlock);
    if (met > 0 && std::ranges::count(states, State::kEnded) > 0) stop("only some warps meet");
    block.has_progressed = false;
    for (int i = 0; i < warps; ++i) {
      const int warp = backwards ? warps - 1 - i : i;
      if (states[warp] == State::kAtBarrier || met == warps) {
        states[warp] = run_warp(block, warp, backwards);
      }
    }
    if (!block.has_progressed) stop("every warp waits for another");
  }
  if (!block.has_waited) stop("a block does not wait for earlier kernels");
  for (const auto& [address, barrier] : block.barriers) {
    if (!barrier.copies.empty()) stop("a block ends before its copies");
  }
}

// Lane 4r + t offers words t and t + 4 of a's rows r and r + 8, and of b's row r.
void multiply_offers(const Offer* warp, int (&products)[16][8]) {
  std::int8_t bytes[24][32];
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 6; ++i) {
      const int row = lane / 4 + (i < 4 ? i % 2 * 8 : 16);
      const int word = lane % 4 + (i < 4 ? i / 2 : i % 2) * 4;
      std::memcpy(&bytes[row][4 * word], &warp[lane].words[i], 4);
    }
  }
  std::int16_t rows[24][32];
  for (int row = 0; row < 24; ++row) std::ranges::copy(bytes[row], rows[row]);
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 8; ++column) {
      int sum = 0;
      for (int i = 0; i < 32; ++i) sum += rows[row][i] * rows[16 + column][i];
      products[row][column] = sum;
    }
  }
}

BarrierState& barrier_at(const void* address) {
  const auto found = running->barriers.find(address);
  if (found == running->barriers.end()) stop("a barrier is used before it is set up");
  return found->second;
}

}  // namespace

class Machine::Fibers : public Block {};

Machine::Machine() : fibers_(std::make_unique<Fibers>()) {}

Machine::~Machine() {
  fibers_->kernel = nullptr;
  for (Thread& thread : fibers_->threads) {
    if (thread.fiber) thread.fiber = std::move(thread.fiber).resume();
  }
}

void Machine::run(Kernel kernel, const Launch& launch) {
  struct alignas(16) Unit {
    std::byte bytes[16];
  };
  constexpr int kGuardUnits = 64;
  const FlushDenormals flush;  // as -ftz=true does; fibers inherit it
#ifdef __x86_64__
  // A switch between fibers is slow if their MXCSR differs, even in a flag that arithmetic has
  // raised.
  _mm_setcsr(_mm_getcsr() | _MM_EXCEPT_MASK);
#endif
  const auto& [grid, threads, shared_bytes, variant] = launch.shape;
  Block& block = *(running = fibers_.get());
  block.kernel = kernel;
  block.launch = &launch;
  if (threads % kWarp != 0 || threads > kMostThreads) stop("a block has an odd size");
  std::vector<Unit> room(shared_bytes / sizeof(Unit) + kGuardUnits);
  const std::span<std::byte> shared = std::as_writable_bytes(std::span(room));
  const int blocks = grid.x * grid.y * grid.z;
  for (int index = 0; index < blocks; ++index) {
    const int at = blocks % 2 == 0 ? index : blocks - 1 - index;
    block.place = {
        0, {at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y}, &launch.shape, shared.data()};
    std::ranges::fill(shared, std::byte{0xff});
    run_block(block, threads, (index + grid.x) % 2 == 0);
    const auto guard = shared.subspan(shared_bytes);
    if (std::ranges::count(guard, std::byte{0xff}) != std::ssize(guard)) {
      stop("a block writes beyond its shared memory");
    }
  }
}

const Place& here() { return running->place; }

const Offer* exchange(const Offer& offer) {
  const int thread = running->place.thread;
  Offer* set = running->offers[running->threads[thread].exchanges++ % 2];
  set[thread] = offer;
  pause_at(State::kAtWarp);
  return set + thread / kWarp * kWarp;
}

const int* multiply(const Offer& offer) {
  const Offer* warp = exchange(offer);
  if (running->first_of_warp) multiply_offers(warp, running->products);
  return &running->products[0][0];
}

void meet_block() { pause_at(State::kAtBlock); }

void note_wait_for_earlier_kernels() { running->has_waited = true; }

void init_barrier(const void* barrier, int arrivals) { running->barriers[barrier] = {arrivals}; }

void arrive(const void* barrier, int bytes) {
  BarrierState& state = barrier_at(barrier);
  state.bytes_left += bytes;
  running->has_progressed = true;
  if (++state.arrived > state.arrivals) stop("a barrier is passed before anyone has waited for it");
}

void start_copy(const void* barrier, std::byte* to, const std::byte* from, int bytes) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  if ((addresses | bytes) % 16 != 0) stop("a copy is not aligned");
  std::memset(to, 0xff, bytes);
  barrier_at(barrier).copies.push_back({to, from, bytes});
}

void wait_for_phase(const void* barrier, int parity) {
  exchange({});  // so that all lanes find the same
  BarrierState& state = barrier_at(barrier);
  while (state.parity == parity) {
    if (state.arrived < state.arrivals) {
      pause_at(State::kAtBarrier);
      continue;
    }
    for (const auto& [to, from, bytes] : std::exchange(state.copies, {})) {
      std::memcpy(to, from, bytes);
      state.bytes_left -= bytes;
    }
    if (state.bytes_left != 0) stop("a barrier expects other bytes than were copied");
    state.arrived = 0;
    state.parity ^= 1;
    running->has_progressed = true;
  }
  exchange({});
}

}  // namespace tandem::cuda::emulation
