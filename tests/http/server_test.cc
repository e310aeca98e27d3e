#include "http/server.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <optional>

#include "base/error.h"
#include "http/test_client.h"

namespace tandem {
namespace {

using std::chrono::milliseconds;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;
using SharedExchange = std::shared_ptr<Exchange>;

constexpr std::size_t kLargeBytes = 32 << 20;  // beyond the sockets' buffers

template <typename T>
T await(std::promise<T>& promise) {
  auto future = promise.get_future();
  if (future.wait_for(std::chrono::minutes(1)) != std::future_status::ready) fail("it never came");
  return future.get();
}

class HttpServerTest : public testing::Test {
 protected:
  void start(const HttpOptions& options = {}) {
    Router router([](std::string_view /*path*/, int status, std::string_view message) {
      return HttpResponse{.status = status, .body = std::string(message)};
    });
    const auto echo = [](const HttpRequest& request, const SharedExchange& exchange) {
      exchange->respond({.headers = {{"X-Path", request.path}}, .body = request.body});
    };
    router.add("POST", "/echo*", Lane::kWorker, echo);
    router.add("GET", "/quick", Lane::kNetwork, [](const auto&, const SharedExchange& exchange) {
      exchange->respond({.body = "quick"});
    });
    router.add("GET", "/throw", Lane::kWorker, [](const auto&, const auto&) { fail("a secret"); });
    router.add("GET", "/large", Lane::kNetwork, [](const auto&, const SharedExchange& exchange) {
      exchange->respond({.body = std::string(kLargeBytes, 'x')});
    });
    // Leaves the reply to the test.
    router.add("GET", "/hold", Lane::kWorker, [this](const auto&, const SharedExchange& exchange) {
      exchange->on_abandoned([this] { abandoned_.set_value(); });
      held_.set_value(exchange);
    });
    router.add("GET", "/block", Lane::kWorker, [this](const auto&, const SharedExchange& exchange) {
      held_.set_value(exchange);
      await(unblock_);
    });
    HttpListener listener("127.0.0.1", 0);
    port_ = listener.port();
    server_.emplace(std::move(listener), std::move(router), options);
  }

  SharedExchange hold(const TestClient& client) {
    client.send_request("GET", "/hold");
    return await(held_);
  }

