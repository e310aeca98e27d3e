#include <nlohmann/json.hpp>

#include "base/file.h"
#include "text/chat_template.h"
#include "text/reply/reply_parser.h"
#include "text/tiny_checkpoint.h"

namespace tandem {
namespace {

using chat::FoundFormat;

class CallProbeTest : public TinyCheckpoint {
 protected:
  const ChatHabits& load(std::string_view source) {
    write("chat_template.jinja", source);
    tokenizer_.emplace(checkpoint_);
    return template_.emplace(checkpoint_, *tokenizer_).habits();
  }

  // `call` is Jinja, with the call as c and its function as f.
  const ChatHabits& load_calls(const std::string& before, const std::string& call,
                               const std::string& between, const std::string& after) {
    return load(
        "{{ tools | tojson }}{% for m in messages %}<|{{ m.role }}|>{{ m.content or '' }}"
        "{% if m.tool_calls %}" +
        before + "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{{ '" + between +
        "' if not loop.last }}{% endfor %}" + after + "{% endif %}</s>{% endfor %}");
  }

  // As "answer|name(arguments)...". The text comes a byte at a time.
  std::string read(std::string_view text) const {
    const Json tools = Json::parse(R"([{"function": {"name": "f", "parameters": {"properties":
        {"code": {"type": "string"}, "n": {"type": "integer"}}}}}])");
    ReplyParser parser(
        {.tools = std::make_shared<ToolSet>(tools), .format = template_->habits().call_format});
    ReplyPart part;
    for (const char& letter : text) parser.push({&letter, 1}, part);
    parser.finish(false, part);
    std::string result = part.text + "|";
    for (const CallPart& call : part.calls) result += call.name + "(" + call.arguments + ")";
    return result;
  }

  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> template_;
};

TEST_F(CallProbeTest, DerivesJsonInAList) {
  const ChatHabits& habits =
      load_calls("<calls>[", R"({"{{ f.name }}": {{ f.arguments | tojson }}})", ", ", "]</calls>");
  EXPECT_EQ(habits.call_format_source, FoundFormat::kDerived);
  EXPECT_THAT(habits.call_format->syntax,
              testing::FieldsAre("<calls>[", R"({")", R"(": )", "}", ", ", "]</calls>"));
  EXPECT_EQ(read("So.\n<calls>[ {\"f\":{\"n\": 1}},\n{\"g\": {}}]</calls>"),
            R"(So.|f({"n": 1})g({}))");
  EXPECT_EQ(read("Use <calls> tags."), "Use <calls> tags.|");
}

TEST_F(CallProbeTest, ReadsAnyIdOrIndex) {
  load_calls("",
             "<|call|>{{ c.id }}<|name|>tools.{{ f.name }}:{{ loop.index0 }}<|with|>"
             "{{ f.arguments | tojson }}",
             "", "");
  EXPECT_EQ(read("<|call|>a-7<|name|>tools.f:12<|with|>{}<|call|>b<|name|>tools.g.h:13<|with|>{}"),
            "|f({})g.h({})");
}

TEST_F(CallProbeTest, DerivesTagsInSpiteOfAKnownMarker) {
  const ChatHabits& habits = load_calls(
      "",
      "<tool_call>{{ f.name }}\n{% for k, v in f.arguments | items %}<key>{{ k }}</key>\n"
      "<value>{{ v if v is string else v | tojson }}</value>\n{% endfor %}</tool_call>",
      "\\n", "");
  EXPECT_EQ(habits.call_format_source, FoundFormat::kDerived);
  EXPECT_THAT(habits.call_format->tags, testing::FieldsAre("<key>", "</key>\n<value>", "</value>",
                                                           "\n", "</tool_call>", "", ""));
  EXPECT_EQ(read("<tool_call>f\n<key>code</key><value>\n007</value>\n<key>n</key>\n<value>7</value>"
                 "</tool_call>\n<tool_call>g</tool_call>"),
            R"(|f({"code":"\n007","n":7})g({}))");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": {}}</tool_call>)"), "|f({})");
  EXPECT_EQ(read("Use <tool_call> tags here."), "Use <tool_call> tags here.|");
}

TEST_F(CallProbeTest, TakesOneCallATurnIfTheTemplateDoes) {
  const ChatHabits& habits = load_calls(
      "", "{% if loop.first %}<run>{{ f.name }} {{ f.arguments | tojson }}{% endif %}", "", "");
  EXPECT_TRUE(habits.call_format->one_call_a_turn);
  EXPECT_EQ(read("<run>f {}"), "|f({})");
}

TEST_F(CallProbeTest, SaysIfItCannotTell) {
  const auto source_of = [&](const std::string& call) {
    return load_calls("", call, "", "").call_format_source;
  };
  EXPECT_EQ(
      source_of("<run>{{ f.name }}({% for k, v in f.arguments | items %}{{ k }}={{ v | tojson }}"
                ",{% endfor %})"),
      FoundFormat::kUnknown);
  EXPECT_EQ(source_of("{{ f.name }} {{ f.arguments | tojson }}"), FoundFormat::kUnknown);
  EXPECT_EQ(source_of("</s><run>{{ f.name }} {{ f.arguments | tojson }}"), FoundFormat::kUnknown);
  EXPECT_EQ(source_of(""), FoundFormat::kUnknown);
  EXPECT_EQ(template_->habits().call_format, &call_formats::hermes());
  EXPECT_EQ(load("{{ messages[0].content }}").call_format_source, FoundFormat::kOurs);
}

TEST_F(CallProbeTest, KnowsThePublishedTemplates) {
  using namespace call_formats;
  const auto folder = std::filesystem::path(TANDEM_FIXTURES) / "../../../shared/chat-templates";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "the published templates are not here";
  const auto habits_of = [&](const std::string& name) {
    return load(read_file(folder / (name + ".jinja")));
  };
  for (const auto& [name, format] : {std::pair("Qwen-Qwen2.5-7B-Instruct", &hermes),
                                     {"Qwen-Qwen3-0.6B", hermes},
                                     {"Qwen3.5-4B", qwen_xml},
                                     {"Qwen3-Coder", qwen_xml},
                                     {"meta-llama-Llama-3.2-3B-Instruct", llama},
                                     {"mistralai-Mistral-Nemo-Instruct-2407", mistral},
                                     {"deepseek-ai-DeepSeek-V3.1", deepseek},
                                     {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", deepseek_fenced},
                                     {"openai-gpt-oss-120b", harmony},
                                     {"google-gemma-4-31B-it", gemma4},
                                     {"HuggingFaceTB-SmolLM3-3B", hermes},
                                     {"microsoft-Phi-3.5-mini-instruct", hermes}}) {
    const ChatHabits habits = habits_of(name);
    EXPECT_EQ(habits.call_format, &format()) << name;
    EXPECT_NE(habits.call_format_source, FoundFormat::kUnknown) << name;
  }
  EXPECT_EQ(habits_of("GLM-4.6").call_format_source, FoundFormat::kDerived);
}

}  // namespace
}  // namespace tandem
