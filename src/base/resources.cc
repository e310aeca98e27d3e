#include "base/resources.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/address_space.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

// A file's first number. "max" and -1, which mean no limit, give nothing.
std::optional<std::int64_t> read_limit(const fs::path& path) {
  std::int64_t value = 0;
  if (std::ifstream(path) >> value && value >= 0) return value;
  return std::nullopt;
}

// The number after `key`, in a file with a key on each line.
std::optional<std::int64_t> read_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  std::int64_t value = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> value) return value;
  }
  return std::nullopt;
}

// The folders of this process's control group and its ancestors, in cgroup v1 and v2. Some may not
// exist: a container often sees its own group at the top.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    fs::path folder = root / "sys/fs/cgroup";
    if (("," + controllers + ",").find("," + controller + ",") != std::string::npos) {
      folder /= controllers;
    } else if (!controllers.empty()) {
      continue;
    }
    folders.push_back(folder);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

std::optional<std::int64_t> whole_cpus(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = read_limit(group / "cpu.cfs_quota_us").value_or(0);
    period = read_limit(group / "cpu.cfs_period_us").value_or(0);
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

// File pages are charged to a group too, but give way, so only anonymous memory counts as used.
std::optional<std::int64_t> memory_left(const fs::path& group) {
  // Above memory.high nothing is killed, but the group is throttled to a crawl.
  const auto most = read_limit(group / "memory.max");
  const auto high = read_limit(group / "memory.high");
  if (most || high) {
    return std::min(most.value_or(INT64_MAX), high.value_or(INT64_MAX)) -
           read_field(group / "memory.stat", "anon").value_or(0);
  }
  if (const auto limit = read_limit(group / "memory.limit_in_bytes")) {
    return *limit - read_field(group / "memory.stat", "total_rss").value_or(0);
  }
  return std::nullopt;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

int compute_threads(int cores, const fs::path& root) {
  std::int64_t threads = cores;
  for (const fs::path& group : control_groups(root, "cpu")) {
    threads = std::min(threads, whole_cpus(group).value_or(threads));
  }
  return std::max(static_cast<int>(threads), 1);
}

std::int64_t available_memory(const fs::path& root) {
  const auto kibibytes = read_field(root / "proc/meminfo", "MemAvailable:");
  std::int64_t bytes = kibibytes ? *kibibytes * 1024 : std::numeric_limits<std::int64_t>::max();
  for (const fs::path& group : control_groups(root, "memory")) {
    bytes = std::min(bytes, memory_left(group).value_or(bytes));
  }
  // The other third is for mapped checkpoint files, stacks and the heap.
  if (const auto left = address_space_left()) bytes = std::min(bytes, *left / 3 * 2);
  return std::max<std::int64_t>(bytes, 0);
}

}  // namespace tandem