  std::promise<SharedExchange> held_;
  std::promise<void> abandoned_;
  std::promise<void> unblock_;
  int port_ = 0;
  std::optional<HttpServer> server_;
};

TEST_F(HttpServerTest, RoutesManyRequestsOnOneConnection) {
  start();
  TestClient client(port_);
  EXPECT_EQ(client.request("POST", "/echo", "fig").body, "fig");
  EXPECT_EQ(client.request("GET", "/quick?a=1").body, "quick");
  EXPECT_EQ(client.request("GET", "/quicker").status, 404);
  const TestReply wrong_method = client.request("GET", "/echo");
  EXPECT_EQ(wrong_method.status, 405);
  EXPECT_THAT(wrong_method.head, HasSubstr("\r\nAllow: POST\r\n"));
  client.send_request("HEAD", "/quick");
  EXPECT_THAT(client.read_head().head, HasSubstr("Content-Length: 5\r\n"));
  const TestReply failed = client.request("GET", "/throw");
  EXPECT_EQ(failed.status, 500);
  EXPECT_THAT(failed.body, Not(HasSubstr("secret")));
  client.send_request("GET", "/quick", "", "Connection: close\r\n");
  EXPECT_THAT(client.read_until_closed(), EndsWith("\r\n\r\nquick"));
}

TEST_F(HttpServerTest, DecodesPathsAndKeepsThemOutOfHeaderSyntax) {
  start();
  EXPECT_THAT(TestClient(port_).request("POST", "/echo/a%2Fb%zz%0d%0aEvil:%201%4").head,
              HasSubstr("\r\nX-Path: /echo/a/b%zz  Evil: 1%4\r\n"));
}

TEST_F(HttpServerTest, AnswersPipelinedAndChunkedRequestsInOrder) {
  start();
  TestClient client(port_);
  client.send(
      "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nfi\r\n1\r\ng\r\n0\r\n\r\n"
      "GET /quick HTTP/1.1\r\n\r\n");
  EXPECT_EQ(client.read_reply().body, "fig");
  EXPECT_EQ(client.read_reply().body, "quick");
}

TEST_F(HttpServerTest, CarriesBodiesLargerThanTheSocketBuffers) {
  start();
  std::string body;
  for (int i = 0; body.size() < 12 << 20; ++i) body += std::to_string(i) + std::string(1000, '.');
  TestClient client(port_);
  EXPECT_TRUE(client.request("POST", "/echo", body).body == body);
  EXPECT_EQ(client.request("GET", "/quick").status, 200);
}

TEST_F(HttpServerTest, InvitesOnlyBodiesThatFit) {
  start({.max_body_bytes = 3});
  TestClient client(port_);
  client.send("POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n");
  EXPECT_EQ(client.read_head().status, 100);
  client.send("fig");
  EXPECT_EQ(client.read_reply().body, "fig");
  client.send("POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n");
  EXPECT_EQ(client.read_reply().status, 413);
}

TEST_F(HttpServerTest, RefusesMalformedAndOversizedRequests) {
  start({.max_body_bytes = 1000});
  const std::string chunked = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::string filler(8 << 20, 'x');
  const std::vector<std::pair<std::string, int>> cases = {
      {"\x16\x03\x01 hello\r\n\r\n", 400},
      {"POST /echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400},
      {"POST /echo HTTP/1.1\r\nContent-Length: 8388608\r\n\r\n" + filler, 413},
      {chunked + "800000\r\n" + filler, 413},
      {"GET /quick HTTP/1.1\r\nCookie: " + filler, 431},
      {chunked + "1;" + filler, 431},
  };
  for (const auto& [request, status] : cases) {
    TestClient client(port_);
    client.send(request);
    EXPECT_EQ(client.read_reply().status, status) << request.substr(0, 60);
    EXPECT_EQ(client.read_until_closed(), "");
  }
}

TEST_F(HttpServerTest, BoundsTheLargeBodiesOfAllOpenRequests) {
  start({.max_body_bytes = 1 << 20, .max_large_bodies = 1});
  const std::string large(1 << 20, 'x');
  TestClient holder(port_);
  holder.send_request("GET", "/hold", large);
  const SharedExchange exchange = await(held_);
  const TestReply refused = TestClient(port_).request("POST", "/echo", large);
  EXPECT_EQ(refused.status, 429);
  EXPECT_THAT(refused.head, HasSubstr("Retry-After"));
  EXPECT_EQ(TestClient(port_).request("POST", "/echo", "small").status, 200);
  exchange->respond({});
  holder.read_reply();
  EXPECT_EQ(TestClient(port_).request("POST", "/echo", large).status, 200);
}

TEST_F(HttpServerTest, DropsSilentClients) {
  start({.header_timeout = milliseconds(20), .idle_timeout = milliseconds(20)});
  EXPECT_EQ(TestClient(port_).read_until_closed(), "");
}

TEST_F(HttpServerTest, TimesOutUnfinishedHeadersButNotSlowHandlers) {
  start({.header_timeout = milliseconds(20)});
  TestClient patient(port_);
  const SharedExchange exchange = hold(patient);
  TestClient stalled(port_);
  stalled.send("GET /quick HTTP/1.1\r\nHost");
  EXPECT_EQ(stalled.read_reply().status, 408);
  exchange->respond({.body = "late"});
  EXPECT_EQ(patient.read_reply().body, "late");
}

TEST_F(HttpServerTest, StreamsEventsAsTheyCome) {
  start();
  TestClient client(port_);
  const SharedExchange exchange = hold(client);
  exchange->begin_events({});
  EXPECT_THAT(client.read_head().head, HasSubstr("Content-Type: text/event-stream"));
  std::string events;
  append_event(events, "one\n\nevent");
  exchange->send_events("");
  exchange->send_events(events);
  EXPECT_EQ(client.read_chunk(), "data: one\ndata: \ndata: event\n\n");
  exchange->end_events("");
  EXPECT_EQ(client.read_chunk(), std::nullopt);

  exchange->send_events("too late");
  EXPECT_EQ(client.request("GET", "/quick").body, "quick");
  EXPECT_FALSE(exchange->abandoned());
}

TEST_F(HttpServerTest, KeepsASilentStreamAliveWithComments) {
  start({.keep_alive_interval = milliseconds(5)});
  TestClient client(port_);
  const SharedExchange exchange = hold(client);
  exchange->begin_events({});
  client.read_head();
  for (int i = 0; i < 3; ++i) EXPECT_EQ(client.read_chunk(), ":\n\n");
  exchange->end_events("");
  while (client.read_chunk()) {
  }
  EXPECT_EQ(client.request("GET", "/quick").body, "quick");
}

TEST_F(HttpServerTest, AllowsOtherOriginsOnlyWhenAsked) {
  const auto preflight = [&](std::string_view origin) {
    return TestClient(port_).request(
        "OPTIONS", "/echo", "",
        fmt::format("Origin: {}\r\nAccess-Control-Request-Method: POST\r\n"
                    "Access-Control-Request-Headers: authorization\r\n",
                    origin));
  };
  start();
  EXPECT_THAT(preflight("http://a.test").head, Not(HasSubstr("Access-Control")));
  start({.cors_origins = {"http://a.test"}});
  EXPECT_THAT(preflight("http://a.test.b.test").head, Not(HasSubstr("Access-Control")));
  const TestReply allowed = preflight("http://a.test");
  EXPECT_EQ(allowed.status, 200);
  EXPECT_THAT(allowed.head, HasSubstr("Access-Control-Allow-Headers: authorization\r\n"));
  for (const char* path : {"/quick", "/missing"}) {
    EXPECT_THAT(TestClient(port_).request("GET", path, "", "Origin: http://a.test\r\n").head,
                HasSubstr("Access-Control-Allow-Origin: http://a.test\r\n"));
  }
}

TEST_F(HttpServerTest, StreamsWithoutChunksToHttp10) {
  start();
  TestClient client(port_);
  client.send("GET /hold HTTP/1.0\r\n\r\n");
  const SharedExchange exchange = await(held_);
  exchange->begin_events({});
  exchange->end_events("data: 1\n\n");
  EXPECT_THAT(client.read_until_closed(), EndsWith("\r\n\r\ndata: 1\n\n"));
}

TEST_F(HttpServerTest, NoticesALeavingClientBeforeTheReplyBegins) {
  start();
  const SharedExchange exchange = hold(TestClient(port_));
  await(abandoned_);
  bool told_at_once = false;
  exchange->on_abandoned([&] { told_at_once = true; });
  EXPECT_TRUE(told_at_once);
}

TEST_F(HttpServerTest, AnswersAClientThatHasStoppedSending) {
  start();
  TestClient client(port_);
  client.send("GET /hold HTTP/1.1\r\n\r\nGET /quick HTTP/1.1\r\n\r\nGET /unfinished");
  const SharedExchange exchange = await(held_);
  client.stop_sending();
  client.await_bytes(2);
  exchange->respond({.body = "late"});
  const TestReply reply = client.read_reply();
  EXPECT_THAT(reply.head, testing::StartsWith("HTTP/1.1 200 OK\r\n"));
  EXPECT_EQ(reply.body, "late");
  EXPECT_THAT(client.read_until_closed(),
              AllOf(testing::StartsWith("HTTP/1.1 200 OK\r\n"), EndsWith("quick")));
}

TEST_F(HttpServerTest, StreamsToAClientThatHasStoppedSendingUntilItLeaves) {
  start();
  SharedExchange exchange;
  {
    TestClient client(port_);
    exchange = hold(client);
    exchange->begin_events({});
    client.read_head();
    client.stop_sending();
    EXPECT_EQ(client.read_chunk(), ":\n\n");
    exchange->send_events("data: 1\n\n");
    EXPECT_EQ(client.read_chunk(), "data: 1\n\n");
  }
  exchange->send_events("data: 2\n\n");
  await(abandoned_);
}

TEST_F(HttpServerTest, NoticesAClientThatStopsSendingAndLeavesLater) {
  start();
  {
    TestClient client(port_);
    hold(client);
    client.stop_sending();
    client.await_bytes(1);
  }
  await(abandoned_);
}

TEST_F(HttpServerTest, PassesOverSpareLinesAndTakesAbsoluteTargets) {
  start();
  TestClient client(port_);
  for (const char* target : {"/quick", "http://localhost:1/quick?a=/b", "HTTP://[::1]/quick"}) {
    client.send("\r\n\r");
    client.send("\n");
    EXPECT_EQ(client.request("GET", target).body, "quick") << target;
  }
  EXPECT_EQ(client.request("GET", "http://localhost?a").body, "there is no route /");
  EXPECT_EQ(client.request("GET", "http://a.test/quick").status, 403);
}

TEST_F(HttpServerTest, OnLoopbackRefusesForeignHostsAndOrigins) {
  const auto status = [&](std::string_view host, std::string_view origin = "") {
    TestClient client(port_);
    client.send(fmt::format("POST /echo HTTP/1.1\r\nHost: {}\r\n{}Content-Length: 1\r\n\r\na", host,
                            origin.empty() ? "" : fmt::format("Origin: {}\r\n", origin)));
    return client.read_reply().status;
  };
  start();
  for (const char* host :
       {"LocalHost:9", "localhost.", "a.localhost", "127.0.0.1:9", "[::1]:9", "0.0.0.0"}) {
    EXPECT_EQ(status(host), 200) << host;
    EXPECT_EQ(status(host, fmt::format("http://{}", host)), 200) << host;
  }
  for (const char* host : {"a.test", "localhost.a.test", "127.0.0.1.a.test:9", "alocalhost"}) {
    EXPECT_EQ(status(host), 403) << host;
    EXPECT_EQ(status(host, fmt::format("http://{}", host)), 403) << host;
  }
  for (const char* origin :
       {"null", "https://a.test", "http://localhost:1", "http://localhost:9.a.test"}) {
    EXPECT_EQ(status("localhost:9", origin), 403) << origin;
  }
  start({.cors_origins = {"null"}, .allowed_hosts = {"A.test"}});
  EXPECT_EQ(status("a.test:9", "https://a.test:9"), 200);
  EXPECT_EQ(status("localhost", "null"), 200);
  EXPECT_EQ(status("b.test"), 403);
  start({.allowed_hosts = {"*"}});
  EXPECT_EQ(status("b.test"), 200);
  EXPECT_EQ(status("b.test", "http://a.test"), 403);
}

TEST(HttpListenerTest, KnowsWhetherItIsOnLoopback) {
  EXPECT_TRUE(HttpListener("localhost", 0).loopback());
  EXPECT_TRUE(HttpListener("127.0.0.2", 0).loopback());
  EXPECT_FALSE(HttpListener("0.0.0.0", 0).loopback());
}

TEST_F(HttpServerTest, UnwantedBodiesTakeNoRoom) {
  start({.max_body_bytes = 1 << 20,
         .max_large_bodies = 1,
         .wants_body = [](const HttpRequest& head) { return head.has_bearer_token("key"); }});
  const std::string large(1 << 20, 'x');
  const TestClient stranger(port_);
  stranger.send_request("GET", "/hold", large);
  await(held_);
  TestClient client(port_);
  EXPECT_EQ(client.request("POST", "/echo", large).body, "");
  EXPECT_TRUE(client.request("POST", "/echo", large, "Authorization: Bearer key\r\n").body ==
              large);
}

TEST_F(HttpServerTest, UnreadRepliesMakeRoomForNewOnes) {
  start({.max_unread_bytes = 1 << 20});
  TestClient sleeper(port_);
  sleeper.send_request("GET", "/large");
  sleeper.read_head();
  EXPECT_EQ(TestClient(port_).request("GET", "/large").body.size(), kLargeBytes);
  EXPECT_LT(sleeper.read_until_closed().size(), kLargeBytes);
}

TEST_F(HttpServerTest, DropsAClientThatReadsNothingAndServesOthers) {
  start({.max_unsent_bytes = 1 << 20});
  const TestClient sleeper(port_);
  const SharedExchange exchange = hold(sleeper);
  exchange->begin_events({});
  TestClient other(port_);
  for (int i = 0; i < 200 && !exchange->abandoned(); ++i) {
    exchange->send_events(std::string(1 << 19, 'x'));
    EXPECT_EQ(other.request("GET", "/quick").status, 200);
  }
  EXPECT_TRUE(exchange->abandoned());
}

TEST_F(HttpServerTest, AnswersOnTheNetworkLaneWhileEveryWorkerIsBusy) {
  start({.workers = 1});
  const TestClient blocked(port_);
  blocked.send_request("GET", "/block");
  await(held_);
  EXPECT_EQ(TestClient(port_).request("GET", "/quick").status, 200);
  unblock_.set_value();
}

TEST_F(HttpServerTest, StoppingAbandonsExchangesAndLeavesThemSafeToCall) {
  start();
  TestClient client(port_);
  const SharedExchange exchange = hold(client);
  server_.reset();
  EXPECT_TRUE(exchange->abandoned());
  exchange->respond({});
  exchange->post(Lane::kWorker, [] { ADD_FAILURE(); });
  EXPECT_EQ(client.read_reply().status, 503);
  EXPECT_EQ(client.read_until_closed(), "");
  EXPECT_EQ(HttpListener("127.0.0.1", port_).port(), port_);
}

TEST_F(HttpServerTest, NamesABusyPortAndTheRemedy) {
  start();
  EXPECT_THAT([&] { const HttpListener second("127.0.0.1", port_); },
              ThrowsMessage<Error>(AllOf(HasSubstr(std::to_string(port_)), HasSubstr("--port"))));
}

TEST(HttpRequestTest, AcceptsOnlyTheWholeBearerToken) {
  const auto accepts = [](const char* value) {
    return HttpRequest{.headers = {{"authorization", value}}}.has_bearer_token("key");
  };
  EXPECT_TRUE(accepts("Bearer key"));
  EXPECT_TRUE(accepts("bearer key"));
  for (const char* value :
       {"", "key", "Bearer", "Bearer ", "Bearer ke", "Bearer keykey", "Bearer KEY", "Basic  key"}) {
    EXPECT_FALSE(accepts(value)) << value;
  }
}

}  // namespace
}  // namespace tandem
