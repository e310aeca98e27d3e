#include "http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    fail("cannot listen on '{}': {}. Give --host an address of this machine", printable(host),
         ::gai_strerror(error));
  }
  return {first, ::freeaddrinfo};
}

// For a name with both kinds of address, such as localhost, clients most often try IPv4.
const addrinfo& prefer_ipv4(const Addresses& addresses) {
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    if (address->ai_family == AF_INET) return *address;
  }
  return *addresses;
}

bool is_loopback(const addrinfo& address) {
  if (address.ai_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
  }
  const in6_addr& ip = reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&ip) ||
         (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == IN_LOOPBACKNET);
}

}  // namespace

HttpListener::HttpListener(std::string host, int port) : host_(std::move(host)), port_(port) {
  if (port < 0 || port > 65535) fail("--port must be from 0 to 65535, not {}", port);
  const Addresses addresses = resolve(host_, port);
  const addrinfo& address = prefer_ipv4(addresses);
  ipv6_ = address.ai_family == AF_INET6;
  loopback_ = is_loopback(address);
  socket_ = ::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket_ < 0) fail_to_listen(errno);

  const int reuse = 1;   // lets a restarted server in while old connections linger
  sockaddr_in6 bound{};  // IPv4's address has its port at the same offset
  socklen_t size = sizeof bound;
  if (::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) != 0 ||
      ::bind(socket_, address.ai_addr, address.ai_addrlen) != 0 ||
      ::getsockname(socket_, reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    const int error = errno;
    ::close(socket_);
    fail_to_listen(error);
  }
  port_ = ntohs(bound.sin6_port);
}

HttpListener::~HttpListener() {
  if (socket_ >= 0) ::close(socket_);
}

std::string HttpListener::url(bool tls) const {
  const std::string host = host_.find(':') == host_.npos ? host_ : fmt::format("[{}]", host_);
  return fmt::format("{}://{}:{}", tls ? "https" : "http", host, port_);
}

int HttpListener::listen_and_release() {
  if (::listen(socket_, SOMAXCONN) != 0) fail_to_listen(errno);
  return std::exchange(socket_, -1);
}

void HttpListener::fail_to_listen(int error) const {
  if (error == EADDRINUSE) {
    fail("port {} is in use on {}. Stop the program that has it, or give another --port", port_,
         host_);
  }
  fail("cannot listen on {}: {}. {}", url(), std::generic_category().message(error),
       error == EACCES ? "Give a --port above 1023" : "Give --host an address of this machine");
}

}  // namespace tandem
