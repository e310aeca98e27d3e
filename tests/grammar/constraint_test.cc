#include "grammar/constraint.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "support/grammars.h"
#include "text/reply/call_format.h"
#include "text/tokenizer.h"

namespace tandem {
namespace {

constexpr TokenId kStop = 0;

class ConstraintTest : public testing::Test {
 protected:
  std::unique_ptr<Constraint> constrain(const Rules& rules) {
    return grammars_.constrain(rules, {&kStop, 1});
  }

  // Returns whether each token was allowed.
  bool feed(Constraint& constraint, const std::string& text) const {
    return std::ranges::all_of(tokenizer_.encode(text, false), [&](TokenId token) {
      if (!constraint.allowed()->allows(token)) return false;
      constraint.accept(token);
      return true;
    });
  }

  bool matches(const Rules& rules, const std::string& text) {
    const auto constraint = constrain(rules);
    return feed(*constraint, text) && constraint->allowed()->allows(kStop);
  }

  // As long as only one token is allowed.
  std::string run_on(Constraint& constraint) const {
    std::string text;
    while (true) {
      const TokenMask mask = *constraint.allowed();
      std::vector<TokenId> allowed;
      for (TokenId token = 0; token < tokenizer_.vocab_size(); ++token) {
        if (mask.allows(token)) allowed.push_back(token);
      }
      if (allowed.size() != 1 || allowed[0] == kStop) return text;
      constraint.accept(allowed[0]);
      text += tokenizer_.token_bytes(allowed[0]);
    }
  }

  LazyTokenizer shared_{Checkpoint(TANDEM_FIXTURES "/models/qwen3")};
  const Tokenizer& tokenizer_ = shared_.get();
  Grammars grammars_{shared_, tokenizer_.vocab_size() + 5};
  std::string schema_ =
      grammar_of(AnswerFormat::kJsonSchema,
                 R"({"properties": {"count": {"type": "integer"}}, "required": ["count"]})");
};

TEST_F(ConstraintTest, AGrammarBeginsBehindTheReasoning) {
  EXPECT_TRUE(matches({schema_}, R"({"count": 3})"));
  EXPECT_FALSE(matches({schema_}, R"({"count": 3)"));
  EXPECT_FALSE(matches({schema_}, R"({"count": "3"})"));
  EXPECT_FALSE(matches({schema_}, R"(<think></think>{"count": 3})"));
  EXPECT_TRUE(
      matches({schema_, Thinking::kOpen}, "Any {text} </th at all\n</think>\n\n{\"count\": 3}"));
  EXPECT_FALSE(matches({schema_, Thinking::kOpen}, R"({"count": 3})"));
  EXPECT_FALSE(matches({schema_, Thinking::kOpen}, R"(a</think>b</think>{"count": 3})"));
  EXPECT_TRUE(matches({schema_, Thinking::kMayOpen}, R"({"count": 3})"));
  EXPECT_TRUE(matches({schema_, Thinking::kMayOpen}, R"(<think>Hm.</think>{"count": 3})"));
  EXPECT_TRUE(matches({grammar_of(AnswerFormat::kRegex, "no+")}, "nooo"));
  EXPECT_EQ(grammars_.compilations(), 4);
}

TEST_F(ConstraintTest, SpecialAndPaddingTokensAreNeverText) {
  const auto constraint = constrain({grammar_of(AnswerFormat::kRegex, ".+")});
  const TokenMask mask = *constraint->allowed();
  for (const AddedToken& token : tokenizer_.added_tokens()) {
    EXPECT_EQ(mask.allows(token.id), !token.special || is_reply_marker(token.content))
        << token.content;
  }
  EXPECT_FALSE(mask.allows(tokenizer_.vocab_size()));
}

TEST_F(ConstraintTest, TextWithoutAChoiceIsOffered) {
  const auto constraint = constrain({schema_});
  EXPECT_THAT(constraint->jump_forward(),
              testing::ElementsAreArray(tokenizer_.encode(R"({"count": )", false)));
  feed(*constraint, R"({"count": 1)");
  EXPECT_TRUE(constraint->jump_forward().empty());
}

TEST_F(ConstraintTest, AnInterruptionEndsOnlyItsOwnOutput) {
  const auto constraint = constrain({schema_});
  constraint->interrupt();
  EXPECT_FALSE(constraint->allowed());
  EXPECT_TRUE(matches({schema_}, R"({"count": 3})"));
}

TEST_F(ConstraintTest, ABudgetClosesTheReasoning) {
  const int tokens = static_cast<int>(tokenizer_.encode("1 2 3", false).size());
  for (const Thinking start : {Thinking::kOpen, Thinking::kMayOpen}) {
    const auto constraint = constrain({{}, start, tokens});
    EXPECT_TRUE(feed(*constraint, start == Thinking::kOpen ? "" : "<think>") &&
                feed(*constraint, "1 2 3"));
    EXPECT_EQ(run_on(*constraint), "\n</think>");
    EXPECT_TRUE(feed(*constraint, "and a long answer <think> of many tokens"));
  }
  EXPECT_TRUE(matches({{}, Thinking::kOpen, 12}, "a</think>and a long answer of many tokens"));
  EXPECT_TRUE(matches({{}, Thinking::kMayOpen, 0}, "an answer without reasoning"));
}

TEST(TokenMask, OverwritesWhatItForbids) {
  const std::array<std::uint32_t, 3> words = {0, 0xfffffffd, 0b10};
  std::vector<float> values(67, 1);
  TokenMask{words}.overwrite(values, 0);
  for (int token = 0; token < 67; ++token) {
    EXPECT_EQ(values[token], token == 32 || (token > 33 && token < 64) || token == 65 ? 1 : 0)
        << token;
  }
}

}  // namespace
}  // namespace tandem
