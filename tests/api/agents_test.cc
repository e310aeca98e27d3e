// What the clients' libraries cannot bring about: a silent engine, a failing one, a full store.

#include "api/api_fixture.h"
#include "api/responses/store.h"
#include "service/line_stops.h"

namespace tandem {
namespace {

struct StreamedRoute {
  const char* path;
  const char* sign_of_life;
  const char* failure;
};

constexpr const char* kAnyFormatsBody =
    R"({"model": "alias", "messages": [{"role": "user", "content": "hi"}], "input": "hi",
        "stream": true})";

constexpr StreamedRoute kStreamedRoutes[] = {
    {"/v1/messages", R"({"type":"text_delta","text":""})", "event: error\n"},
    {"/v1/responses", R"("response.in_progress","sequence_number":3)", "event: response.failed\n"},
    {"/api/chat", "\"content\":\"\"},\"done\":false}\n", "{\"error\":"}};

TEST_F(ApiTest, ASilentEngineGivesEachClientItsOwnSignOfLife) {
  start({.http = {.keep_alive_interval = std::chrono::milliseconds(2)}});
  for (const StreamedRoute& route : kStreamedRoutes) {
    engine_.play({.ending = ScriptedEngine::Ending::kHang});
    {
      TestClient client(port_);
      client.send_request("POST", route.path, kAnyFormatsBody);
      ASSERT_EQ(client.read_head().status, 200);
      std::string stream;
      while (stream.find(route.sign_of_life) == stream.npos && stream.size() < 1 << 16)
        stream += client.read_chunk().value();
      EXPECT_THAT(stream, testing::HasSubstr(route.sign_of_life));
      // A comment is no line of JSON.
      EXPECT_EQ(stream.find(":\n\n") == stream.npos, stream.starts_with('{'));
    }
    EXPECT_TRUE(engine_.reaches_alive(0));
  }
}

TEST_F(ApiTest, AFailureEndsEachFormatsStreamInItsOwnWay) {
  start();
  engine_.play({.tokens = {kRed}, .ending = ScriptedEngine::Ending::kError});
  for (const StreamedRoute& route : kStreamedRoutes) {
    EXPECT_THAT(
        post(route.path, kAnyFormatsBody).body,
        testing::AllOf(testing::HasSubstr(route.failure), testing::HasSubstr("the script broke")));
  }
}

TEST(ResponseStore, ForgetsTheLeastRecentlyUsed) {
  responses::ResponseStore store(250'000);
  const auto add = [&](const char* id, std::size_t bytes) {
    store.add({{}, id}, {.output = {{.text = std::string(bytes, 'a')}}});
  };
  const auto has = [&](const char* id) { return store.find({{}, id}) != nullptr; };
  add("first", 100'000);
  add("second", 100'000);
  EXPECT_TRUE(has("first"));
  add("third", 100'000);
  add("too large", 300'000);
  EXPECT_TRUE(has("first") && has("third"));
  EXPECT_FALSE(has("second") || has("too large"));
}

TEST(LineStops, FinishTheLineOnceTheTimeIsUp) {
  LineStops stops({.seconds = 1e-3});
  EXPECT_EQ(stops.push("a\nb"), "a\nb");
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  EXPECT_EQ(stops.push("c"), "c");
  EXPECT_EQ(stops.push("d\ne"), "d\n");
  EXPECT_TRUE(stops.stopped());
}

}  // namespace
}  // namespace tandem
