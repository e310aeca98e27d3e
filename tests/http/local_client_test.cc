#include "http/local_client.h"

#include <gtest/gtest.h>

#include <future>

namespace tandem {
namespace {

using SharedReply = std::shared_ptr<Exchange>;

Router make_local_router() {
  return Router([](std::string_view, int status, std::string_view message) {
    return HttpResponse{.status = status, .body = std::string(message)};
  });
}

std::future<HttpResponse> post_locally(LocalClient& client, const std::string& path,
                                       const std::string& body = "") {
  const auto promise = std::make_shared<std::promise<HttpResponse>>();
  client.send({.method = "POST", .path = path, .body = body},
              [promise](const HttpResponse& response) { promise->set_value(response); });
  return promise->get_future();
}

TEST(LocalClient, GivesEachRequestItsOwnResponse) {
  Router router = make_local_router();
  router.add("POST", "/echo", Lane::kWorker,
             [](const HttpRequest& request, const SharedReply& reply) {
               reply->respond({.body = request.body});
             });
  router.add("POST", "/throw", Lane::kWorker, [](const HttpRequest&, const SharedReply&) {
    throw std::runtime_error("on purpose");
  });
  LocalClient client(std::move(router), 3);
  std::vector<std::future<HttpResponse>> open(100);
  for (int i = 0; i < 100; ++i) open[i] = post_locally(client, "/echo", std::to_string(i));
  for (int i = 0; i < 100; ++i) EXPECT_EQ(open[i].get().body, std::to_string(i));
  EXPECT_EQ(post_locally(client, "/throw").get().status, 500);
  EXPECT_EQ(post_locally(client, "/lost").get().status, 404);
}

TEST(LocalClient, AbandonsStreamsAndWhatIsOpenAtItsEnd) {
  std::promise<SharedReply> stream;
  std::promise<SharedReply> silent;
  Router router = make_local_router();
  router.add("POST", "/stream", Lane::kWorker, [&](const HttpRequest&, const SharedReply& reply) {
    reply->begin_events({});
    reply->end_events("a");
    stream.set_value(reply);
  });
  router.add("POST", "/silent", Lane::kWorker,
             [&](const HttpRequest&, const SharedReply& reply) { silent.set_value(reply); });
  SharedReply kept;
  {
    LocalClient client(std::move(router), 1);
    EXPECT_EQ(post_locally(client, "/stream").get().status, 400);
    post_locally(client, "/silent");
    kept = silent.get_future().get();
    EXPECT_TRUE(stream.get_future().get()->abandoned());
    EXPECT_FALSE(kept->abandoned());
  }
  EXPECT_TRUE(kept->abandoned());
  kept->respond({});  // which may outlive the client
}

}  // namespace
}  // namespace tandem
