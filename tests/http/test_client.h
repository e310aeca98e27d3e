#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem {

struct TestReply {
  int status = 0;
  std::string head;  // the status line and the headers
  std::string body;
};

// A blocking HTTP client on loopback that shares no code with the server. It throws if the server
// stays silent for a minute.
class TestClient {
 public:
  explicit TestClient(int port);
  TestClient(const TestClient&) = delete;
  TestClient& operator=(const TestClient&) = delete;
  ~TestClient();

  void send(std::string_view bytes) const;
  // `headers` is whole lines.
  void send_request(std::string_view method, std::string_view target, std::string_view body = "",
                    std::string_view headers = "") const;
  void stop_sending() const;

  // Receives that many, and leaves them to be read.
  void await_bytes(std::size_t size);
  TestReply read_head();
  // Nothing at the end of the body.
  std::optional<std::string> read_chunk();
  TestReply read_reply();
  std::string read_until_closed();

  TestReply request(std::string_view method, std::string_view target, std::string_view body = "",
                    std::string_view headers = "") {
    send_request(method, target, body, headers);
    return read_reply();
  }

 private:
  bool receive();
  std::string take(std::size_t size);
  std::string take_through(std::string_view delimiter);

  int socket_;
  std::string received_;
};

}  // namespace tandem
