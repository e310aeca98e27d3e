#include "cluster/front/placement.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <sstream>

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace tandem {
namespace {

constexpr int kMostSlots = 1024;

bool is_name(std::string_view text) {
  return !text.empty() && text.front() != '-' &&
         std::ranges::all_of(text, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
         });
}

// Gives 0 unless the text starts with a number.
int leading_number(std::string_view text, std::size_t* length = nullptr) {
  int number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  if (length != nullptr) *length = end - text.data();
  return number;
}

}  // namespace

void check_host(const std::string& host) {
  const std::size_t at = host.find('@');
  if (is_name(host.substr(0, at)) && (at == host.npos || is_name(host.substr(at + 1)))) return;
  fail("'{}' is no host. Give names or IPv4 addresses, each perhaps as USER@HOST", printable(host));
}

std::vector<std::string> read_host_file(const std::filesystem::path& path) {
  std::vector<std::string> hosts;
  std::istringstream lines(without_byte_order_mark(read_file(path)));
  for (std::string line; std::getline(lines, line);) {
    line.erase(std::min(line.find('#'), line.size()));
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line);
    std::string host;
    if (!(words >> host)) continue;
    int slots = 1;
    for (std::string key, value; words >> key;) {
      words >> value;
      if (key == "max_slots" || key == "max-slots") continue;
      slots = key == "slots" ? leading_number(value) : 0;
      if (slots < 1 || slots > kMostSlots) {
        fail("{}: the line of {} may add only slots=N, from 1 to {}", path.string(),
             printable(host), kMostSlots);
      }
    }
    hosts.insert(hosts.end(), slots, host);
  }
  if (hosts.empty()) fail("{} names no host", path.string());
  return hosts;
}

Placement Placement::of(const Layout& layout, const std::vector<std::string>& hosts) {
  Placement placement{layout};
  const int used = std::min(layout.ranks(), static_cast<int>(hosts.size()));
  for (int rank = 0; used > 0 && rank < layout.ranks(); ++rank) {
    placement.hosts.push_back(hosts[rank * used / layout.ranks()]);
  }
  return placement;
}

Placement Placement::without(const Layout& layout, const std::vector<std::string>& hosts,
                             const std::vector<std::string>& gone, int most_stages) {
  const auto is_gone = [&](const std::string& host) { return std::ranges::count(gone, host) > 0; };
  Placement whole = of(layout, hosts);
  if (gone.empty()) return whole;
  // The others keep their ranks, for which they have the files.
  std::vector<std::string>& left = whole.hosts;
  auto spare = hosts.begin() + std::min<std::ptrdiff_t>(layout.ranks(), std::ssize(hosts));
  for (std::string& host : left) {
    while (is_gone(host) && spare != hosts.end()) host = *spare++;
  }
  if (std::erase_if(left, is_gone) == 0) return whole;
  if (left.empty()) fail("no host answers");
  const int ranks = static_cast<int>(left.size());
  // Any number of ranks makes a pipeline, so it is the groups that shrink. Those that pool the
  // memory for weights shrink last.
  Layout smaller = layout;
  while (ranks % smaller.tensor_size != 0) --smaller.tensor_size;
  while (ranks % smaller.stage_ranks() != 0) --smaller.group_size;
  smaller.stages = std::min(most_stages, ranks / smaller.stage_ranks());
  smaller.layer_split.clear();
  smaller.tensor_split.clear();
  return of(smaller, left);
}

std::vector<DeviceName> Placement::devices_from(const Placement& first,
                                                const std::vector<DeviceName>& names) const {
  if (names.size() == 1 || hosts.empty()) return names;
  std::vector<std::string> unclaimed = first.hosts;
  std::vector<DeviceName> own(hosts.size());
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    const auto found = std::ranges::find(unclaimed, hosts[rank]);
    if (found == unclaimed.end()) continue;
    own[rank] = names[found - unclaimed.begin()];
    found->clear();
  }
  return own;
}

std::string Placement::with_hosts(const std::string& text) const {
  constexpr std::string_view kRank = "rank ";
  std::string result = text;
  for (std::size_t at = 0; (at = result.find(kRank, at)) != result.npos;) {
    at += kRank.size();
    std::size_t digits = 0;
    const int rank = leading_number(std::string_view(result).substr(at), &digits);
    if (digits > 0 && rank >= 0 && rank < std::ssize(hosts))
      result.insert(at + digits, " (" + hosts[rank] + ")");
  }
  return result;
}

}  // namespace tandem
