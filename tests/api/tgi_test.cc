#include "api/api_fixture.h"

namespace tandem {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class TgiTest : public ApiTest {
 protected:
  void SetUp() override { start(); }

  static std::string body_with(std::string_view parameters) {
    return fmt::format(R"({{"inputs": "hi", "parameters": {}}})", parameters);
  }

  Json generate(std::string_view parameters, const char* route = "/generate") const {
    const TestReply reply = post(route, body_with(parameters));
    if (reply.status != 200) fail("status {}: {}", reply.status, reply.body);
    return Json::parse(reply.body);
  }

  // TGI sends no [DONE].
  std::vector<Json> stream(std::string_view parameters) const {
    return parse_stream(post("/generate_stream", body_with(parameters)).body + "data: [DONE]\n\n");
  }

  Request request_for(std::string_view parameters) {
    engine_.play({});
    generate(parameters);
    return engine_.requests().at(0);
  }
};

TEST_F(TgiTest, KeepsTgisDefaultsWhateverTheCheckpointSays) {
  write("generation_config.json", R"({"do_sample": true, "top_k": 3, "repetition_penalty": 1.5})");
  start();
  const Request request = request_for("{}");
  EXPECT_EQ(request.sampling.temperature, 0);
  EXPECT_EQ(request.sampling.repetition_penalty, 1);
  EXPECT_EQ(request.max_tokens, kContext - 3);
  EXPECT_EQ(request_for(R"({"temperature": 1, "watermark": false, "grammar": null, "top_k": null,
                            "adapter_id": null, "best_of": null, "stop": [], "truncate": null})")
                .sampling.temperature,
            0);
  for (const char* sampled : {"null", R"({"do_sample": true})", R"({"top_k": 5})",
                              R"({"top_p": 0.5})", R"({"typical_p": 0.5})"}) {
    EXPECT_EQ(request_for(sampled).sampling.temperature, 1) << sampled;
  }
  const Request penalized =
      request_for(R"({"frequency_penalty": 0.5, "seed": 18446744073709551615})");
  EXPECT_EQ(penalized.sampling.share_penalty, 0.5F);
  EXPECT_EQ(penalized.sampling.frequency_penalty, 0);
  EXPECT_EQ(penalized.seed, ~0ULL);
  EXPECT_THAT(request_for(R"({"truncate": 2})").prompt, ElementsAre('h', 'i'));
}

TEST_F(TgiTest, AWholeReplyHasTgisShape) {
  engine_.play({.tokens = {kRed, kEos}});
  EXPECT_EQ(generate("{}"), Json::parse(R"({"generated_text": " red"})"));
  EXPECT_EQ(generate("{}", "/"), Json::parse(R"([{"generated_text": "hi red"}])"));
  EXPECT_EQ(generate(R"({"return_full_text": false})", "/invocations"),
            Json::parse(R"([{"generated_text": " red"}])"));
  EXPECT_EQ(generate(R"({"decoder_input_details": true, "top_n_tokens": 1})"), Json::parse(R"({
    "generated_text": " red",
    "details": {
      "finish_reason": "eos_token", "generated_tokens": 2, "seed": null,
      "prefill": [{"id": 259, "text": "<s>", "logprob": null}, {"id": 104, "text": "h", "logprob": -26},
                  {"id": 105, "text": "i", "logprob": -26.25}],
      "tokens": [{"id": 256, "text": " red", "logprob": -64, "special": false},
                 {"id": 260, "text": "</s>", "logprob": -65, "special": true}],
      "top_tokens": [[{"id": 97, "text": "a", "logprob": -0.5, "special": false}],
                     [{"id": 97, "text": "a", "logprob": -0.5, "special": false}]]}})"));
  EXPECT_THAT(post("/generate", R"({"inputs": "жж"})").head,
              AllOf(HasSubstr("x-compute-characters: 2\r\n"), HasSubstr("x-prompt-tokens: 5\r\n"),
                    HasSubstr("x-generated-tokens: 2\r\n"), HasSubstr("x-time-per-token: ")));
}

TEST_F(TgiTest, AStreamHasOneEventForEachToken) {
  engine_.play({.tokens = {kRed, kGreen, kBlue}, .tokens_per_event = 2});
  EXPECT_EQ(Json(stream(R"({"details": true, "max_new_tokens": 2, "do_sample": true, "seed": 7})")),
            Json::parse(R"([
    {"index": 1, "token": {"id": 256, "text": " red", "logprob": -64, "special": false},
     "generated_text": null, "details": null},
    {"index": 2, "token": {"id": 257, "text": " green", "logprob": -64.25, "special": false},
     "generated_text": " red green",
     "details": {"finish_reason": "length", "generated_tokens": 2, "seed": 7, "input_length": 3}}])"));
}

