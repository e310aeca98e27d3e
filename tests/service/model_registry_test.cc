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

// Two of the models a, b and c fit at once, and the fourth cannot be loaded.
class ModelRegistryTest : public testing::Test {
 protected:
  std::vector<ModelSource> sources() {
    std::vector<ModelSource> all;
    for (const std::string name : {"a", "b", "c", "broken"}) {
      all.push_back({{.names = {name}, .memory_bytes = name == "broken" ? 0 : 10}, [this, name] {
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
    ModelLease ready = models_.acquire(
        *models_.find(name), [this, promise](ModelLease lease, const std::string& failure) {
          failure_ = failure;
          promise->set_value(std::move(lease));
        });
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
  ModelRegistry models_{sources(), 20};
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
  first.reset();
  EXPECT_TRUE(third.get());
  EXPECT_EQ(loaded(), "bc");
}

TEST_F(ModelRegistryTest, AFailureHarmsNoOtherModel) {
  ASSERT_TRUE(ask_for("a").get());
  EXPECT_FALSE(ask_for("broken").get());
  EXPECT_THAT(failure_, testing::HasSubstr("its file is gone"));
  EXPECT_TRUE(ask_for("b").get());
  EXPECT_EQ(loaded(), "ab");
}

}  // namespace
}  // namespace tandem
