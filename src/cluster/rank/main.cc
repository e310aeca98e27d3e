// tandem-rank: one process of an MPI job. It is a program of its own, so that a single machine
// never loads MPI.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/address_space.h"
#include "base/log.h"
#include "cluster/rank/roles.h"
#include "cluster/relay.h"

namespace tandem {
namespace {

[[noreturn]] void give_up(std::string_view cause) {
  log_error("{}", cause);
  std::_Exit(EXIT_FAILURE);
}

// Destructors would wait for ranks that will never come.
void or_give_up(const auto& body) {
  try {
    body();
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

std::string find_secret() {
  const char* secret = std::getenv(kSecretVariable);
  if (secret == nullptr || *secret == 0) fail("{} is not set", kSecretVariable);
  return secret;
}

// A library that cannot talk to mpirun makes each rank a job of its own.
void check_job_size(int size) {
  const char* started = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (started == nullptr || started == std::to_string(size)) return;
  fail("its libmpi is of another Open MPI than mpirun. Make PATH and LD_LIBRARY_PATH agree");
}

void run(const RankArguments& arguments) {
  // Until heartbeats begin, nothing else would end a rank that is cut off.
  ::alarm(static_cast<unsigned>(2 * arguments.start_limit()));
  Network network(
      {arguments.silence_limit, arguments.pulse_interval(), [&](int rank) {
         give_up(fmt::format("rank {} has been silent for {} s", rank, arguments.silence_limit));
       }});
  std::optional<FrontLink> front;
  or_give_up([&] {
    check_job_size(network.size());
    if (network.rank() == 0) front.emplace(arguments, find_secret());
    ::alarm(0);
    front ? lead(network, *front) : follow(network);
  });
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  const std::span words(argv + 1, argc - 1);
  if (words.size() == 1 && words[0] == tandem::kProbeArgument) {
    fmt::print("{}{}\n", tandem::kReleaseLine, tandem::release());
    return EXIT_SUCCESS;
  }
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  if (rank == nullptr) {
    fmt::print(stderr, "This is release {} of a program that `tandem serve --pipeline N` starts.\n",
               tandem::release());
    return EXIT_FAILURE;
  }
  tandem::economize_address_space();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  tandem::start_relayed_log(fmt::format("{}{}", tandem::kLogLine, rank));
  tandem::or_give_up([&] { tandem::run(tandem::RankArguments::parse(words)); });
}
