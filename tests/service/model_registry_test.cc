#include "service/model_registry.h"

#include <gmock/gmock.h>

#include <future>

#include "base/error.h"

namespace tandem {
namespace {

class NoModel final : public ResidentModel {
 public:
  bool healthy() const override { return true; }
};

// Any two of a, b, c and the broken one fit at once, with the small one beside them. The models x
// and y each need most of the GPU.
class ModelRegistryTest : public testing::Test {
 protected:
  std::vector<ModelSource> sources() {
    std::vector<ModelSource> all;
    for (const std::string name : {"a", "b", "c", "broken", "small", "x", "y"}) {
      const bool on_gpu = name == "x" || name == "y";
      const ModelCard card{.names = {name},
                           .memory_bytes = on_gpu            ? 0
                                           : name == "small" ? 1
                                                             : 10,
                           .gpu_share = on_gpu ? 0.6 : 0};
      all.push_back({card, [this, name] {
                       if (name == "broken") fail("its file is gone");
                       loads_ += name;
                       return std::make_unique<NoModel>();
                     }});
    }
    return all;
  }

  std::future<ModelLease> ask_for(std::string_view name) {
    const auto promise = std::make_shared<std::promise<ModelLease>>();
    std::future<ModelLease> future = promise->get_future();
    const auto on_arrival = [this, promise](ModelLease lease, const std::string& failure) {
      failure_ = failure;
      promise->set_value(std::move(lease));
    };
    ModelLease ready = models_.acquire(*models_.find(name),
                                       {on_arrival, [this] { return all_have_left_.load(); }});
    if (ready) promise->set_value(std::move(ready));
    return future;
  }

  std::string loaded() const {
    std::string names;
    for (int index = 0; index < models_.size(); ++index)
      names += models_.peek(index) ? models_.card(index).names[0] : "";
    return names;
  }

  std::string loads_;
  std::string failure_;
  std::atomic<bool> all_have_left_ = false;
  ModelRegistry models_{sources(), 21};
};

TEST_F(ModelRegistryTest, TheLeastRecentlyUsedLeaves) {
  EXPECT_EQ(loaded(), "");
  for (const char* name : {"a", "b:latest", "a", "c"}) ASSERT_TRUE(ask_for(name).get());
  EXPECT_EQ(loads_, "abc");
  EXPECT_EQ(loaded(), "ac");
}

TEST_F(ModelRegistryTest, AnIdleOneLeavesBeforeABusyOne) {
  const ModelLease busy = ask_for("a").get();
  for (const char* name : {"b", "c"}) ASSERT_TRUE(ask_for(name).get());
  EXPECT_EQ(loaded(), "ac");
}

TEST_F(ModelRegistryTest, AModelWaitsUntilABusyOneHasEndedItsRequests) {
  ModelLease first = ask_for("a").get();
  const ModelLease second = ask_for("b").get();
  std::future<ModelLease> third = ask_for("c");
  EXPECT_EQ(third.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  EXPECT_TRUE(ask_for("small").get());
  first.reset();
  EXPECT_TRUE(third.get());
  EXPECT_EQ(loaded(), "bcsmall");
}

TEST_F(ModelRegistryTest, AFailureHarmsNoOtherModel) {
  ASSERT_TRUE(ask_for("a").get());
  EXPECT_FALSE(ask_for("broken").get());
  EXPECT_THAT(failure_, testing::HasSubstr("its file is gone"));
  EXPECT_TRUE(ask_for("b").get());
  EXPECT_FALSE(ask_for("broken").get());
  EXPECT_EQ(loaded(), "ab");
}

TEST_F(ModelRegistryTest, OnlyThoseLeaveWhoseMemoryIsNeeded) {
  for (const char* name : {"small", "x", "a", "b", "c", "y"}) ASSERT_TRUE(ask_for(name).get());
  EXPECT_EQ(loaded(), "bcsmally");
}

TEST_F(ModelRegistryTest, NoRoomIsMadeForThoseWhoHaveLeft) {
  const ModelLease first = ask_for("a").get();
  const ModelLease second = ask_for("b").get();
  std::future<ModelLease> third = ask_for("c");
  all_have_left_ = true;
  EXPECT_THROW(third.get(), std::future_error);
  all_have_left_ = false;
  EXPECT_TRUE(ask_for("a").get());
  EXPECT_EQ(loads_, "ab");
}

}  // namespace
}  // namespace tandem
