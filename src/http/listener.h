#pragma once

#include <string>
#include <utility>

namespace tandem {

// A bound TCP socket, which refuses connections until an HttpServer takes it.
class HttpListener {
 public:
  // `host` is an IPv4 or IPv6 address or a name. Port 0 picks a free one.
  HttpListener(std::string host, int port);
  HttpListener(HttpListener&& other) noexcept
      : host_(std::move(other.host_)),
        port_(other.port_),
        ipv6_(other.ipv6_),
        loopback_(other.loopback_),
        socket_(std::exchange(other.socket_, -1)) {}
  HttpListener& operator=(HttpListener&&) = delete;
  ~HttpListener();

  const std::string& host() const { return host_; }
  int port() const { return port_; }
  bool ipv6() const { return ipv6_; }
  bool loopback() const { return loopback_; }
  // Such as http://127.0.0.1:8080.
  std::string url(bool tls = false) const;

  // Starts listening, and hands the descriptor to the caller.
  int listen_and_release();

 private:
  [[noreturn]] void fail_to_listen(int error) const;

  std::string host_;
  int port_;
  bool ipv6_ = false;
  bool loopback_ = false;
  int socket_ = -1;
};

}  // namespace tandem