TEST_F(TgiTest, AStopStringCountsOnlyAtTheEndAndStaysInTheText) {
  engine_.play({.tokens = {kRed, kGreen, kBlue, kEnd, kRed}});
  const auto ending = [&](const char* stop) {
    const std::string parameters =
        fmt::format(R"({{"details": true, "max_new_tokens": 5, "stop": ["{}"]}})", stop);
    const Json whole = generate(parameters);
    const Json last = stream(parameters).back();
    EXPECT_EQ(whole["generated_text"], last["generated_text"]);
    EXPECT_EQ(whole["details"]["finish_reason"], last["details"]["finish_reason"]);
    return std::vector<std::string>{whole["generated_text"], whole["details"]["finish_reason"]};
  };
  EXPECT_THAT(ending("d green"), ElementsAre(" red green", "stop_sequence"));
  EXPECT_THAT(ending("gre"), ElementsAre(" red green blue red", "length"));
  EXPECT_THAT(ending("<end>"), ElementsAre(" red green blue", "stop_sequence"));
}

TEST_F(TgiTest, TokensOfOneCharacterAddUpToIt) {
  engine_.play({.tokens = bytes_of("ж🦉\xF0\x9F")});
  std::string text;
  const std::vector<Json> events = stream(R"({"max_new_tokens": 8})");
  for (const Json& event : events) text += event["token"]["text"].get<std::string>();
  EXPECT_EQ(events.size(), 8);
  EXPECT_EQ(text, "ж🦉\uFFFD");
  EXPECT_EQ(events.back()["generated_text"], text);
}

TEST_F(TgiTest, RefusesByNameBeforeAnyEvent) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"watermark": true})", "watermark"},
      {R"({"grammar": {"type": "regex", "value": "(a"}})", "grammar"},
      {R"({"adapter_id": "lost"})", "'lost'"},
      {R"({"temperature": 0})", "temperature"},
      {R"({"repetition_penalty": 0})", "repetition_penalty"},
      {R"({"top_k": 0})", "top_k"},
      {R"({"top_p": 1.5})", "top_p"},
      {R"({"typical_p": 0})", "typical_p"},
      {R"({"max_new_tokens": 0})", "max_new_tokens"},
      {R"({"truncate": 256})", "truncate"},
      {R"({"top_n_tokens": 21})", "top_n_tokens"},
      {R"({"best_of": 2})", "best_of"},
      {R"({"best_of": 17, "do_sample": true})", "best_of"},
      {R"({"best_of": 2, "do_sample": true, "seed": 1})", "best_of"},
      {R"({"stop": [7]})", "stop[0]"},
      {"[]", "parameters"}};
  for (const char* route : {"/generate", "/generate_stream"}) {
    for (const auto& [parameters, name] : cases) {
      const TestReply reply = post(route, body_with(parameters));
      ASSERT_EQ(reply.status, 422) << parameters;
      EXPECT_EQ(Json::parse(reply.body)["error_type"], "validation");
      EXPECT_THAT(Json::parse(reply.body)["error"].get<std::string>(),
                  AllOf(StartsWith("Input validation error: "), HasSubstr(name)));
    }
    EXPECT_EQ(post(route, R"({"inputs": ""})").status, 422);
    EXPECT_THAT(post(route, Json{{"inputs", std::string(600, 'a')}}.dump()).body,
                AllOf(HasSubstr("601"), HasSubstr("256")));
  }
  for (const char* unstreamable :
       {R"({"decoder_input_details": true})", R"({"best_of": 2, "top_k": 5})"}) {
    EXPECT_EQ(post("/generate_stream", body_with(unstreamable)).status, 422);
  }
  EXPECT_TRUE(engine_.requests().empty());
}

TEST_F(TgiTest, AFailedGenerationIs424OrAnErrorEvent) {
  engine_.play({.tokens = {kRed}, .ending = ScriptedEngine::Ending::kError});
  const Json error = Json::parse(R"({"error": "the script broke", "error_type": "generation"})");
  const TestReply whole = post("/generate", body_with("{}"));
  EXPECT_EQ(whole.status, 424);
  EXPECT_EQ(Json::parse(whole.body), error);
  EXPECT_EQ(stream("{}").back(), error);
}

TEST_F(TgiTest, InvocationsTellsTheRouteFromTheBody) {
  const auto object_for = [&](const char* route) {
    return Json::parse(post("/invocations", body_for(route, "{}", false)).body)["object"];
  };
  EXPECT_EQ(object_for(kChat), "chat.completion");
  EXPECT_EQ(object_for(kCompletions), "text_completion");
  EXPECT_EQ(post("/invocations", "{}").status, 422);
}

TEST_F(TgiTest, ATemplatesRefusalHasItsOwnType) {
  const TestReply reply =
      post("/chat_tokenize", R"({"messages": [{"role": "user", "content": "boom"}]})");
  EXPECT_EQ(reply.status, 422);
  EXPECT_EQ(Json::parse(reply.body)["error_type"], "template_error");
}

}  // namespace
}  // namespace tandem
