#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/draws.h"
#include "support/sanitized_share.h"
#include "text/reply/reply_parser.h"
#include "text/utf8.h"

namespace tandem {
namespace {

using namespace call_formats;
using Format = const CallFormat& (*)();

constexpr std::array kFormats = {hermes,   qwen_xml,        llama,   mistral, mistral_named,
                                 deepseek, deepseek_fenced, granite, gemma4,  kimi,
                                 phi4,     deepseek_dsml};

ReplyForm form_of(Format format, Thinking thinking = Thinking::kMayOpen) {
  const Json tools =
      Json::parse(R"([{"function": {"name": "g"}}, {"function": {"name": "f", "parameters": {
    "$defs": {"Unit": {"enum": ["c", "f"]}},
    "properties": {"bins": {"anyOf": [{"type": "array"}, {"type": "null"}]}, "code": {"type": "string"},
                   "on": {"type": "boolean"}, "unit": {"$ref": "#/$defs/Unit"}, "n": {"type": "integer"},
                   "note": {"type": ["string", "null"]}, "loop": {"$ref": "#/properties/loop"}}}}}])");
  return {thinking, std::make_shared<ToolSet>(tools), &format()};
}

// As "reasoning|answer|name(arguments)...", with ! if the calls are whole.
std::string parse_in_pieces(const ReplyForm& form, std::string_view text, bool cut,
                            const auto& piece_size) {
  ReplyParser parser(form);
  ReplyPart whole;
  while (!text.empty()) {
    std::size_t size = 0;
    for (int left = piece_size(); left > 0 && size < text.size(); --left)
      size += first_character(text.substr(size)).size;
    ReplyPart part;
    parser.push(text.substr(0, size), part);
    whole.reasoning += part.reasoning;
    whole.text += part.text;
    for (const CallPart& call : part.calls) whole.append(call);
    text.remove_prefix(size);
  }
  parser.finish(cut, whole);
  std::string result = whole.reasoning + "|" + whole.text + "|";
  for (int index = 0; const CallPart& call : whole.calls) {
    EXPECT_EQ(call.index, index++);
    result += call.name + "(" + call.arguments + ")";
  }
  return result + (parser.made_calls() ? "!" : "");
}

std::string parse(const ReplyForm& form, std::string_view text, bool cut = false) {
  Draws draw(text.size());
  const std::string whole = parse_in_pieces(form, text, cut, [] { return 1 << 20; });
  EXPECT_EQ(parse_in_pieces(form, text, cut, [] { return 1; }), whole) << text;
  EXPECT_EQ(parse_in_pieces(form, text, cut, [&] { return draw.between(1, 9); }), whole) << text;
  return whole;
}

// As the published templates write them.
const std::vector<std::pair<Format, std::string>>& two_calls() {
  static const std::vector<std::pair<Format, std::string>> replies = {
      {hermes,
       "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"code\":\"é}\"}}\n</tool_call>\n"
       "<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>"},
      {qwen_xml,
       "<tool_call>\n<function=f>\n<parameter=code>\né}\n</parameter>\n</function>\n</tool_call>\n"
       "<tool_call>\n<function=g>\n</function>\n</tool_call>"},
      {llama,
       R"({"name": "f", "parameters": {"code":"é}"}}; {"type": "function", "name": "g", "parameters": {}})"},
      {llama,
       R"(<|python_tag|>{"name": "f", "parameters": {"code":"é}"}} {"name": "g", "parameters": {}})"},
      {mistral,
       R"([TOOL_CALLS][{"name": "f", "arguments": {"code":"é}"}, "id": "a1b2c3d4e"}, {"name": "g", "arguments": {}}])"},
      {granite,
       R"(<|tool_call|>[{"name": "f", "arguments": {"code":"é}"}}, {"arguments": {}, "name": "g"}])"},
      {granite,
       R"(<tool_call>[{"arguments": {"code":"é}"}, "name": "f"}, {"name": "g", "arguments": {}}])"},
      {mistral_named, R"([TOOL_CALLS]f[ARGS]{"code":"é}"}[TOOL_CALLS]g[ARGS]{})"},
      {deepseek,
       R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"code":"é}"}<｜tool▁call▁end｜>)"
       R"(<｜tool▁call▁begin｜>g<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>)"},
      {deepseek_fenced,
       "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"code\":\"é}"
       "\"}\n```"
       "<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>g\n```json\n{}\n```"
       "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"}};
  return replies;
}

