#include "cluster/ring/network.h"

#include <mpi.h>

#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <limits>
#include <list>
#include <mutex>
#include <utility>

#include "base/background_thread.h"
#include "cluster/ring/backoff.h"

namespace tandem {
namespace {

enum Tag { kMessage, kHeartbeat };

struct Transfer {
  Bytes bytes;
  int peer = 0;
  MPI_Request request = MPI_REQUEST_NULL;
};

bool is_done(MPI_Request& request) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

int as_count(std::size_t bytes) {
  if (std::cmp_greater(bytes, std::numeric_limits<int>::max())) {
    fail("a step is too large for one message. Lower --max-batch-prefill-tokens");
  }
  return static_cast<int>(bytes);
}

// Once all ranks have mapped them, their names are of no use, and would outlive a killed job.
void unlink_shared_memory() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    // As Open MPI 4.1 and 5 name them.
    if (line.find("/vader_segment.") == line.npos && line.find("/sm_segment.") == line.npos)
      continue;
    std::error_code gone;
    std::filesystem::remove(line.substr(line.find('/')), gone);
  }
}

}  // namespace

class Network::State {
 public:
  explicit State(Options options) : options_(std::move(options)) {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    if (level < MPI_THREAD_SERIALIZED) fail("this MPI library was built without threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &exchanges_);
    meet_neighbours();
    silences_.resize(size);
    requests_.reserve(2 * size);
    thread_ = std::jthread([this](const std::stop_token& stop) { keep_moving(stop); });
  }

  ~State() {
    wait_for_all();
    thread_ = {};
    MPI_Finalize();
  }

  void wait_for_all() {
    MPI_Request all_here = MPI_REQUEST_NULL;
    locked([&] { MPI_Ibarrier(MPI_COMM_WORLD, &all_here); });
    wait_for([&] { return is_done(all_here); });
  }

  void send(int to, Bytes& message) {
    const std::scoped_lock lock(mutex_);
    Transfer& transfer = open(sending_, to);
    transfer.bytes.swap(message);
    MPI_Isend(transfer.bytes.data(), as_count(transfer.bytes.size()), MPI_BYTE, to, kMessage,
              MPI_COMM_WORLD, &transfer.request);
    if (to != rank) sent_bytes += std::ssize(transfer.bytes);
    last_message_ = steady_seconds();
    if (poll()) transfer_begun_.notify_one();
  }

  bool try_receive(int from, Bytes& message) {
    const std::scoped_lock lock(mutex_);
    poll();
    const auto next = std::ranges::find(receiving_, from, &Transfer::peer);
    if (next == receiving_.end() || !is_done(next->request)) return false;
    message.swap(next->bytes);
    spare_.splice(spare_.begin(), receiving_, next);
    return true;
  }

  // Straight to each rank, since any tree would add the network's latency several times.
  void exchange(int first, int stride, std::span<const Peers::Transfer> transfers) {
    requests_.clear();
    locked([&] {
      for (int peer = first; const auto& [sent, received] : transfers) {
        if (!received.empty()) {
          MPI_Irecv(received.data(), as_count(received.size()), MPI_BYTE, peer, kMessage,
                    exchanges_, &requests_.emplace_back());
        }
        if (!sent.empty()) {
          MPI_Isend(sent.data(), as_count(sent.size()), MPI_BYTE, peer, kMessage, exchanges_,
                    &requests_.emplace_back());
        }
        sent_bytes += std::ssize(sent);
        peer += stride;
      }
    });
    wait_for([&] { return std::ranges::all_of(requests_, is_done); }, Backoff::within_a_step());
  }

  int rank = 0;
  int size = 0;
  Neighbours neighbours;
  std::int64_t sent_bytes = 0;

 private:
  void meet_neighbours() {
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &neighbours.index);
    MPI_Comm_size(machine, &neighbours.count);
    MPI_Allreduce(&rank, &neighbours.first_rank, 1, MPI_INT, MPI_MIN, machine);
    MPI_Comm_free(&machine);
    unlink_shared_memory();
  }

  auto locked(const auto& body) -> decltype(body()) {
    const std::scoped_lock lock(mutex_);
    return body();
  }

