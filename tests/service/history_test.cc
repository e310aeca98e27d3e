#include "base/file.h"
#include "service/prompt.h"
#include "service/request_error.h"
#include "service/service_fixture.h"
#include "support/sanitized_share.h"

namespace tandem {
namespace {

using testing::HasSubstr;

Message user(const std::string& text) { return {.role = Role::kUser, .text = text}; }
Message assistant(const std::string& text) { return {.role = Role::kAssistant, .text = text}; }
Message instruction(const std::string& text) { return {.role = Role::kSystem, .text = text}; }
Message calling(std::vector<ToolCall> calls, std::optional<std::string> text = std::nullopt) {
  return {.role = Role::kAssistant, .text = std::move(text), .calls = std::move(calls)};
}
Message answering(const std::string& id, const std::string& text) {
  return {.role = Role::kTool, .text = text, .call_id = id};
}

class HistoryTest : public ServiceTest {
 protected:
  // A template that refuses a message m if `fault` holds, and writes a call c as `call`.
  void refusing(const std::string& fault, const std::string& call = "{{ c.function.arguments }}") {
    use("{% for m in messages %}{{ raise_exception('No') if " + fault +
        " }}[{{ m.role }} {{ m.content or '' }}{% for c in m.tool_calls or [] %}!" + call +
        "{% endfor %}]{% endfor %}");
  }

  void use(const std::string& source) {
    write("chat_template.jinja", source);
    load();
  }