TEST(Reply, HasTwoCallsInEveryFormat) {
  for (const auto& [format, calls] : two_calls()) {
    EXPECT_EQ(parse(form_of(format), calls), R"(||f({"code":"é}"})g({})!)");
    EXPECT_EQ(parse(form_of(format),
                    fmt::format("<think>\nHm.\n</think>\n\nOne moment.\n\n{}\nDone.", calls)),
              "Hm.|One moment.\nDone.|f({\"code\":\"é}\"})g({})!");
    ReplyForm single = form_of(format);
    single.parallel_calls = false;
    EXPECT_EQ(parse(single, calls), R"(||f({"code":"é}"})!)");
  }
}

TEST(Reply, ReadsWhatItsOwnSyntaxWrites) {
  for (const Format format : kFormats) {
    const CallSyntax& syntax = format().syntax;
    const std::string call = syntax.call("g", format().has_xml_arguments ? "" : "{}");
    EXPECT_EQ(parse(form_of(format), fmt::format("{0}{1}{2}{1}{3}", syntax.before_calls, call,
                                                 syntax.between_calls, syntax.after_calls)),
              "||g({})g({})!");
  }
}

TEST(Reply, KeepsItsProseWhereverItIsCut) {
  for (const auto& [format, calls] : two_calls()) {
    const std::size_t opener =
        format == llama && calls[0] == '{' ? 7 : calls.find_first_of(">]") + 1;
    for (std::size_t size = opener; size < calls.size(); ++size) {
      if ((calls[size] & 0xc0) == 0x80) continue;
      const std::string parsed =
          parse(form_of(format), "One moment.\n" + calls.substr(0, size), true);
      EXPECT_THAT(parsed, testing::StartsWith("|One moment.|")) << calls.substr(0, size);
    }
  }
}

TEST(Reply, TypesXmlArgumentsByTheSchema) {
  const auto arguments = [](const std::vector<std::pair<std::string, std::string>>& parameters) {
    std::string text = "<tool_call>\n<function=f>\n";
    for (const auto& [key, value] : parameters)
      text.append("<parameter=" + key + ">\n").append(value + "\n</parameter>\n");
    return parse(form_of(qwen_xml), text + "</function>\n</tool_call>");
  };
  EXPECT_EQ(arguments({{"bins", "[2,5]"}, {"code", "0042"}}),
            R"(||f({"bins":[2,5],"code":"0042"})!)");
  EXPECT_EQ(arguments({{"bins", "None"}, {"code", "42"}, {"on", "True"}, {"n", " 7 "}}),
            R"(||f({"bins":null,"code":"42","on":true,"n":7})!)");
  EXPECT_EQ(arguments({{"code", "\n  a < \"b\"\n"}, {"unit", " c "}}),
            R"(||f({"code":"\n  a < \"b\"\n","unit":"c"})!)");
  EXPECT_EQ(
      arguments({{"note", "null"}, {"note", "12"}, {"n", "many"}, {"other", "{}"}, {"loop", ""}}),
      R"(||f({"note":null,"note":"12","n":"many","other":{},"loop":""})!)");
}

TEST(Reply, ForgivesOddCalls) {
  const auto read = [](const std::string& text) { return parse(form_of(hermes), text); };
  EXPECT_EQ(read(R"(<tool_call>{"arguments": {"n": 1}, "name": "f"}</tool_call>)"),
            R"(||f({"n": 1})!)");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": "{\"n\": 1}"})"), R"(||f({"n": 1})!)");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": ""}}</tool_call>)"), "||f({})!");
  EXPECT_EQ(read(R"(<tool_call>{"name": "unknown"}</tool_call>)"), "||unknown({})!");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": {"n": 1}</tool_call>)"),
            R"(||f({"n": 1})!)");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": {"code": "</tool_call>"}})"),
            R"(||f({"code": "</tool_call>"})!)");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": {"n": )"), R"(||f({"n": ))");
}