  void wait_for(const auto& done, const Backoff& backoff = {}) {
    while (!locked(done)) backoff.pause();
  }

  Transfer& open(std::list<Transfer>& transfers, int peer) {
    if (spare_.empty()) spare_.emplace_back();
    transfers.splice(transfers.end(), spare_, spare_.begin());
    transfers.back().peer = peer;
    return transfers.back();
  }

  // Returns whether a transfer is unfinished.
  bool poll() {
    // A probe looks first and reads the network afterwards, so it takes two to be sure.
    for (int misses = 0; misses < 2;) misses += take_in_next() ? 0 : 1;
    for (auto transfer = sending_.begin(); transfer != sending_.end();) {
      const auto current = transfer++;
      if (is_done(current->request)) spare_.splice(spare_.begin(), sending_, current);
    }
    return !sending_.empty() ||
           !std::ranges::all_of(receiving_, [](Transfer& each) { return is_done(each.request); });
  }

  bool take_in_next() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) return false;
    silences_[status.MPI_SOURCE] = 0;
    if (status.MPI_TAG == kHeartbeat) {
      MPI_Mrecv(nullptr, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
      return true;
    }
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    Transfer& transfer = open(receiving_, status.MPI_SOURCE);
    transfer.bytes.resize(bytes);
    MPI_Imrecv(transfer.bytes.data(), bytes, MPI_BYTE, &message, &transfer.request);
    last_message_ = steady_seconds();
    return true;
  }

  // Silence is counted in this rank's own beats, so that one which was suspended accuses nobody.
  void beat() {
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(nullptr, 0, MPI_BYTE, peer, kHeartbeat, MPI_COMM_WORLD, &request);
      MPI_Request_free(&request);
      if (++silences_[peer] * options_.pulse_interval > options_.silence_limit)
        options_.on_silence(peer);
    }
  }

  void keep_moving(const std::stop_token& stop) {
    constexpr double kShortestNap = 100e-6;
    constexpr double kBusyNap = 5e-3;
    constexpr double kIdleNap = 50e-3;
    constexpr double kBusySeconds = 5;
    become_background_thread("tandem-network");
    std::unique_lock lock(mutex_);
    for (double next_beat = 0; !stop.stop_requested();) {
      const bool unfinished = poll();
      const double now = steady_seconds();
      if (now >= next_beat) {
        beat();
        next_beat = now + options_.pulse_interval;
      }
      const double quiet = now - last_message_;
      double nap = quiet < kBusySeconds ? kBusyNap : kIdleNap;
      if (unfinished) nap = std::clamp(quiet / 4, kShortestNap, kBusyNap);
      transfer_begun_.wait_for(lock, std::chrono::duration<double>(nap));
    }
  }

  Options options_;
  MPI_Comm exchanges_ = MPI_COMM_NULL;  // apart, since messages are probed for
  std::vector<MPI_Request> requests_;

  std::mutex mutex_;  // around MPI, and what follows
  std::condition_variable transfer_begun_;
  std::list<Transfer> sending_;
  std::list<Transfer> receiving_;
  std::list<Transfer> spare_;
  std::vector<int> silences_;  // in beats, by rank
  double last_message_ = 0;
  std::jthread thread_;
};

Network::Network(Options options) : state_(std::make_unique<State>(std::move(options))) {}
Network::~Network() = default;

int Network::rank() const { return state_->rank; }
int Network::size() const { return state_->size; }
Network::Neighbours Network::neighbours() const { return state_->neighbours; }
void Network::send(int to, Bytes& message) { state_->send(to, message); }
bool Network::try_receive(int from, Bytes& message) { return state_->try_receive(from, message); }

void Network::receive(int from, Bytes& message) {
  for (const Backoff backoff; !try_receive(from, message);) backoff.pause();
}

void Network::exchange(int first, int stride, std::span<const Peers::Transfer> transfers) {
  state_->exchange(first, stride, transfers);
}

void Network::wait_for_all() { state_->wait_for_all(); }

std::int64_t Network::take_sent_bytes() { return std::exchange(state_->sent_bytes, 0); }

}  // namespace tandem
