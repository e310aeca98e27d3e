#include "base/address_space.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace tandem {
namespace {

std::optional<std::int64_t> soft_limit(int resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace

bool address_space_is_limited() { return soft_limit(RLIMIT_AS) || soft_limit(RLIMIT_DATA); }

std::optional<std::int64_t> address_space_left() {
  if (!address_space_is_limited()) return std::nullopt;
  std::int64_t all_pages = 0;
  std::int64_t data_pages = 0;
  std::int64_t other = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> other >> other >> other >> other >> data_pages;
  return std::min(soft_limit(RLIMIT_AS).value_or(INT64_MAX) - all_pages * ::getpagesize(),
                  soft_limit(RLIMIT_DATA).value_or(INT64_MAX) - data_pages * ::getpagesize());
}

void economize_address_space() {
  if (address_space_is_limited()) ::mallopt(M_ARENA_MAX, 1);
}

}  // namespace tandem