TEST(Reply, KeepsABackslashThatEscapesNothing) {
  EXPECT_EQ(parse(form_of(hermes),
                  R"(<tool_call>{"name": "f", "arguments": {"code": "\{c} \\d \\\é \"\n\u00e9"}})"),
            R"(||f({"code": "\\{c} \\d \\\\é \"\n\u00e9"})!)");
}

TEST(Reply, ReadsPythonLiterals) {
  // The expected values are those of ast.literal_eval.
  const std::string python =
      R"({'code': 'it\'s "}" \xe9\n', 'on': True, "note": None, 'bins': (1e5, [False,],), })";
  const std::string json =
      R"({"code": "it's \"}\" \u00e9\n", "on": true, "note": null, "bins": [1e5, [false]] })";
  for (const std::string& call : {"{'name': 'f', 'arguments': " + python + "}",
                                  "{'arguments': " + python + ", 'name': 'f'}"}) {
    EXPECT_EQ(parse(form_of(hermes), "<tool_call>" + call + "</tool_call>"), "||f(" + json + ")!");
  }
  EXPECT_EQ(parse(form_of(qwen_xml),
                  "<tool_call><function=f><parameter=bins>['a', None]</parameter>"
                  "<parameter=other>(1)</parameter></function></tool_call>"),
            R"x(||f({"bins":["a", null],"other":"(1)"})!)x");
  EXPECT_EQ(reply::mended_json("{\"a\": \"C:\\users\n\tit's True\"}"),
            R"({"a": "C:\\users\n\tit's True"})");
  const std::string valid = R"x({"a" : [1E5 , true,null, "'(\\u\u00E9,]\/)"] ,  "b":-1})x";
  EXPECT_EQ(reply::mended_json(valid), valid);
}

