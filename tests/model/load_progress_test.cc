#include "model/load_progress.h"

#include <gtest/gtest.h>

namespace tandem {
namespace {

TEST(LoadProgress, SpeaksEveryFewSecondsUntilTheLastLayer) {
  LoadProgress progress(4, 100);
  EXPECT_EQ(progress.add_layer(101), std::nullopt);
  EXPECT_EQ(progress.add_layer(103), "loading: 2 of 4 layers (50%), about 3 s left");
  EXPECT_EQ(progress.add_layer(104), std::nullopt);
  EXPECT_EQ(progress.add_layer(110), std::nullopt);
}

}  // namespace
}  // namespace tandem
