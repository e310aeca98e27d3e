#include "http/loopback_guard.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace tandem {
namespace {

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

// Without the port, which a tunnel may change.
std::string name_in(std::string_view authority) {
  if (authority.starts_with('['))
    return in_lower_case(authority.substr(1, authority.find(']') - 1));
  authority = authority.substr(0, authority.find(':'));
  if (authority.ends_with('.')) authority.remove_suffix(1);
  return in_lower_case(authority);
}

// No site can make one of these its own.
bool is_beyond_dns(const std::string& name) {
  in6_addr address{};
  return name == "localhost" || name.ends_with(".localhost") || name == "host.docker.internal" ||
         ::inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         ::inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool is_own_origin(std::string_view origin, std::string_view host, int port) {
  const std::string lower = in_lower_case(origin);
  for (const char* name : {"localhost", "127.0.0.1", "[::1]"}) {
    if (lower == fmt::format("http://{}:{}", name, port)) return true;
  }
  // A proxy in front may add TLS.
  return lower == "http://" + in_lower_case(host) || lower == "https://" + in_lower_case(host);
}

}  // namespace

std::optional<std::string> LoopbackGuard::objection(const HttpRequest& request) const {
  const std::string_view host = request.header("Host");
  const std::string name = name_in(host);
  const auto names_host = [&](const std::string& each) {
    return each == "*" || name_in(each) == name;
  };
  if (!host.empty() && !is_beyond_dns(name) && std::ranges::none_of(hosts, names_host)) {
    return fmt::format(
        "this server is on loopback, and does not answer to the Host '{}'. Allow it with "
        "--allow-host",
        name);
  }
  const std::string_view origin = request.header("Origin");
  const auto names_origin = [&](const std::string& each) { return each == "*" || each == origin; };
  if (!origin.empty() && !is_own_origin(origin, host, port) &&
      std::ranges::none_of(origins, names_origin)) {
    return fmt::format(
        "this server is on loopback, and does not serve pages from the Origin '{}'. Allow it with "
        "--cors-allow-origin",
        origin);
  }
  return std::nullopt;
}

}  // namespace tandem
