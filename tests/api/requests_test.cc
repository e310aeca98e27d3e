#include "api/api_fixture.h"
#include "base/file.h"

namespace tandem {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

std::string repeat(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

class RequestTest : public ApiTest {
 protected:
  void SetUp() override { start(); }

  // What the engine is asked for.
  Request request_for(const char* route, std::string_view fields = "{}") {
    engine_.play({});
    const TestReply reply = post(route, body_for(route, fields, false));
    if (reply.status != 200) fail("status {}: {}", reply.status, reply.body);
    return engine_.requests().at(0);
  }

  // The prompt, with BOS as ^ and <end> as $.
  std::string prompt_for(const char* route, std::string_view fields = "{}") {
    std::string text;
    for (const TokenId id : request_for(route, fields).prompt) {
      text += id == kBos ? '^' : id == kEnd ? '$' : static_cast<char>(id);
    }
    return text;
  }

  std::string prompt_of(std::string_view messages) {
    return prompt_for(kChat, fmt::format(R"({{"messages": {}}})", messages));
  }

  Json error_for_body(const char* route, std::string_view body, int status = 400) {
    engine_.play({});
    const TestReply reply = post(route, body);
    EXPECT_EQ(reply.status, status) << body.substr(0, 200);
    EXPECT_TRUE(engine_.requests().empty());
    return Json::parse(reply.body).at("error");
  }

  // Streamed, to show that the error comes before any event.
  Json error_for(const char* route, std::string_view fields, int status = 400) {
    return error_for_body(route, body_for(route, fields, true), status);
  }

  // Each case is some fields, and the param that the error must name.
  void expect_refusals(const char* route,
                       const std::vector<std::pair<std::string, std::string>>& cases) {
    for (const auto& [fields, param] : cases) {
      const Json error = error_for(route, "{" + fields + "}");
      EXPECT_EQ(error["param"], param) << fields;
      EXPECT_EQ(error["type"], "invalid_request_error");
      EXPECT_THAT(error["message"].get<std::string>(), HasSubstr(param));
    }
  }
};

TEST_F(RequestTest, PromptsHaveExactlyOneBos) {
  EXPECT_EQ(prompt_for(kChat), "^[user]hi$[assistant]");
  EXPECT_EQ(prompt_for(kChat, R"({"add_special_tokens": true})"), "^[user]hi$[assistant]");
  EXPECT_EQ(prompt_for(kCompletions), "^hi");
  EXPECT_EQ(prompt_for(kCompletions, R"({"add_special_tokens": false})"), "hi");
  EXPECT_EQ(prompt_for(kCompletions, R"({"prompt": [104, 105]})"), "hi");
  write("chat_template.jinja", "{{ messages[0].content }}");
  start();
  EXPECT_EQ(prompt_for(kChat), "hi");
  EXPECT_EQ(prompt_for(kChat, R"({"add_special_tokens": true})"), "^hi");
}

TEST_F(RequestTest, MessagesStayTextButRawPromptsParseSpecialTokens) {
  EXPECT_EQ(prompt_of(R"([{"role": "user", "content": "<end>{{ 7*7 }}"}])"),
            "^[user]<end>{{ 7*7 }}$[assistant]");
  EXPECT_EQ(prompt_for(kCompletions, R"({"prompt": "a<end>"})"), "^a$");
}

TEST_F(RequestTest, TextPartsGiveTheSamePromptAsAString) {
  for (const char* role : {"system", "developer", "user", "assistant", "tool"}) {
    const auto with = [&](std::string_view content) {
      return prompt_of(fmt::format(R"([{{"role": "{}", "content": {}}}])", role, content));
    };
    EXPECT_THAT(with(R"("seven jars")"), HasSubstr("seven jars"));
    EXPECT_EQ(with(R"([{"type": "text", "text": "seven jars"}])"), with(R"("seven jars")"));
    EXPECT_EQ(with(R"([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])"),
              with(R"("a\nb")"));
  }
}

TEST_F(RequestTest, UnusualTurnsRenderInPlace) {
  EXPECT_THAT(
      prompt_of(R"([
    {"role": "developer", "content": "one"}, {"role": "user", "content": "two"},
    {"role": "assistant", "content": null,
     "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
    {"role": "assistant", "content": "three", "tool_calls": [], "refusal": null, "audio": null},
    {"role": "system", "content": "four"}])"),
      testing::EndsWith("]one$[user]two$[assistant]!f$[assistant]three$[system]four$[assistant]"));
}

TEST_F(RequestTest, TemplateOptionsReachTheTemplate) {
  const std::string tools = R"({"tools": [{"type": "function", "function": {"name": "f"}}])";
  EXPECT_EQ(prompt_for(kChat, tools + "}"), "^(f)[user]hi$[assistant]");
  EXPECT_EQ(prompt_for(kChat, tools + R"(, "tool_choice": "none"})"), "^[user]hi$[assistant]");
  EXPECT_EQ(prompt_for(kChat, R"({"chat_template_kwargs": {"motto": "go"}})"),
            "^go[user]hi$[assistant]");
  EXPECT_EQ(prompt_for(kChat, R"({"add_generation_prompt": false})"), "^[user]hi$");
  EXPECT_EQ(prompt_for(kChat, R"({"continue_final_message": true})"), "^[user]hi");
  const Json error = error_for(kChat, R"({"messages": [{"role": "user", "content": "boom"}]})");
  EXPECT_THAT(error["message"].get<std::string>(), HasSubstr("no booms"));
}

TEST_F(RequestTest, AModelWithoutAUsableTemplateStillCompletes) {
  for (const bool broken : {false, true}) {
    std::filesystem::remove(folder_.path() / "chat_template.jinja");
    if (broken) write("chat_template.jinja", "{% if %}");
    start();
    EXPECT_THAT(error_for(kChat, "{}")["message"].get<std::string>(), HasSubstr("--chat-template"));
    EXPECT_EQ(prompt_for(kCompletions), "^hi");
  }
}

TEST_F(RequestTest, SamplingComesFromTheRequestThenFromTheCheckpoint) {
  const auto none = testing::IsEmpty();
  EXPECT_THAT(request_for(kChat).sampling, FieldsAre(none, 1, 0, 0, 0, 1, 0, 1, 0, 1));
  write(
      "generation_config.json",
      R"({"temperature": 0.5, "top_k": 20, "top_p": 0.75, "min_p": 0.125, "repetition_penalty": 1.5})");
  start();
  EXPECT_THAT(request_for(kChat, R"({"top_k": null})").sampling,
              FieldsAre(none, 1.5, 0, 0, 0, 0.5, 20, 0.75, 0.125, 1));
  EXPECT_THAT(request_for(kCompletions, R"({
    "logit_bias": {"7": -100}, "repetition_penalty": 2, "frequency_penalty": -1,
    "presence_penalty": 0.5, "temperature": 1e-40, "top_k": -1, "top_p": 1, "min_p": 0,
    "typical_p": 0.5})")
                  .sampling,
              FieldsAre(ElementsAre(FieldsAre(7, -100)), 2, -1, 0.5, 0, 0, 0, 1, 0, 0.5));
  write("generation_config.json", R"({"do_sample": false, "temperature": 0.5})");
  start();
  EXPECT_EQ(request_for(kChat).sampling.temperature, 0);
  write("generation_config.json", R"({"top_p": "high"})");
  EXPECT_THAT([&] { start(); }, testing::ThrowsMessage<Error>(AllOf(
                                    HasSubstr("generation_config.json"), HasSubstr("top_p"))));
}

TEST_F(RequestTest, SeedsAndLengths) {
  EXPECT_NE(request_for(kChat).seed, request_for(kChat).seed);
  EXPECT_EQ(request_for(kChat, R"({"seed": -1})").seed, UINT64_MAX);
  EXPECT_EQ(request_for(kChat, R"({"seed": 18446744073709551615})").seed, UINT64_MAX);
  EXPECT_EQ(request_for(kChat).max_tokens, kContext);
  EXPECT_EQ(request_for(kCompletions).max_tokens, 16);
  EXPECT_EQ(request_for(kChat, R"({"max_tokens": 1e30})").max_tokens, kContext);
  EXPECT_EQ(request_for(kChat, R"({"max_tokens": 9, "max_completion_tokens": 5.0})").max_tokens, 5);
}

TEST_F(RequestTest, OtherServersNamesForCapsAndPenalties) {
  for (const char* route : {kChat, kCompletions}) {
    for (const char* no_cap : {R"({"max_tokens": -1})", R"({"max_completion_tokens": -1})",
                               R"({"n_predict": -1})", R"({"n_predict": -2})"}) {
      EXPECT_EQ(request_for(route, no_cap).max_tokens, kContext) << no_cap;
    }
    EXPECT_EQ(request_for(route, R"({"n_predict": 3})").max_tokens, 3);
    EXPECT_EQ(request_for(route, R"({"n_predict": 0})").max_tokens, 0);
    EXPECT_EQ(request_for(route, R"({"n_predict": 3, "max_tokens": 5})").max_tokens, 5);
    const auto penalty = [&](const char* fields) {
      return request_for(route, fields).sampling.repetition_penalty;
    };
    EXPECT_EQ(penalty(R"({"repeat_penalty": 1.5})"), 1.5);
    EXPECT_EQ(penalty(R"({"repeat_penalty": 0})"), 1);
    EXPECT_EQ(penalty(R"({"repeat_penalty": 1.5, "repetition_penalty": 2})"), 2);
  }
}

TEST_F(RequestTest, ReasoningEffortReachesTheTemplate) {
  write("chat_template.jinja", "{{ reasoning_effort }} {{ enable_thinking }}<think>");
  start();
  EXPECT_EQ(prompt_for(kChat), " <think>");
  EXPECT_EQ(prompt_for(kChat, R"({"reasoning_effort": "high"})"), "high True<think>");
  EXPECT_EQ(request_for(kChat, R"({"reasoning_effort": "low"})").rules.thinking_budget,
            std::nullopt);
  const char* none = R"({"reasoning_effort": "none"})";
  EXPECT_EQ(prompt_for(kChat, none), "none False<think>");
  EXPECT_EQ(request_for(kChat, none).rules.thinking_budget, 0);
  const char* overruled = R"({"reasoning_effort": "none",
      "chat_template_kwargs": {"enable_thinking": true, "reasoning_effort": "low"}})";
  EXPECT_EQ(prompt_for(kChat, overruled), "low True<think>");
  EXPECT_EQ(request_for(kChat, overruled).rules.thinking_budget, std::nullopt);
}

