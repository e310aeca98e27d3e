#include "api/api_fixture.h"

namespace tandem {
namespace {

using testing::HasSubstr;

constexpr const char* kTools = R"("tools": [{"type": "function", "function": {"name": "f",
    "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}}}])";
constexpr std::string_view kCall =
    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>";

class ToolsTest : public ApiTest {
 protected:
  void say(std::string_view text) {
    std::vector<TokenId> tokens = bytes_of(text);
    tokens.push_back(kEos);
    engine_.play({.tokens = tokens, .tokens_per_event = 3});
  }

  // The whole reply's choice, once the streamed one has been found to add up to it.
  Json choice_for(const std::string& fields) {
    const TestReply reply = post(kChat, body_for(kChat, "{" + fields + "}", false));
    EXPECT_EQ(reply.status, 200) << reply.body;
    const Json whole = Json::parse(reply.body)["choices"][0];
    std::string content;
    std::string reasoning;
    std::vector<std::string> arguments;
    const std::vector<Json> chunks =
        parse_stream(post(kChat, body_for(kChat, "{" + fields + "}", true)).body);
    for (const Json& chunk : chunks) {
      const Json& delta = chunk["choices"][0]["delta"];
      if (delta["content"].is_string()) content += delta["content"].get<std::string>();
      reasoning += delta.value("reasoning_content", "");
      for (const Json& call : delta.value("tool_calls", Json::array())) {
        EXPECT_EQ(call.contains("id"), call["index"] == arguments.size());
        EXPECT_EQ(call.contains("id"), call["function"].contains("name"));
        if (call.contains("id")) arguments.emplace_back();
        arguments.back() += call["function"]["arguments"].get<std::string>();
      }
    }
    const Json& message = whole["message"];
    EXPECT_EQ(message["content"], content.empty() && !arguments.empty() ? Json() : Json(content));
    EXPECT_EQ(message.value("reasoning_content", ""), reasoning);
    EXPECT_EQ(message.value("tool_calls", Json::array()).size(), arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i)
      EXPECT_EQ(message["tool_calls"][i]["function"]["arguments"], arguments[i]);
    EXPECT_EQ(whole["finish_reason"], chunks.back()["choices"][0]["finish_reason"]);
    return whole;
  }

  Rules rules_for(const std::string& fields) {
    say("x");
    choice_for(fields);
    return engine_.requests().front().rules;
  }
};

TEST_F(ToolsTest, TwoCallsGetDistinctIds) {
  start();
  say(fmt::format("{0}\n{0}", kCall));
  const Json choice = choice_for(kTools);
  const Json& calls = choice["message"]["tool_calls"];
  ASSERT_EQ(calls.size(), 2);
  EXPECT_NE(calls[0]["id"], calls[1]["id"]);
  EXPECT_EQ(calls[1]["type"], "function");
  EXPECT_EQ(calls[1]["function"], Json({{"name", "f"}, {"arguments", R"({"n": 1})"}}));
  EXPECT_EQ(choice["finish_reason"], "tool_calls");
  EXPECT_EQ(choice_for(fmt::format(R"({}, "tool_choice": "none")", kTools))["message"]["content"],
            fmt::format("{0}\n{0}", kCall));
}

TEST_F(ToolsTest, ACallThatIsCutEndsWithLength) {
  start();
  const std::string text = fmt::format("Wait.\n{}", kCall);
  say(text);
  for (std::size_t tokens = 5; tokens <= text.size(); ++tokens) {
    const Json choice = choice_for(fmt::format(R"({}, "max_tokens": {})", kTools, tokens));
    EXPECT_EQ(choice["finish_reason"], "length");
    // Here the marker takes several tokens, and a part of it may still be prose.
    EXPECT_EQ(choice["message"]["content"],
              tokens < text.find('>') + 1 ? text.substr(0, tokens) : "Wait.");
  }
}

TEST_F(ToolsTest, ReasoningFollowsFromWhereThePromptEnds) {
  write("chat_template.jinja",
        "{% for m in messages %}{{ m.reasoning_content }}/{{ m.content }}{% endfor %}"
        "{{ '<think></think>' if enable_thinking is false else opening }}");
  start({}, {.thinking_budget = 9});
  say("Hm.</think>\n\nYes.");
  const std::string opened = R"("chat_template_kwargs": {"opening": "<think>\n"})";
  EXPECT_EQ(choice_for(opened)["message"]["reasoning_content"], "Hm.");
  EXPECT_EQ(choice_for(opened)["message"]["content"], "Yes.");
  EXPECT_EQ(rules_for(opened).thinking, Thinking::kOpen);
  EXPECT_EQ(rules_for("").thinking, Thinking::kMayOpen);
  EXPECT_FALSE(rules_for(R"("chat_template_kwargs": {"enable_thinking": false})").active());
  EXPECT_EQ(rules_for("").thinking_budget, 9);
  EXPECT_EQ(rules_for(R"("thinking_budget": 0)").thinking_budget, 0);
  EXPECT_FALSE(rules_for(R"("thinking_token_budget": -1)").active());
  rules_for(R"("messages": [{"role": "assistant", "reasoning": "a", "content": "b"},
                            {"role": "assistant", "reasoning_content": "c", "content": "d"}])");
  EXPECT_EQ(engine_.requests().front().prompt, bytes_of("a/bc/d"));
}

TEST_F(ToolsTest, OnlyChoicesThatPromiseSomethingGetAGrammar) {
  start();
  const auto grammar = [&](const char* more) {
    return rules_for(fmt::format("{}{}", kTools, more)).grammar;
  };
  EXPECT_EQ(grammar(""), "");
  const std::string calls = grammar(R"(, "tool_choice": "required")");
  EXPECT_THAT(calls, HasSubstr("<tool_call>"));
  EXPECT_THAT(grammar(R"(, "tool_choice": {"type": "function", "function": {"name": "f"}})"),
              HasSubstr("<tool_call>"));
  const std::string answer = R"(, "response_format": {"type": "json", "value": {"const": 42}})";
  EXPECT_THAT(grammar(answer.c_str()),
              testing::AllOf(HasSubstr("<tool_call>"), HasSubstr(R"("42")")));
  EXPECT_EQ(grammar((answer + R"(, "tool_choice": "required")").c_str()), calls);
}

TEST_F(ToolsTest, ATemplateThatKnowsNoToolsGetsThemAsText) {
  engine_.raise_context(4096);
  write("chat_template.jinja", "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}");
  start();
  rules_for(fmt::format(R"({}, "messages": [{{"role": "user", "content": "hi"}},
      {{"role": "assistant", "tool_calls": [{{"function": {{"name": "f", "arguments": "{{\"n\": 1}}"}}}}]}},
      {{"role": "tool", "content": "<end>"}}, {{"role": "tool", "content": "3"}}])",
                        kTools));
  const std::vector<TokenId> prompt = engine_.requests().front().prompt;
  const std::string text(prompt.begin(), prompt.end());
  EXPECT_THAT(text,
              testing::AllOf(testing::StartsWith("[system]"), HasSubstr(R"("required":["n"])")));
  EXPECT_THAT(text, testing::EndsWith(fmt::format(
                        "[user]hi[assistant]{}[user]<tool_response>\n<end>\n</tool_response>\n"
                        "<tool_response>\n3\n</tool_response>",
                        kCall)));
}

