// What every route that takes a prompt has in common.

#include "api/api_fixture.h"

namespace tandem {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kPromptRoutes[] = {kChat,       kCompletions,       "/",
                                         "/generate", "/generate_stream", "/invocations",
                                         "/tokenize", "/chat_tokenize"};
constexpr const char* kAnyBody =
    R"({"inputs": "hi", "prompt": "hi", "messages": [{"role": "user", "content": "hi"}]})";

class GateTest : public ApiTest {
 protected:
  int status_of(std::string_view path) const {
    return TestClient(port_).request("GET", path).status;
  }
};

TEST_F(GateTest, AnApiKeyGuardsTheRoutesThatTakeAPrompt) {
  start({.api_keys = {"barley", "sesame"}});
  TestClient client(port_);
  for (const char* route : kPromptRoutes) {
    SCOPED_TRACE(route);
    EXPECT_THAT(client.request("POST", route, kAnyBody).head,
                HasSubstr("WWW-Authenticate: Bearer"));
    const TestReply wrong =
        client.request("POST", route, kAnyBody, "Authorization: Bearer sesam\r\n");
    EXPECT_EQ(wrong.status, 401);
    EXPECT_THAT(wrong.body, Not(HasSubstr("sesam")));
    EXPECT_EQ(client.request("POST", route, kAnyBody, "Authorization: Bearer sesame\r\n").status,
              200);
  }
  EXPECT_EQ(Json::parse(post(kChat, kAnyBody).body)["error"]["code"], "invalid_api_key");
  for (const char* path : {"/", "/health", "/ping", "/live", "/metrics", "/info", "/v1/models"}) {
    EXPECT_EQ(status_of(path), 200) << path;
  }
}

TEST_F(GateTest, AnUnhealthyEngineGives503ButTheProcessIsLive) {
  start();
  engine_.break_down();
  for (const char* path : {"/", "/health", "/ping"}) {
    const TestReply reply = TestClient(port_).request("GET", path);
    EXPECT_EQ(reply.status, 503);
    EXPECT_EQ(reply.body, R"({"error":"unhealthy","error_type":"healthcheck"})");
  }
  for (const char* route : kPromptRoutes) EXPECT_EQ(post(route, kAnyBody).status, 503) << route;
  EXPECT_EQ(Json::parse(post(kChat, kAnyBody).body)["error"]["type"], "server_error");
  EXPECT_EQ(status_of("/live"), 200);
}

TEST_F(GateTest, WhileTheModelLoadsOnlyLiveAnswers200) {
  HttpListener listener("127.0.0.1", 0);
  port_ = listener.port();
  server_.emplace(std::move(listener), ApiOptions{});
  EXPECT_EQ(status_of("/live"), 200);
  EXPECT_EQ(status_of("/health"), 503);
  EXPECT_THAT(post(kChat, kAnyBody).body, HasSubstr("still loading"));
}

TEST_F(GateTest, AFullQueueGives429UntilAClientLeaves) {
  start({}, {.max_concurrent_requests = 3});
  engine_.play({.ending = ScriptedEngine::Ending::kHang});
  const TestClient staying(port_);
  staying.send_request("POST", kCompletions, R"({"prompt": "hi", "n": 2})");
  ASSERT_TRUE(engine_.reaches_alive(2));
  {
    const TestClient leaving(port_);
    leaving.send_request("POST", "/generate", kAnyBody);
    ASSERT_TRUE(engine_.reaches_alive(3));
    for (const char* route : kPromptRoutes) {
      const TestReply reply = post(route, kAnyBody);
      EXPECT_EQ(reply.status, 429) << route;
      EXPECT_THAT(reply.head, HasSubstr("Retry-After: 1\r\n"));
    }
    EXPECT_EQ(post("/generate", kAnyBody).body,
              R"({"error":"Model is overloaded","error_type":"overloaded"})");
    EXPECT_EQ(status_of("/health"), 200);
  }
  ASSERT_TRUE(engine_.reaches_alive(2));
  engine_.play({});
  EXPECT_EQ(post(kCompletions, R"({"prompt": "hi", "n": 2})").status, 429);
  EXPECT_EQ(post("/generate", kAnyBody).status, 200);
}

TEST_F(GateTest, ARequestAloneMayHaveMoreChoicesThanTheLimit) {
  start({}, {.max_concurrent_requests = 1});
  EXPECT_EQ(post(kCompletions, R"({"prompt": "hi", "n": 2})").status, 200);
}

TEST_F(GateTest, AHugeTextIsRefusedByItsBytes) {
  start();
  const std::string text(3 << 20, 'a');
  const Json body = {
      {"inputs", text}, {"prompt", text}, {"messages", {{{"role", "user"}, {"content", text}}}}};
  const std::string bytes = body.dump();
  for (const char* route : {kChat, kCompletions, "/generate", "/tokenize"}) {
    EXPECT_THAT(post(route, bytes).body, HasSubstr("over the limit of 2097152")) << route;
  }
}

TEST_F(GateTest, ErrorsOfTheFrameworkHaveTheRoutesShape) {
  start({.http = {.max_body_bytes = 1000}});
  const std::string too_long(1001, ' ');
  for (const auto& [body, status] : {std::pair{too_long, 413}, {"{", 400}}) {
    const TestReply tgi = post("/generate", body);
    const TestReply openai = post(kChat, body);
    EXPECT_EQ(tgi.status, status);
    EXPECT_EQ(openai.status, status);
    EXPECT_EQ(Json::parse(tgi.body)["error"], Json::parse(openai.body)["error"]["message"]);
  }
  const std::string too_deep = std::string(400, '[') + std::string(400, ']');
  EXPECT_EQ(post("/generate", too_deep).status, 422);
  EXPECT_EQ(post(kChat, too_deep).status, 400);
}

}  // namespace
}  // namespace tandem