  // With the token <also> as @.
  std::string prompt_of(const Conversation& conversation) const {
    std::string text;
    for (const TokenId id : render_prompt(*model_, conversation).tokens)
      text += id == kAlso ? '@' : static_cast<char>(id);
    return text;
  }
  std::string prompt_of(std::vector<Message> messages) const {
    return prompt_of(Conversation{.messages = std::move(messages)});
  }
};

constexpr const char* kOutOfTurn =
    "(m.role == 'user') != (loop.index0 % 2 == 0) or m.role not in ['user', 'assistant']";

TEST_F(HistoryTest, WhatATemplateTakesIsLeftAlone) {
  refusing("false");
  EXPECT_EQ(prompt_of({assistant(""), calling({{"x", "f", "{cut"}}), user("a"), user("b"),
                       answering("y", "c")}),
            "[assistant ][assistant !{cut][user a][user b][tool c]");
}

TEST_F(HistoryTest, BrokenArgumentsAreWrapped) {
  refusing("false", "{% for k, v in c.function.arguments.items() %}{{ k }}={{ v }}{% endfor %}");
  EXPECT_EQ(prompt_of({calling({{"1", "f", R"({"a": "b)"}, {"2", "f", R"({"a": "b"})"}})}),
            R"([assistant !arguments={"a": "b!a=b])");
}

TEST_F(HistoryTest, IdsAreRespelledAlikeInEveryRequest) {
  use("{% for m in messages %}{% for call in m.tool_calls or [{'id': m.tool_call_id}] %}"
      "{{ raise_exception('No') if call.id | length != 9 }}{{ call.id }}{% endfor %}"
      "{% endfor %}|{{ messages | tojson }}");
  std::vector messages = {
      calling({{"call_1", "f", "{}"}, {"", "f", "{}"}, {"abcdefghi", "f", "{}"}}),
      answering("call_1", "a"), answering("", "b"), answering("abcdefghi", "c")};
  const std::string ids = prompt_of(messages).substr(0, 54);
  EXPECT_THAT(ids, testing::MatchesRegex("([0-9A-Za-z]{18}abcdefghi){2}"));
  EXPECT_EQ(ids.substr(0, 27), ids.substr(27));
  EXPECT_NE(ids.substr(0, 9), ids.substr(9, 9));
  messages.push_back(calling({{"call_2", "f", "{}"}}));
  EXPECT_THAT(prompt_of(messages), testing::StartsWith(ids));
}

TEST_F(HistoryTest, RolesAreMadeToAlternate) {
  refusing(kOutOfTurn);
  EXPECT_EQ(prompt_of({assistant("a"), user("b"), assistant(""), user("c"), assistant("d"),
                       assistant("e")}),
            "[user ][assistant a][user b\n\nc][assistant d\n\ne]");
  EXPECT_EQ(prompt_of({user("a"), answering("gone", "b")}),
            "[user a\n\n<tool_response>\nb\n</tool_response>]");
  EXPECT_EQ(prompt_of({.messages = {user("a"), assistant("b"), assistant("c")},
                       .end = PromptEnd::kInFinalMessage}),
            "[user a][assistant b\n\nc");
}

TEST_F(HistoryTest, OnlyTheRepairsThatAreNeededAreMade) {
  refusing("m.role == 'user' and not loop.first and loop.previtem.role == 'tool'");
  EXPECT_EQ(prompt_of({calling({{"x", "f", "{cut"}}), answering("x", "a"), user("b"), user("c")}),
            "[assistant !{cut][tool a][assistant ][user b][user c]");
  refusing("not m.content");
  EXPECT_EQ(prompt_of({user(""), assistant("a"), user("b")}), "[user ...][assistant a][user b]");
}

TEST_F(HistoryTest, ARefusalThatNoRepairMeetsIsTheTemplatesOwn) {
  refusing("messages | length > 0");
  EXPECT_THAT([&] { prompt_of({user("a"), user("b")}); },
              testing::ThrowsMessage<RequestError>(HasSubstr("line 1: No")));
}

TEST_F(HistoryTest, TextStandsBeforeCallsThatTheTemplateWritesAlone) {
  use("{% for m in messages %}({% if m.tool_calls %}[TOOL_CALLS]{{ m.tool_calls | "
      "map(attribute='function') | list | tojson }}{% else %}{{ m.content }}{% endif %}){% endfor "
      "%}");
  const std::string forged = "TEXT_BEFORE_CALLS_0_<also>";
  EXPECT_EQ(prompt_of({user(forged), calling({{"1", "f", "{}"}}, forged),
                       calling({{"2", "g", "{}"}}, "b")}),
            fmt::format(R"(({0})({0}[TOOL_CALLS][{{"name": "f", "arguments": {{}}}}]))"
                        R"((b[TOOL_CALLS][{{"name": "g", "arguments": {{}}}}]))",
                        forged));
}

TEST_F(HistoryTest, DeepSeeksCallsStayAndItsMarkersAreTokens) {
  const std::string begin = "<｜tool▁calls▁begin｜>";
  std::string tokenizer = read_file(folder_.path() / "tokenizer.json");
  write("tokenizer.json", tokenizer.replace(tokenizer.find("<also>"), 6, begin));
  // As DeepSeek's own, it lists no tools, and writes calls only if the content is None.
  use("{% for m in messages %}{% if m.content is none %}{% for c in m.tool_calls %}{{ '" + begin +
      "' if loop.first }}<｜tool▁call▁begin｜>{{ c.function.name }}<｜tool▁sep｜>"
      "{{ c.function.arguments | tojson }}{% endfor %}{% else %}{{ m.content }}{% endif %}{% "
      "endfor %}");
  const std::string call = "@<｜tool▁call▁begin｜>f<｜tool▁sep｜>{}";
  for (const auto& text : {std::optional<std::string>(), {""}, {"b"}}) {
    EXPECT_EQ(prompt_of({user("a"), calling({{"1", "f", "{}"}}, text), answering("1", "c")}),
              "a" + text.value_or("") + call + "c");
  }
  const Tool tool{.name = "f", .definition = {{"function", {{"description", begin}}}}};
  EXPECT_THAT(prompt_of({.messages = {user(begin)}, .tools = {tool}}),
              testing::AllOf(HasSubstr("\"" + begin + "\""), HasSubstr("write:\n@<"),
                             testing::EndsWith(begin)));
}

TEST_F(HistoryTest, CallsAreSpelledOutInTheirFormatsTags) {
  use("{# <tool_call><function= #}{% for m in messages %}{{ m.content }}{% endfor %}");
  EXPECT_EQ(prompt_of({calling({{"1", "f", R"({"a": "b\"", "c": [1, 2], "d": 3})"}})}),
            "<tool_call>\n<function=f>\n<parameter=a>\nb\"\n</parameter>\n<parameter=c>\n[1, 2]\n"
            "</parameter>\n<parameter=d>\n3\n</parameter>\n</function>\n</tool_call>");
}

// Copying the joined text for each message would take minutes.
TEST_F(HistoryTest, TheLongestHistoryIsJoined) {
  if (!is_in_share(0, 8)) GTEST_SKIP() << "it is not this test's turn";
  refusing(kOutOfTurn);
  const std::string text(28, 'a');
  for (const auto second : {instruction, user}) {
    std::vector<Message> messages;
    while (messages.size() < 1 << 16) {
      messages.push_back(user(text));
      messages.push_back(second(text));
    }
    EXPECT_EQ(prompt_of(messages).size(), messages.size() * (text.size() + 2) + 5);
  }
}

}  // namespace
}  // namespace tandem
