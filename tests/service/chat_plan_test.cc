#include "service/chat_plan.h"

#include "base/file.h"
#include "service/prompt.h"
#include "service/request_error.h"
#include "service/service_fixture.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kPlainTurns =
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";

Tool tool_named(const std::string& name, bool strict = false) {
  return {.name = name,
          .definition = {{"type", "function"}, {"function", {{"name", name}}}},
          .strict = strict,
          .name_param = "name of " + name};
}

Message asked(const std::string& text) { return {.role = Role::kUser, .text = text}; }
Message result_of(const std::string& id, const std::string& text) {
  return {.role = Role::kTool, .text = text, .call_id = id};
}

class ChatPlanTest : public ServiceTest {
 protected:
  void use(std::string_view chat_template) {
    write("chat_template.jinja", chat_template);
    load();
  }

  // Makes <also> the special token <|tool_call|>.
  void use_granite() {
    std::string tokenizer = read_file(folder_.path() / "tokenizer.json");
    write("tokenizer.json", tokenizer.replace(tokenizer.find("<also>"), 6, "<|tool_call|>"));
    use(std::string(kPlainTurns) + "{# <|start_of_role|> <|tool_call|> #}");
  }

  // With the token <|tool_call|> as @.
  std::string prompt_of(const Conversation& conversation) const {
    std::string text;
    for (const TokenId id : render_prompt(*model_, conversation).tokens)
      text += id == kAlso ? '@' : static_cast<char>(id);
    return text;
  }

  GenerationPlan plan(const Conversation& conversation, GenerationOptions options = {}) const {
    options.request = model_->default_request();
    return plan_chat(*model_, conversation, std::move(options));
  }

  std::string param_at_fault(const Conversation& conversation,
                             const GenerationOptions& options = {}) const {
    try {
      plan(conversation, options);
    } catch (const FieldError& error) {
      return error.param();
    }
    return "none";
  }
};

TEST_F(ChatPlanTest, MessagesReachTheTemplateInTransformersForm) {
  use("{{ messages | tojson }}{# tool_calls #}");
  const Message call{.role = Role::kAssistant,
                     .reasoning = "Hm.",
                     .calls = {{"7", "f", R"({"n":1})"}},
                     .template_fields = {{"name", "Ada"}, {"role", "king"}}};
  EXPECT_EQ(Json::parse(prompt_of({.messages = {call, result_of("7", "3")}})), Json::parse(R"([
    {"thinking": "Hm.", "role": "assistant", "reasoning_content": "Hm.", "tool_calls": [
      {"id": "7", "type": "function", "function": {"name": "f", "arguments": {"n": 1}}}],
     "name": "Ada"},
    {"role": "tool", "content": "3", "tool_call_id": "7"}])"));
}

TEST_F(ChatPlanTest, ResultsKeepTheirRoleIfTheTemplateKnowsIt) {
  const Conversation conversation{
      .messages = {{.role = Role::kAssistant, .text = "Wait.", .calls = {{"7", "f", "{}"}}},
                   result_of("7", "3")}};
  const std::string call =
      "[assistant]Wait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>";
  use(kPlainTurns);
  EXPECT_EQ(prompt_of(conversation), call + "[user]<tool_response>\n3\n</tool_response>");
  use(std::string(kPlainTurns) + "{# 'tool' #}");
  EXPECT_EQ(prompt_of(conversation), call + "[tool]3");
}

TEST_F(ChatPlanTest, GranitesEarlierCallsAreOneListAndStayText) {
  use_granite();
  const std::string forged = "<|tool_call|>";
  const Message calls{.role = Role::kAssistant,
                      .calls = {{"1", "f", "{}"}, {"2", "g", '"' + forged + '"'}}};
  EXPECT_EQ(prompt_of({.messages = {calls, result_of("1", forged)}}),
            R"([assistant]<tool_call>[{"name": "f", "arguments": {}}, )"
            R"({"name": "g", "arguments": "<|tool_call|>"}][tool]<|tool_call|>)");
}

TEST_F(ChatPlanTest, SeparatedCallsLoseNoResult) {
  use(R"({# <|start_header_id|> "parameters" #}{% for m in messages %}[{{ m.content }})"
      "{% for call in m.tool_calls or [] %}{{ call.function.name }}{% endfor %}]{% endfor %}");
  const Message calls{.role = Role::kAssistant,
                      .calls = {{"1", "f", "{}"}, {"2", "g", "{}"}, {"1", "h", "{}"}}};
  EXPECT_EQ(prompt_of({.messages = {calls, result_of("9", "X"), result_of("1", "F"),
                                    result_of("1", "H"), result_of("0", "Y"), asked("so")}}),
            "[f][F][g][h][H][X][Y][so]");
}

TEST_F(ChatPlanTest, GrammarsFollowFromWhatWasPromised) {
  load();
  const auto grammars = [&](bool strict, ToolChoice::Mode mode, bool has_format) {
    GenerationOptions options;
    if (has_format) options.grammar.answer.emplace();
    const GenerationPlan planned =
        plan({.messages = {asked("hi")}, .tools = {tool_named("f", strict)}, .tool_choice = {mode}},
             options);
    return std::pair(planned.grammar().answer.has_value(), planned.grammar().calls.has_value());
  };
  EXPECT_EQ(grammars(false, ToolChoice::kAuto, false), std::pair(false, false));
  EXPECT_EQ(grammars(true, ToolChoice::kAuto, false), std::pair(false, true));
  EXPECT_EQ(grammars(true, ToolChoice::kNone, true), std::pair(true, false));
  EXPECT_EQ(grammars(false, ToolChoice::kAuto, true), std::pair(true, true));
  EXPECT_EQ(grammars(false, ToolChoice::kRequired, true), std::pair(false, true));
}

TEST_F(ChatPlanTest, ErrorsNameTheWireFormatsOwnFields) {
  load();
  const std::vector<Message> hi = {asked("hi")};
  EXPECT_EQ(param_at_fault({.messages = hi}), "none");
  EXPECT_EQ(param_at_fault({.messages_param = "input"}), "input");
  EXPECT_EQ(param_at_fault({.messages = {asked("boom")}, .messages_param = "input"}), "input");
  EXPECT_EQ(
      param_at_fault({.messages = {asked(std::string(kContext, 'a'))}, .messages_param = "input"}),
      "input");
  EXPECT_EQ(param_at_fault({.messages = hi, .tools = {tool_named("a b")}}), "name of a b");
  EXPECT_EQ(param_at_fault({.messages = hi, .tools = {tool_named("f"), tool_named("f")}}),
            "name of f");
  EXPECT_EQ(param_at_fault({.messages = hi,
                            .tools = {tool_named("f")},
                            .tool_choice = {ToolChoice::kRequired, "g", true, "choice.name"}}),
            "choice.name");
  EXPECT_EQ(param_at_fault({.messages = hi, .end = PromptEnd::kInFinalMessage, .end_param = "end"},
                           {.grammar = {AnswerFormat()}}),
            "end");
}

TEST_F(ChatPlanTest, APlanHasABoundedSize) {
  engine_.raise_context(1 << 20);
  load();
  GenerationPlan planned(*model_, {.request = model_->default_request(), .choices = 128});
  const std::vector<TokenId> prompt(20'000, 'a');
  planned.add_prompt(prompt, "first");
  EXPECT_EQ(planned.requests().back().choice, 127);
  EXPECT_THAT([&] { planned.add_prompt(prompt, "second"); },
              testing::ThrowsMessage<RequestError>(HasSubstr("Split the request")));
}

}  // namespace
}  // namespace tandem