TEST(Reply, RecoversACallWithoutItsTagsOrInACodeBlock) {
  const std::string json = R"({"name": "f", "arguments": {"n": 1}})";
  const std::string fenced = "```json\n" + json + "\n```";
  const std::string xml = "<function=f>\n<parameter=n>\n1\n</parameter>\n</function>";
  ReplyForm under_grammar = form_of(hermes);
  under_grammar.recovers_calls = false;
  for (const std::string& text : {json, "\n" + json + "\n</tool_call>", fenced}) {
    EXPECT_EQ(parse(form_of(hermes), text), R"(||f({"n": 1})!)");
    EXPECT_EQ(parse(form_of(hermes), "Write " + text), "|Write " + text + "|");
    EXPECT_EQ(parse(under_grammar, text), "|" + text + "|");
  }
  EXPECT_EQ(parse(form_of(hermes), "<tool_call>\n" + fenced + "\n</tool_call>\n```c\n```"),
            "|```c\n```|f({\"n\": 1})!");
  EXPECT_EQ(parse(form_of(hermes), fenced + "\n" + fenced), R"(||f({"n": 1})f({"n": 1})!)");
  EXPECT_EQ(parse(form_of(llama), fenced), R"(||f({"n": 1})!)");
  EXPECT_EQ(parse(form_of(qwen_xml), "Wait.\n" + xml + "\n</tool_call>\n" + xml),
            R"(|Wait.|f({"n":1})f({"n":1})!)");
  EXPECT_EQ(parse(under_grammar, xml), "|" + xml + "|");
  for (const std::string text :
       {R"({"name": "f"})", R"({"name": "Ada", "arguments": {}})", R"({"name": "f", "age": 3})",
        "```json\n[1]\n```", "```python\nf()\n```", "<function=h>\n</function>",
        "<function=f> opens it.", R"({"name": "Ad)", "```json\n"}) {
    for (const bool cut : {false, true})
      EXPECT_EQ(parse(form_of(hermes), text, cut), "|" + text + "|");
  }
}

TEST(Reply, RecoversXmlValuesWithoutTheirClosingTag) {
  const std::string start = "<tool_call>\n<function=f>\n<parameter=code>\n";
  for (const char* end :
       {"\n</function>\n</tool_call>", "</function></tool_call>", "\n</function>"}) {
    EXPECT_EQ(parse(form_of(qwen_xml), start + "a\n<parameter=n>\n7" + end),
              R"(||f({"code":"a","n":7})!)");
  }
  // A value may talk about tags.
  const std::string value = "a <parameter=n>\n<parameter=code>\n<parameter=x>\n</function> b";
  EXPECT_EQ(parse(form_of(qwen_xml), start + value + "\n</parameter>\n</function>"),
            "||f({\"code\":" + to_json_string(value) + "})!");
  ReplyForm under_grammar = form_of(qwen_xml);
  under_grammar.recovers_calls = false;
  EXPECT_EQ(parse(under_grammar, start + "a\n<parameter=n>\n</parameter>\n</function>"),
            R"(||f({"code":"a\n<parameter=n>"})!)");
}

TEST(Reply, RecoversCallsThatEndTheReasoningIfNothingFollows) {
  for (const auto& [format, calls] : two_calls()) {
    const ReplyForm form = form_of(format, Thinking::kOpen);
    const std::string thought = "Use <tool_call> tags, {so}.\n";
    for (const char* end : {"", "\n</think>\n\n"}) {
      EXPECT_EQ(parse(form, thought + calls + end),
                R"(Use <tool_call> tags, {so}.||f({"code":"é}"})g({})!)");
      EXPECT_EQ(parse(form, thought + calls + end, true), thought + calls + "||");
      EXPECT_EQ(parse(form, calls + " Or not." + end), calls + " Or not.||");
    }
    const std::string calls_in_thought = calls + "</think>";
    EXPECT_EQ(parse(form, calls_in_thought + calls), calls + R"(||f({"code":"é}"})g({})!)");
    ReplyForm under_grammar = form;
    under_grammar.recovers_calls = false;
    EXPECT_EQ(parse(under_grammar, calls_in_thought), calls + "||");
  }
  for (const std::string text : {R"(<tool_call>{"name": "unknown", "arguments": {}}</tool_call>)",
                                 R"(<tool_call>{"name": "f", "arguments": {"n")"}) {
    EXPECT_EQ(parse(form_of(hermes, Thinking::kOpen), text), text + "||");
  }
}

TEST(Reply, ReadsALongHeaderInLinearTime) {
  CallFormat counting = granite();
  std::size_t bytes_read = 0;
  counting.read_header = [&](reply::Cursor& text, const ToolSet& tools) {
    bytes_read += text.rest.size();
    return granite().read_header(text, tools);
  };
  ReplyForm form = form_of(granite);
  form.format = &counting;
  const std::string arguments = R"({"code": ")" + std::string(100'000, 'a') + R"("})";
  EXPECT_EQ(
      parse_in_pieces(form, R"(<tool_call>[{"arguments": )" + arguments + R"(, "name": "f"}])",
                      false, [] { return 4; }),
      "||f(" + arguments + ")!");
  EXPECT_LT(bytes_read, 12 * arguments.size());
}

TEST(Reply, NamesGranitesNamelessCallIfOnlyOneToolFits) {
  EXPECT_EQ(parse(form_of(granite), R"(<tool_call>[{"arguments": {"on": false, "loop": 1}}])"),
            R"(||f({"on": false, "loop": 1})!)");
  for (const char* text : {R"(<tool_call>[{"arguments": {}}])",
                           R"(<tool_call>[{"arguments": {"on": true, "other": 1}}])",
                           R"(<tool_call>[{"arguments": [1]}])", R"(<tool_call>[{"on": true}])"}) {
    EXPECT_EQ(parse(form_of(granite), text), std::string("|") + text + "|");
  }
}

TEST(Reply, LeavesWhatIsNoCallInTheAnswer) {
  for (const char* text : {"Use <tool_call> tags. ", "<tool_call>{\"name\": 3}</tool_call>",
                           "a <tool", " <b>\n\n", "<tool_call>"}) {
    EXPECT_EQ(parse(form_of(hermes), text), std::string("|") + text + "|");
  }
  for (const char* text : {R"({"name": "Ada", "age": 36})", "int main() { return 0; }", "{"}) {
    EXPECT_EQ(parse(form_of(llama), text), std::string("|") + text + "|");
  }
  ReplyForm formatted = form_of(llama);
  formatted.calls_follow_prose = false;
  EXPECT_EQ(parse(formatted, R"({"a": {"name": "g"}})"), R"(|{"a": {"name": "g"}}|)");
  EXPECT_EQ(parse({}, "<think>a</think>" + two_calls()[0].second),
            "|<think>a</think>" + two_calls()[0].second + "|");
}

TEST(Reply, SetsReasoningApart) {
  const std::string call = two_calls()[0].second;
  EXPECT_EQ(parse(form_of(hermes), "<think>\nI could " + call + "\n</think>\n\nNo."),
            "I could " + call + "|No.|");
  EXPECT_EQ(parse({Thinking::kOpen}, "Hm.\n\nSo.\n</think>\n\nYes. </think> \n"),
            "Hm.\n\nSo.|Yes. </think> \n|");
  EXPECT_EQ(parse({Thinking::kOpen}, "<think>\nHm. </th", true), "Hm. </th||");
  EXPECT_EQ(parse({Thinking::kMayOpen}, " I <think>not</think>"), "| I <think>not</think>|");
  EXPECT_EQ(parse({Thinking::kMayOpen}, "<thi"), "|<thi|");
}

ReplyForm family_form(Format calls, const ReasoningFormat& reasoning) {
  ReplyForm form = form_of(calls);
  form.reasoning = &reasoning;
  return form;
}

TEST(Reply, GemmaArgumentsBecomeJson) {
  const auto read = [](const std::string& arguments, bool cut = false) {
    return parse(form_of(gemma4), "<|tool_call>call:f" + arguments, cut);
  };
  EXPECT_EQ(read(R"({code:<|"|>"a",\}<|"|>,bins:[1e999,{k:None},[]],on:true}<tool_call|>)"),
            R"(||f({"code":"\"a\",\\}","bins":[1e999,{"k":null},[]],"on":true})!)");
  EXPECT_EQ(read(R"({ "code" : 'x', my note: 2024-01-02 ,n:007, }<tool_call|>)"),
            R"(||f({"code":"x","my note":"2024-01-02","n":"007"})!)");
  EXPECT_EQ(read(R"({code:<|"|>a<|)", true), R"(||f({"code":"a<|))");
  EXPECT_EQ(parse(family_form(gemma4, reasoning_formats::gemma4()),
                  "<|channel>thought\nHm.<|tool_call>call:g{}<tool_call|>"),
            "Hm.||g({})!");
}

TEST(Reply, DsmlSaysWhichValuesAreStrings) {
  const auto read = [](std::string_view key, bool is_string) {
    return parse(form_of(deepseek_dsml),
                 fmt::format(R"(<｜DSML｜invoke name="f"><｜DSML｜parameter name="{}" string="{}">)"
                             "12</｜DSML｜parameter></｜DSML｜invoke>",
                             key, is_string));
  };
  EXPECT_EQ(read("other", true), R"(||f({"other":"12"})!)");
  EXPECT_EQ(read("other", false), R"(||f({"other":12})!)");
  EXPECT_EQ(read("n", true), R"(||f({"n":12})!)");
  EXPECT_EQ(read("code", false), R"(||f({"code":"12"})!)");
}

TEST(Reply, HarmonyLosesNothingOfOddMessages) {
  const ReplyForm form = family_form(harmony, reasoning_formats::harmony());
  EXPECT_EQ(parse(form, "No header."), "|No header.|");
  EXPECT_EQ(parse(form,
                  "<|channel|>analysis<|message|>A<|end|><|channel|>commentary to=assistant"
                  "<|channel|>analysis<|message|>B<|end|><|start|>assistant<|channel|>final "
                  "<|constrain|>json<|message|> C <|end|>"),
            "A\n\nB| C |");
  EXPECT_EQ(parse(form, "<|channel|>analysis to=python code<|message|>1+1"), "1+1||");
  EXPECT_EQ(parse(form, "<|channel|>analysis to=functions.g<|message|>"), "||g({})!");
  EXPECT_EQ(parse(form, "<|channel|>analysis<|message|>A<|end|><|start|>assistant to=fun", true),
            "A||");
  EXPECT_EQ(parse({.thinking = Thinking::kMayOpen, .format = &harmony()},
                  " to=functions.g<|channel|>commentary<|message|>{}"),
            "|{}|");
}

TEST(Reply, FamiliesDoNotDependOnItsPiecesEither) {
  const std::pair<ReplyForm, std::vector<std::string_view>> families[] = {
      {family_form(harmony, reasoning_formats::harmony()),
       {"<|channel|>analysis", "<|message|>", "é ", "<|end|>", "<|start|>assistant",
        "<|channel|>final", "<|message|>", "x", "<|end|>", "<|start|>assistant", " to=functions.f",
        "<|message|>", "{", R"("n":1)", "}"}},
      {family_form(inkling, reasoning_formats::inkling()),
       {"<|message_model|>", "<|content_thinking|>", "é ", "<|end_message|>", "<|message_model|>",
        "<|content_text|>", "x", "<|end_message|>", "<|message_model|>", "f",
        "<|content_invoke_tool_json|>", R"({"name":"f",)", R"("args":)", "{", "}", "}",
        "<|end_message|>"}},
      {family_form(gemma4, reasoning_formats::gemma4()),
       {"<|channel>thought", "\n", "é", "<channel|>", "x ", "<|tool_call>", "call:f", "{", "n", ":",
        "[", "1", ",", R"(<|"|>)", "'", R"(<|"|>)", "]", "}", "<tool_call|>"}},
      {form_of(deepseek_dsml),
       {"<｜DSML｜function_calls>", "\n", R"(<｜DSML｜invoke name="f">)",
        R"(<｜DSML｜parameter name="n)", R"(" string=")", R"(false">)", "1", "</｜DSML｜parameter>",
        "\n", "</｜DSML｜invoke>", "</｜DSML｜function_calls>"}}};
  for (int seed = 0; seed < 4000 && !HasFailure(); ++seed) {
    Draws draw(seed);
    auto [form, words] = families[seed % std::size(families)];
    std::string text;
    for (const std::string_view word : words) {
      if (draw.one_in(8)) text += words[draw.between(0, static_cast<int>(words.size()) - 1)];
      if (!draw.one_in(12)) text += word;
    }
    if (draw.one_in(3)) text.resize(draw.between(0, static_cast<int>(text.size())));
    if (draw.one_in(5)) form.tools = nullptr;
    form.calls_follow_prose = !draw.one_in(5);
    parse(form, to_valid_utf8(text), draw.one_in(2));
  }
}

TEST(Reply, DoesNotDependOnItsPiecesWhateverAModelWrites) {
  const std::vector<std::string_view> words = {kThinkOpen,
                                               kThinkClose,
                                               "<tool_call>",
                                               "</tool_call>",
                                               "<|python_tag|>",
                                               "<|tool_call|>",
                                               "[TOOL_CALLS]",
                                               "[ARGS]",
                                               "<｜tool▁calls▁begin｜>",
                                               "<｜tool▁call▁begin｜>",
                                               "<｜tool▁sep｜>",
                                               "<｜tool▁call▁end｜>",
                                               "<function=f>",
                                               "<parameter=code>",
                                               "<parameter=n>",
                                               "</parameter>",
                                               "</function>",
                                               "{",
                                               "}",
                                               "[",
                                               "]",
                                               "\"",
                                               "\\",
                                               ",",
                                               ":",
                                               "\n",
                                               " ",
                                               "é",
                                               "f",
                                               "<",
                                               "'",
                                               "True",
                                               "```"};
  for (int seed = 0; seed < 6000 && !HasFailure(); ++seed) {
    if (!is_in_share(seed / 1000, 6)) continue;
    Draws draw(seed);
    auto [format, text] = two_calls()[seed % two_calls().size()];
    for (int edits = draw.between(1, 4); edits > 0; --edits) {
      const std::size_t at = draw.between(0, static_cast<int>(text.size()));
      text.replace(at, draw.one_of({0, 1, 8}),
                   words[draw.between(0, static_cast<int>(words.size()) - 1)]);
    }
    if (draw.one_in(4)) text.erase(0, text.find('>') + 1);
    const Thinking thinking = draw.one_in(3) ? Thinking::kOpen : Thinking::kMayOpen;
    parse(form_of(format, thinking), to_valid_utf8(text), draw.one_in(2));
  }
}

}  // namespace
}  // namespace tandem