TEST_F(RequestTest, ThinkingPartsAreReasoning) {
  write("chat_template.jinja",
        "{% for m in messages %}({{ m.reasoning_content }}){{ m.content }}{% endfor %}");
  start();
  EXPECT_EQ(prompt_for(kChat, R"({"messages": [
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "a", "signature": "x"},
      {"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "b"},
      {"type": "thinking", "thinking": [{"type": "text", "text": "c"}]}]},
    {"role": "assistant", "reasoning_content": "d", "content": [{"type": "thinking", "thinking": "d"}]},
    {"role": "user", "content": "e"}]})"),
            "(a\nc)b(d)()e");
  expect_refusals(kChat, {{R"("messages": [{"role": "user", "content": [
                               {"type": "thinking", "thinking": "a"}]}])",
                           "messages[0].content[0]"}});
}

TEST_F(RequestTest, ToolsMaySpellParametersAsArguments) {
  write("chat_template.jinja", "{{ tools | tojson }}");
  start();
  const auto shown = [&](const char* key) {
    return prompt_for(kChat, fmt::format(R"({{"tools": [{{"function": {{"name": "f",
        "{}": {{"type": "object"}}, "description": "d"}}}}]}})",
                                         key));
  };
  EXPECT_EQ(shown("arguments"), shown("parameters"));
}

