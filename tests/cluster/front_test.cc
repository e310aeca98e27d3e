#include <gmock/gmock.h>

#include "cluster/front/open_requests.h"
#include "cluster/front/placement.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Placement, NeighboursShareAHostAndSparesWait) {
  EXPECT_THAT(Placement::of({2, 2}, {"a", "b"}).hosts, ElementsAre("a", "a", "b", "b"));
  EXPECT_THAT(Placement::of({2, 1}, {"a", "b", "c"}).hosts, ElementsAre("a", "b"));
  const Placement replaced = Placement::without({2, 1, 32, {1, 7}}, {"a", "b", "c"}, {"a"}, 8);
  EXPECT_THAT(replaced.hosts, ElementsAre("c", "b"));
  EXPECT_THAT(replaced.layout.layer_split, ElementsAre(1, 7));
}

TEST(Placement, ListedDevicesStayWithTheirHosts) {
  const Layout layout{4, 1};
  const std::vector<DeviceName> names{
      {DeviceName::kCuda, 3}, {DeviceName::kCuda, 1}, {DeviceName::kCuda, 2}, {DeviceName::kCpu}};
  const auto devices = [&](const std::vector<std::string>& hosts,
                           const std::vector<std::string>& gone) {
    std::vector<std::string> found;
    for (const auto& [kind, index] : Placement::without(layout, hosts, gone, 8)
                                         .devices_from(Placement::of(layout, hosts), names)) {
      found.push_back(index ? std::to_string(*index) : kind == DeviceName::kCpu ? "cpu" : "auto");
    }
    return found;
  };
  EXPECT_THAT(devices({}, {}), ElementsAre("3", "1", "2", "cpu"));
  EXPECT_THAT(devices({"a", "b"}, {}), ElementsAre("3", "1", "2", "cpu"));
  EXPECT_THAT(devices({"a", "b"}, {"a"}), ElementsAre("2", "cpu"));
  EXPECT_THAT(devices({"a", "b", "c", "d", "e"}, {"b"}), ElementsAre("3", "auto", "2", "cpu"));
}

TEST(Placement, WithoutAHostGroupsShrinkBeforeStagesDo) {
  const auto shape = [](const Layout& layout, const std::vector<std::string>& gone,
                        int layers = 8) {
    const Layout left = Placement::without(layout, {"a", "b", "c", "d"}, gone, layers).layout;
    return std::vector{left.stages, left.group_size, static_cast<int>(left.layer_split.size())};
  };
  EXPECT_THAT(shape({4, 1, 32, {2, 2, 2, 2}}, {"b"}), ElementsAre(3, 1, 0));
  EXPECT_THAT(shape({1, 4}, {"b"}), ElementsAre(1, 3, 0));
  EXPECT_THAT(shape({2, 2}, {"b"}), ElementsAre(3, 1, 0));
  EXPECT_THAT(shape({2, 2}, {"b"}, 2), ElementsAre(2, 1, 0));
  EXPECT_THAT(shape({4, 2}, {"b"}), ElementsAre(3, 2, 0));
  EXPECT_THAT([&] { shape({4, 1}, {"a", "b", "c", "d"}); },
              ThrowsMessage<Error>(HasSubstr("no host answers")));
}

TEST(Placement, WithoutAHostSharesAreDealtAnew) {
  const auto left_of = [](const Layout& layout) {
    const Layout left = Placement::without(layout, {"a", "b", "c", "d"}, {"b"}, 8).layout;
    EXPECT_TRUE(left.tensor_split.empty());
    return std::vector{left.stages, left.group_size, left.tensor_size};
  };
  EXPECT_THAT(left_of({.tensor_size = 4, .tensor_split = {1, 2, 3, 4}}), ElementsAre(1, 1, 3));
  EXPECT_THAT(left_of({.stages = 2, .tensor_size = 2}), ElementsAre(3, 1, 1));
  EXPECT_THAT(left_of({.stages = 2, .group_size = 2, .tensor_size = 2}), ElementsAre(3, 1, 2));
}

TEST(Placement, NamesTheHostOfEachRankInAText) {
  EXPECT_EQ(Placement::of({2, 1}, {"a", "b"})
                .with_hosts("rank 0: rank 1 is silent, rank 2, rank x, rank "),
            "rank 0 (a): rank 1 (b) is silent, rank 2, rank x, rank ");
}

class Resumption : public testing::Test {
 protected:
  std::uint64_t open() {
    Request request{.prompt = {1, 2}, .max_tokens = 9};
    request.prompt_logprobs = 0;
    return requests_.open(request, [this](Event event) { events_.push_back(std::move(event)); });
  }
  void attach() {
    orders_.clear();
    requests_.attach([this](Order order) { orders_.push_back(std::move(order)); });
  }
  void deliver(std::uint64_t id, TokenId token, int cached_tokens = 0,
               std::optional<FinishReason> finish = {}) {
    Delivery delivery{id};
    delivery.event.tokens.push_back({token});
    delivery.event.cached_tokens = cached_tokens;
    delivery.event.finish = finish;
    requests_.deliver(delivery);
  }

