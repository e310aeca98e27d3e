#include "cluster/rank_arguments.h"

#include "base/error.h"

namespace tandem {

std::vector<std::string> RankArguments::words() const {
  return {std::string(release()), fmt::format("{}", silence_limit), local ? "local" : "remote"};
}

RankArguments RankArguments::parse(std::span<char* const> words) {
  if (words.empty() || words[0] != release() || words.size() != 3) {
    fail("the releases differ: it is {}, but the front is {}. Install the same on every host",
         release(), words.empty() ? "unknown" : words[0]);
  }
  return {std::stod(words[1]), words[2] == std::string_view("local")};
}

}  // namespace tandem
