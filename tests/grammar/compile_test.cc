#include "grammar/compile.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace tandem {
namespace {

TEST(Compile, ItStopsWhenNobodyWaits) {
  const auto pattern = std::make_shared<const Json>(R"((\w+\s?){1,100})");
  const GrammarSource source{AnswerFormat{AnswerFormat::kRegex, pattern}};
  int looks = 0;
  EXPECT_FALSE(compile_grammar(source, [&] { return ++looks == 3; }));
  EXPECT_EQ(looks, 3);
  EXPECT_TRUE(compile_grammar(source, [] { return false; }));
}

}  // namespace
}  // namespace tandem