TEST_F(RequestTest, ASuffixMakesAFillInTheMiddlePrompt) {
  const Json plain = Json::parse(read_file(folder_.path() / "tokenizer.json"));
  for (const auto& spellings :
       {std::array{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"},
        std::array{"<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<file_sep>"}}) {
    Json tokenizer = plain;
    for (int i = 0; i < std::ssize(spellings); ++i)
      tokenizer["added_tokens"][1 + i] = {{"id", kEos + i}, {"content", spellings[i]}};
    write("tokenizer.json", tokenizer.dump());
    write("tokenizer_config.json", "{}");
    start();
    const Request request = request_for(kCompletions, R"({"prompt": "a", "suffix": "b"})");
    EXPECT_THAT(request.prompt, ElementsAre(kBos, kEos, 'a', kEnd, 'b', kAlso));
    EXPECT_THAT(request.stop_tokens, ElementsAre(kPadding));
    expect_refusals(kCompletions, {{R"("suffix": "b", "echo": true)", "suffix"},
                                   {R"("suffix": 1)", "suffix"},
                                   {R"("suffix": "b", "prompt": [1])", "prompt"}});
  }
}

TEST_F(RequestTest, APromptThatIsTooLongIsRefusedWithBothCounts) {
  const Json error = error_for(kCompletions, Json{{"prompt", repeat("pebble ", 600)}}.dump());
  EXPECT_EQ(error["code"], "context_length_exceeded");
  EXPECT_THAT(error["message"].get<std::string>(), AllOf(HasSubstr("256"), HasSubstr("4201")));
  EXPECT_EQ(error_for(kCompletions, Json{{"prompt", repeat("x", 255)}}.dump())["param"], "prompt");
  EXPECT_EQ(request_for(kCompletions, Json{{"prompt", repeat("x", 254)}}.dump()).prompt.size(),
            255);
}

TEST_F(RequestTest, BadValuesAreRefusedByName) {
  for (const char* route : {kChat, kCompletions}) {
    expect_refusals(route, {
                               {R"("model": 3)", "model"},
                               {R"("stream": "yes")", "stream"},
                               {R"("stream_options": [])", "stream_options"},
                               {R"("temperature": "hot")", "temperature"},
                               {R"("temperature": 1e300)", "temperature"},
                               {R"("top_p": -0.1)", "top_p"},
                               {R"("top_k": -2)", "top_k"},
                               {R"("min_p": 2)", "min_p"},
                               {R"("repetition_penalty": 0)", "repetition_penalty"},
                               {R"("presence_penalty": true)", "presence_penalty"},
                               {R"("n": 0)", "n"},
                               {R"("n": 4294967297)", "n"},
                               {R"("max_tokens": -2)", "max_tokens"},
                               {R"("n_predict": -3)", "n_predict"},
                               {R"("repeat_penalty": "high")", "repeat_penalty"},
                               {R"("max_tokens": 1.5)", "max_tokens"},
                               {R"("seed": 1e30)", "seed"},
                               {R"("stop": 7)", "stop"},
                               {R"("stop": ["a", null])", "stop[1]"},
                               {R"("stop": [)" + repeat(R"("a",)", 64) + R"("a"])", "stop"},
                               {R"("stop": ")" + repeat("a", 257) + '"', "stop"},
                               {R"("stop_token_ids": [264])", "stop_token_ids[0]"},
                               {R"("logit_bias": {"264": 1})", "logit_bias"},
                               {R"("logit_bias": {"7x": 1})", "logit_bias"},
                               {R"("logit_bias": {"7": 101})", "logit_bias.7"},
                               {R"("response_format": {"type": "yaml"})", "response_format.type"},
                               {R"("best_of": 2)", "best_of"},
                               {R"("min_tokens": -1)", "min_tokens"},
                               {R"("prompt_logprobs": 0)", "prompt_logprobs"},
                           });
  }
  expect_refusals(kCompletions, {
                                    {R"("prompt": null)", "prompt"},
                                    {R"("prompt": [])", "prompt"},
                                    {R"("prompt": "", "add_special_tokens": false)", "prompt"},
                                    {R"("prompt": [1, 264])", "prompt[1]"},
                                    {R"("prompt": [1, "a"])", "prompt[1]"},
                                    {R"("prompt": [[1], [4294967297]])", "prompt[1][0]"},
                                    {R"("prompt": ["a", []])", "prompt[1]"},
                                    {R"("prompt": ["a", "b", "c", "d", "e"], "n": 128)", "prompt"},
                                    {R"("logprobs": 21)", "logprobs"},
                                    {R"("suffix": "x")", "suffix"},
                                });
  expect_refusals(kChat,
                  {
                      {R"("messages": [])", "messages"},
                      {R"("messages": ["hi"])", "messages[0]"},
                      {R"("messages": [null])", "messages[0].role"},
                      {R"("messages": [{"role": "king", "content": "hi"}])", "messages[0].role"},
                      {R"("messages": [{"role": "user"}])", "messages[0].content"},
                      {R"("messages": [{"role": "user", "content": [{"type": "image_url"}]}])",
                       "messages[0].content[0]"},
                      {R"("messages": [{"role": "assistant", "tool_calls": [{}]}])",
                       "messages[0].tool_calls[0].function.name"},
                      {R"("max_completion_tokens": 0)", "max_completion_tokens"},
                      {R"("top_logprobs": 1)", "top_logprobs"},
                      {R"("tools": [{"type": "custom"}])", "tools[0].type"},
                      {R"("tool_choice": "required")", "tool_choice"},
                      {R"("tool_choice": {"type": "function"})", "tool_choice.function.name"},
                      {R"("modalities": ["text", "audio"])", "modalities"},
                      {R"("web_search_options": {})", "web_search_options"},
                      {R"("chat_template_kwargs": 1)", "chat_template_kwargs"},
                      {R"("continue_final_message": true, "add_generation_prompt": true)",
                       "continue_final_message"},
                  });
}

TEST_F(RequestTest, InactiveAndUnknownFieldsAreAccepted) {
  for (const char* route : {kChat, kCompletions}) {
    EXPECT_EQ(prompt_for(route, R"({
      "model": null, "n": null, "stop": null, "seed": null, "logprobs": null, "suffix": "",
      "response_format": {"type": "text"}, "tools": [], "tool_choice": "auto", "best_of": 1,
      "watermark": false, "store": true, "metadata": {"a": "b"},
      "min_tokens": 0, "user": "u", "novelty": 1})"),
              prompt_for(route));
  }
}

