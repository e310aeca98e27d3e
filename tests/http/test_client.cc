#include "http/test_client.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/file.h"

namespace tandem {

TestClient::TestClient(int port) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
  const timeval patience{.tv_sec = 60};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    ::close(socket_);
    fail("cannot connect to port {}", port);
  }
}

TestClient::~TestClient() { ::close(socket_); }

void TestClient::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0) fail("cannot send: {}", last_system_error());
    bytes.remove_prefix(count);
  }
}

void TestClient::send_request(std::string_view method, std::string_view target,
                              std::string_view body, std::string_view headers) const {
  send(fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n{}\r\n{}", method,
                   target, body.size(), headers, body));
}

void TestClient::stop_sending() const { ::shutdown(socket_, SHUT_WR); }

TestReply TestClient::read_head() {
  const std::string head = take_through("\r\n\r\n");
  return {.status = std::stoi(head.substr(head.find(' '))), .head = head};
}

std::optional<std::string> TestClient::read_chunk() {
  std::string chunk = take(std::stoul(take_through("\r\n"), nullptr, 16));
  if (take(2) != "\r\n") fail("a chunk is longer than it says");
  if (chunk.empty()) return std::nullopt;
  return chunk;
}

TestReply TestClient::read_reply() {
  TestReply reply = read_head();
  constexpr std::string_view kLength = "\r\nContent-Length: ";
  if (const auto at = reply.head.find(kLength); at != std::string::npos) {
    reply.body = take(std::stoul(reply.head.substr(at + kLength.size())));
  } else {
    while (const auto chunk = read_chunk()) reply.body += *chunk;
  }
  return reply;
}

void TestClient::await_bytes(std::size_t size) {
  while (received_.size() < size) {
    if (!receive()) fail("the server closed the connection");
  }
}

std::string TestClient::read_until_closed() {
  while (receive()) {
  }
  return std::exchange(received_, {});
}

bool TestClient::receive() {
  std::array<char, 1 << 16> block;
  const ssize_t count = ::recv(socket_, block.data(), block.size(), 0);
  if (count < 0 && errno != ECONNRESET) fail("cannot receive: {}", last_system_error());
  if (count > 0) received_.append(block.data(), count);
  return count > 0;
}

std::string TestClient::take(std::size_t size) {
  await_bytes(size);
  std::string taken = received_.substr(0, size);
  received_.erase(0, size);
  return taken;
}

std::string TestClient::take_through(std::string_view delimiter) {
  while (received_.find(delimiter) == std::string::npos) {
    if (!receive()) fail("the server closed the connection");
  }
  return take(received_.find(delimiter) + delimiter.size());
}

}  // namespace tandem