TEST_F(ToolsTest, LlamasTemplateGetsOneCallATurn) {
  write("chat_template.jinja",
        R"({# <|start_header_id|> "parameters" #}{% for m in messages %}[{{ m.content }})"
        "{% for call in m.tool_calls or [] %}{{ call.function.name }}{% endfor %}]{% endfor %}");
  start();
  rules_for(R"("messages": [{"role": "assistant", "tool_calls": [
      {"id": "1", "function": {"name": "f"}}, {"id": "2", "function": {"name": "g"}}]},
      {"role": "tool", "tool_call_id": "2", "content": "G"}, {"role": "tool", "tool_call_id": "1", "content": "F"},
      {"role": "user", "content": "so"}])");
  EXPECT_EQ(engine_.requests().front().prompt, bytes_of("[f][F][g][G][so]"));
}

TEST_F(ToolsTest, OnlyReasoningCanBeContinuedUnderAGrammar) {
  write("chat_template.jinja", "{{ opening }}{{ messages[0].content }}{# </think> #}");
  start();
  const auto fields = [](const char* content, const char* opening) {
    return fmt::format(
        R"("continue_final_message": true, "response_format": {{"type": "json_object"}},
        "messages": [{{"role": "assistant", "content": {}}}], "chat_template_kwargs": {{"opening": "{}"}})",
        content, opening);
  };
  EXPECT_EQ(rules_for(fields(R"("<think>a")", "")).thinking, Thinking::kOpen);
  EXPECT_EQ(rules_for(fields(R"([{"type": "text", "text": "<think>a"}])", "")).thinking,
            Thinking::kOpen);
  EXPECT_EQ(rules_for(fields(R"("a long thought")", "<think>")).thinking, Thinking::kOpen);
  EXPECT_EQ(
      post(kChat, body_for(kChat, "{" + fields(R"("<think>a</think>{")", "") + "}", false)).status,
      400);
}

TEST_F(ToolsTest, AStreamCanSayWhichTokensWereDrafted) {
  start();
  engine_.play({.tokens = bytes_of("abcd"), .tokens_per_event = 3, .accepts_drafts = true});
  std::string marked;
  for (const Json& chunk : parse_stream(
           post(kChat, body_for(kChat, R"({"stream_options": {"include_drafted": true}})", true))
               .body)) {
    if (chunk["choices"][0]["drafted"])
      marked += chunk["choices"][0]["delta"]["content"].get<std::string>();
  }
  EXPECT_EQ(marked, "ab");
}

}  // namespace
}  // namespace tandem