TEST_F(RequestTest, MalformedAndOversizedJsonIsRefused) {
  std::string keys;
  for (int i = 0; i < 100'000; ++i) keys += fmt::format(R"("{}": 0,)", i);
  const std::vector<std::tuple<std::string, Json, std::string>> cases = {
      {"", nullptr, "not valid JSON"},
      {"[]", nullptr, "must be a JSON object"},
      {R"({"prompt": "hi"} x)", nullptr, "not valid JSON"},
      {"{\"prompt\": \"\xff\"}", "prompt", "UTF-8"},
      {R"({"prompt": "\ud800"})", "prompt", "surrogate"},
      {R"({"temperature": 1e999})", "temperature", "overflow"},
      {R"({"tools": )" + repeat("[", 100'000), "tools", "deep"},
      {R"({"metadata": {)" + keys, "metadata", "keys"},
      {R"({"prompt": [)" + repeat("0,", 2'100'000), "prompt", "values"},
  };
  for (const auto& [body, param, cause] : cases) {
    const Json error = error_for_body(kCompletions, body);
    EXPECT_EQ(error["param"], param);
    EXPECT_THAT(error["message"].get<std::string>(), HasSubstr(cause));
  }
  EXPECT_EQ(post(kCompletions, R"({"n": 0, "prompt": "hi", "n": 1})").status, 200);
}

TEST_F(RequestTest, ModelNames) {
  for (const auto& [asked, answered] : {std::pair{"org/base", "org/base"},
                                        {"alias", "alias"},
                                        {"tgi", "org/base"},
                                        {"dummy", "org/base"}}) {
    const TestReply reply = post(kChat, body_for(kChat, Json{{"model", asked}}.dump(), false));
    EXPECT_EQ(Json::parse(reply.body)["model"], answered);
  }
  const Json error = error_for(kChat, Json{{"model", repeat("ж", 100'000)}}.dump(), 404);
  EXPECT_EQ(error["code"], "model_not_found");
  EXPECT_LT(error.dump().size(), 2000);

  TestClient client(port_);
  Json list = Json::parse(client.request("GET", "/v1/models").body)["data"];
  ASSERT_EQ(list.size(), 2);
  EXPECT_EQ(list[1]["id"], "alias");
  EXPECT_EQ(Json::parse(client.request("GET", "/v1/models/org%2Fbase").body), list[0]);
  for (const char* path : {"/v1/models/%ff", "/v1/%ff"}) {
    const TestReply missing = client.request("GET", path);
    EXPECT_EQ(missing.status, 404);
    EXPECT_TRUE(Json::parse(missing.body).contains("error"));
  }
}

}  // namespace
}  // namespace tandem