  OpenRequests requests_;
  std::vector<Order> orders_;
  std::vector<Event> events_;
};

TEST_F(Resumption, GoesOnFromTheLastTokenThatWasDelivered) {
  attach();
  const auto running = open();
  const auto finished = open();
  const auto cancelled = open();
  deliver(running, 5, 16);
  deliver(running, 6, 16);
  deliver(finished, 7, 0, FinishReason::kLength);
  requests_.close(cancelled);
  deliver(cancelled, 8);
  EXPECT_EQ(events_.size(), 3);

  requests_.detach();
  const auto late = open();
  attach();
  ASSERT_EQ(orders_.size(), 2);
  const auto& [id, request] = std::get<Submission>(orders_[0]);
  EXPECT_EQ(id, running);
  EXPECT_THAT(request.generated, ElementsAre(5, 6));
  EXPECT_FALSE(request.prompt_logprobs);
  EXPECT_EQ(std::get<Submission>(orders_[1]).id, late);
  EXPECT_TRUE(std::get<Submission>(orders_[1]).request.prompt_logprobs);
  deliver(running, 9, 0);
  EXPECT_EQ(events_.back().cached_tokens, 16);
}

class Restarts : public Resumption {
 protected:
  void fail_and_restart() {
    requests_.detach();
    requests_.count_failure(2, "rank 1 died");
    attach();
  }

  std::vector<std::uint64_t> submitted() const {
    std::vector<std::uint64_t> ids;
    for (const Order& order : orders_) {
      if (const auto* submission = std::get_if<Submission>(&order)) ids.push_back(submission->id);
    }
    return ids;
  }
};

TEST_F(Restarts, OnlyARequestThatFailsAloneIsGivenUp) {
  const auto deadly = open();
  const auto waiting = open();
  fail_and_restart();
  EXPECT_THAT(submitted(), ElementsAre(deadly, waiting));
  fail_and_restart();
  const auto late = open();
  EXPECT_THAT(submitted(), ElementsAre(deadly));
  EXPECT_TRUE(events_.empty());
  fail_and_restart();
  ASSERT_EQ(events_.size(), 1);
  EXPECT_EQ(events_.back().error, "rank 1 died");
  EXPECT_THAT(submitted(), ElementsAre(waiting));
  deliver(waiting, 5);
  EXPECT_THAT(submitted(), ElementsAre(waiting, late));
}

TEST_F(Restarts, RequestsThatOnlyWaitOutliveAnyNumber) {
  for (int i = 0; i < 5; ++i) open();
  for (int failure = 0; failure < 20; ++failure) {
    fail_and_restart();
    deliver(submitted().front(), 5);
    EXPECT_EQ(submitted().size(), 5);
  }
  for (const Event& event : events_) EXPECT_FALSE(event.finish);
}

TEST_F(Restarts, ASuspectThatLeavesLetsTheOthersGoOn) {
  const auto suspect = open();
  const auto other = open();
  fail_and_restart();
  fail_and_restart();
  requests_.close(suspect);
  EXPECT_THAT(submitted(), ElementsAre(suspect, other));
}

TEST_F(Resumption, RefusesUntilThereIsAJobAgain) {
  open();
  requests_.refuse("no host answers");
  open();
  ASSERT_EQ(events_.size(), 2);
  EXPECT_EQ(events_[1].finish, FinishReason::kError);
  attach();
  open();
  EXPECT_EQ(orders_.size(), 1);
}

TEST(Messages, CrossWholeOrAreRefused) {
  Submission sent{7};
  sent.request.prompt = {1, 2, 3};
  sent.request.sampling.logit_bias = {{4, -1.5F}};
  sent.request.sampling.typical_p = 0.25F;
  sent.request.logprobs = 0;
  sent.request.logprobs_after_sampling = true;
  const Bytes bytes = encode_message(std::vector<Order>{Closure{3}, sent});

  const auto orders = decode_message<std::vector<Order>>(bytes);
  EXPECT_EQ(std::get<Closure>(orders.at(0)).id, 3);
  const Request& request = std::get<Submission>(orders.at(1)).request;
  EXPECT_THAT(request.prompt, ElementsAre(1, 2, 3));
  EXPECT_EQ(request.sampling.logit_bias.at(0).bias, -1.5F);
  EXPECT_EQ(request.sampling.typical_p, 0.25F);
  EXPECT_EQ(request.logprobs, 0);
  EXPECT_FALSE(request.prompt_logprobs);
  EXPECT_TRUE(request.logprobs_after_sampling);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(decode_message<std::vector<Order>>(std::span(bytes).first(size)), Error);
  }
}

}  // namespace
}  // namespace tandem
