#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "api/serve.h"
#include "http/test_client.h"
#include "service/service_fixture.h"

namespace tandem {

inline constexpr const char* kChat = "/v1/chat/completions";
inline constexpr const char* kCompletions = "/v1/completions";

// A server over a ScriptedEngine and a checkpoint folder without weights.
class ApiTest : public ServiceTest {
 protected:
  void start(const ApiOptions& options = {}, const ApiLimits& limits = {}) {
    server_.reset();
    load(limits);
    HttpListener listener("127.0.0.1", 0);
    port_ = listener.port();
    server_.emplace(std::move(listener), options);
    server_->serve(*model_);
  }

  // `fields` with the smallest valid input for the route, unless it has its own.
  static std::string body_for(std::string_view route, std::string_view fields, bool streamed) {
    Json body = Json::parse(route == kChat ? R"({"messages": [{"role": "user", "content": "hi"}]})"
                                           : R"({"prompt": "hi"})");
    body["stream"] = streamed;
    body.update(Json::parse(fields));
    return body.dump();
  }

  // The chunks before [DONE]. The parser refuses any that is not UTF-8.
  static std::vector<Json> parse_stream(std::string_view stream) {
    std::vector<Json> chunks;
    while (stream != "data: [DONE]\n\n") {
      const auto end = stream.find("\n\n");
      if (!stream.starts_with("data: ") || end == std::string_view::npos)
        fail("bad stream: {}", stream);
      chunks.push_back(Json::parse(stream.substr(6, end - 6)));
      stream.remove_prefix(end + 2);
    }
    return chunks;
  }

  TestReply post(std::string_view route, std::string_view body) const {
    return TestClient(port_).request("POST", route, body);
  }

  int port_ = 0;
  std::optional<ApiServer> server_;
};

}  // namespace tandem
