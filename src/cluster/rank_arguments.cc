#include "cluster/rank_arguments.h"

#include "base/error.h"

namespace tandem {

std::vector<std::string> RankArguments::words() const {
  return {std::string(release()), std::to_string(group_size), fmt::format("{}", silence_limit),
          local ? "local" : "remote"};
}

RankArguments RankArguments::parse(std::span<char* const> words) {
  if (words.empty() || words[0] != release() || words.size() != 4) {
    fail("the releases differ: it is {}, but the front is {}. Install the same on every host",
         release(), words.empty() ? "unknown" : words[0]);
  }
  return {std::stoi(words[1]), std::stod(words[2]), words[3] == std::string_view("local")};
}

}  // namespace tandem
