#include "service/chat_plan.h"
#include "service/generate_blocking.h"
#include "service/prompt.h"
#include "service/request_error.h"
#include "service/request_record.h"
#include "service/service_fixture.h"

namespace tandem {
namespace {

class GenerateTest : public ServiceTest {
 protected:
  GenerateTest() {
    write("chat_template.jinja",
          "{# <think> #}{{ tools[0].function.name if tools }}{% for m in messages %}"
          "[{{ m.reasoning_content }}/{{ m.content }}"
          "{% for call in m.tool_calls or [] %}/{{ call.function | tojson }}{% endfor %}]"
          "{% endfor %}");
    load({.max_concurrent_requests = 2});
  }

  GenerationPlan plan(GenerationOptions options = {}) const {
    options.request = model_->default_request();
    return plan_chat(*model_, conversation_, std::move(options));
  }

  Conversation conversation_{
      .messages = {{.text = "hi"}},
      .tools = {{.name = "f", .definition = {{"function", {{"name", "f"}}}}}}};
};

TEST_F(GenerateTest, AReplyHasItsPartsAndGoesBackAsAMessage) {
  std::vector<TokenId> tokens = bytes_of(
      R"(<think>Hm.</think>Wait.<tool_call>{"name": "f", "arguments": {"n": 1}}</tool_call>)");
  tokens.push_back(kEos);
  engine_.play({.tokens = tokens, .tokens_per_event = 5});
  std::size_t deltas = 0;
  int ids = 0;
  const auto count = [&](const Reply& delta) {
    ++deltas;
    for (const ReplyCall& call : delta.calls) ids += call.id.empty() ? 0 : 1;
  };
  const std::vector<Reply> replies =
      generate_blocking(plan({.choices = 2, .streamed = true}), {.on_delta = count});
  ASSERT_EQ(replies.size(), 2);
  EXPECT_EQ(deltas, 2 * tokens.size());
  EXPECT_EQ(ids, 2);
  for (const Reply& reply : replies) {
    EXPECT_EQ(reply.end, ReplyEnd::kToolCalls);
    EXPECT_EQ(reply.tokens.size(), tokens.size());
    ASSERT_EQ(reply.calls.size(), 1);
    EXPECT_THAT(reply.calls[0].id, testing::MatchesRegex("[0-9A-Za-z]{9}"));
  }
  EXPECT_NE(replies[0].calls[0].id, replies[1].calls[0].id);

  conversation_.messages.push_back(replies[0].to_message());
  EXPECT_EQ(render_prompt(*model_, conversation_).text,
            R"(f[/hi][Hm./Wait./{"name": "f", "arguments": {"n": 1}}])");
}

TEST_F(GenerateTest, AStopStringCancelsTheRequest) {
  engine_.play({.tokens = bytes_of("one two"), .ending = ScriptedEngine::Ending::kHang});
  const Reply reply = generate_blocking(plan({.text = {.stop = {" t"}}})).front();
  EXPECT_EQ(reply.text, "one");
  EXPECT_EQ(reply.end, ReplyEnd::kStopString);
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_F(GenerateTest, ACallerThatStopsKeepsWhatHasCome) {
  engine_.play({.tokens = bytes_of("one"), .ending = ScriptedEngine::Ending::kHang});
  std::string seen;
  const Reply reply =
      generate_blocking(plan({.streamed = true}),
                        {.on_delta = [&](const Reply& delta) { seen += delta.text; },
                         .should_stop = [&] { return seen == "one"; }})
          .front();
  EXPECT_EQ(reply.text, "one");
  EXPECT_EQ(reply.end, std::nullopt);
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_F(GenerateTest, TheEnginesRefusalOrFailureLeavesNothingRunning) {
  const auto run = [&] { generate_blocking(plan({.choices = 2})); };
  engine_.play({.ending = ScriptedEngine::Ending::kHang, .capacity = 1});
  EXPECT_THAT(run, testing::ThrowsMessage<Error>(testing::HasSubstr("no room")));
  EXPECT_TRUE(engine_.reaches_alive(0));
  engine_.play({.ending = ScriptedEngine::Ending::kError});
  EXPECT_THAT(run, testing::ThrowsMessage<Error>(testing::HasSubstr("the script broke")));
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_F(GenerateTest, AdmissionCountsChoices) {
  const auto traffic = std::make_shared<Traffic>(model_->limits());
  const auto refusal = [&]() -> std::optional<Refusal> {
    try {
      RequestRecord(traffic, true).admit(&engine_);
    } catch (const RequestError& error) {
      return error.refusal();
    }
    return std::nullopt;
  };
  RequestRecord open(traffic, true);
  EXPECT_EQ(refusal(), std::nullopt);
  open.begin(plan({.choices = 2}).requests(), 2);
  EXPECT_EQ(refusal(), Refusal::kOverloaded);
  open.end(Outcome::kSuccess);
  EXPECT_EQ(refusal(), std::nullopt);
  traffic->draining = true;
  EXPECT_EQ(refusal(), Refusal::kUnavailable);
}

}  // namespace
}  // namespace tandem
