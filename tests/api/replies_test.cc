#include "api/api_fixture.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ending = ScriptedEngine::Ending;

Json parse(std::string_view text) { return Json::parse(text); }

// Every test runs unstreamed and streamed, and must see the same.
class ReplyTest : public ApiTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override { start(); }

  // {"choices": [{"text", "finish_reason", "logprobs"}], "usage"}, on either route.
  Json ask(const char* route, std::string_view fields = "{}") const {
    Json body = parse(body_for(route, fields, GetParam()));
    body["stream_options"]["include_usage"] = true;
    const TestReply reply = post(route, body.dump());
    if (reply.status != 200) fail("status {}: {}", reply.status, reply.body);
    Json whole;
    for (const Json& chunk :
         GetParam() ? parse_stream(reply.body) : std::vector<Json>(1, parse(reply.body))) {
      whole["usage"] = chunk.at("usage");
      for (const Json& part : chunk.at("choices")) {
        add_part(whole["choices"][part.at("index").get<std::size_t>()], part);
      }
    }
    return whole;
  }

  Json choice(const char* route, std::string_view fields = "{}") const {
    return ask(route, fields)["choices"][0];
  }

  void send(const TestClient& client, std::string_view fields = "{}") const {
    client.send_request("POST", kChat, body_for(kChat, fields, GetParam()));
  }

 private:
  static void add_part(Json& choice, const Json& part) {
    EXPECT_TRUE(choice["finish_reason"].is_null()) << "a chunk came after the last";
    const Json& text = part.contains("text")
                           ? part["text"]
                           : part.at(GetParam() ? "delta" : "message").at("content");
    choice["text"] = choice.value("text", "") + text.get<std::string>();
    choice["finish_reason"] = part.at("finish_reason");
    for (const auto& [name, list] : part.at("logprobs").items()) {
      for (const Json& entry : list) choice["logprobs"][name].push_back(entry);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Streamed, ReplyTest, testing::Bool());

TEST_P(ReplyTest, OnlyAContinuationKeepsItsLeadingSpace) {
  engine_.play({.tokens = {kRed, kGreen}});
  EXPECT_EQ(choice(kChat)["text"], "red green");
  EXPECT_EQ(choice(kCompletions)["text"], " red green");
  EXPECT_EQ(choice(kChat, R"({"continue_final_message": true})")["text"], " red green");
}

TEST_P(ReplyTest, AStopStringAcrossTokensEndsTheTextAndTheWork) {
  for (const std::size_t grouping : {1, 2, 8}) {
    engine_.play({.tokens = {kRed, kRed, kRed, kGreen, kRed, kBlue, kRed},
                  .ending = Ending::kHang,
                  .tokens_per_event = grouping});
    Json reply = ask(kCompletions, R"({"stop": ["never", "een red bl"]})");
    EXPECT_EQ(reply["choices"][0]["text"], " red red red gr");
    EXPECT_EQ(reply["choices"][0]["finish_reason"], "stop");
    EXPECT_EQ(reply["usage"]["completion_tokens"], 6);
    EXPECT_TRUE(engine_.reaches_alive(0));
  }
  EXPECT_EQ(choice(kChat, R"({"stop": "een red bl", "include_stop_str_in_output": true})")["text"],
            "red red red green red bl");
}

TEST_P(ReplyTest, TextThatOnlyBeganLikeAStopStringIsReleased) {
  engine_.play({.tokens = {kRed, kGreen, kBlue}});
  Json cut = choice(kChat, R"({"stop": "green blue", "max_tokens": 2})");
  EXPECT_EQ(cut["text"], "red green");
  EXPECT_EQ(cut["finish_reason"], "length");
  EXPECT_EQ(choice(kChat, R"({"stop": "green blue", "max_tokens": 3})")["finish_reason"], "stop");
}

TEST_P(ReplyTest, StopStringsWaitForMinTokens) {
  engine_.play({.tokens = {kRed, kGreen, kBlue, kGreen, kRed}});
  EXPECT_EQ(choice(kChat, R"({"stop": "green", "min_tokens": 1})")["text"], "red ");
  EXPECT_EQ(choice(kChat, R"({"stop": "green", "min_tokens": 2})")["text"], "red green blue ");
  EXPECT_EQ(engine_.requests().back().min_tokens, 2);
}

TEST_P(ReplyTest, CharactersSplitOverTokensSurviveAndBrokenOnesAreReplaced) {
  engine_.play({.tokens = bytes_of("ж🦉𠮷")});
  EXPECT_EQ(choice(kChat)["text"], "ж🦉𠮷");
  EXPECT_EQ(choice(kChat, R"({"max_tokens": 4})")["text"], "ж\uFFFD");
  engine_.play({.tokens = {'"', 0xFF, '\\', '\n', 0, kPadding, 0xE2, 0x80, 0xA8}});
  EXPECT_EQ(choice(kCompletions)["text"], parse(R"("\"\uFFFD\\\n\u0000\u2028")"));
}

TEST_P(ReplyTest, ChatLogprobsCarryEachTokensOwnBytes) {
  engine_.play({.tokens = {0xD0, 0xB6}});
  const Json top = parse(R"([{"token": "a", "logprob": -0.5, "bytes": [97]}])");
  Json expected = parse(R"([{"token": "\uFFFD", "logprob": -52, "bytes": [208]},
                            {"token": "\uFFFD", "logprob": -45.5, "bytes": [182]}])");
  for (Json& entry : expected) entry["top_logprobs"] = top;
  EXPECT_EQ(choice(kChat, R"({"logprobs": true, "top_logprobs": 1})")["logprobs"]["content"],
            expected);
  EXPECT_EQ(
      choice(kChat,
             R"({"logprobs": true, "return_tokens_as_token_ids": true})")["logprobs"]["content"][1]
                                                                         ["token"],
      "token_id:182");
  EXPECT_FALSE(choice(kChat).contains("logprobs"));
}

TEST_P(ReplyTest, EveryEosThatTheCheckpointNamesStopsUnprinted) {
  write("generation_config.json", R"({"eos_token_id": [261, 9999, 258]})");
  write("config.json", R"({"eos_token_id": 262})");
  start();
  for (const TokenId eos : {kEos, kEnd, kBlue, kAlso}) {
    engine_.play({.tokens = {kRed, eos, kGreen}});
    Json reply = ask(kChat, R"({"skip_special_tokens": false})");
    EXPECT_EQ(reply["choices"][0]["text"], "red");
    EXPECT_EQ(reply["choices"][0]["finish_reason"], "stop");
    EXPECT_EQ(reply["usage"]["completion_tokens"], 2);
  }
  EXPECT_EQ(choice(kChat, R"({"ignore_eos": true})")["text"], "red green");
  EXPECT_EQ(choice(kChat, R"({"ignore_eos": true, "skip_special_tokens": false})")["text"],
            "red<also> green");
  EXPECT_EQ(choice(kChat, R"({"ignore_eos": true, "stop_token_ids": [257]})")["text"], "red");
  EXPECT_EQ(
      choice(kChat, R"({"stop_token_ids": [256], "include_stop_str_in_output": true})")["text"],
      "red");
}

TEST_P(ReplyTest, BatchedPromptsHaveNChoicesEachAndCountOnce) {
  engine_.play({.tokens = {kRed, kBlue}, .cached_tokens = 1});
  Json reply =
      ask(kCompletions, R"({"prompt": ["ab", [99, 100]], "n": 2, "echo": true, "seed": 7})");
  std::vector<std::string> texts;
  for (Json& entry : reply["choices"]) texts.push_back(entry["text"]);
  EXPECT_THAT(texts, ElementsAre("ab red blue", "ab red blue", "cd red blue", "cd red blue"));
  EXPECT_EQ(reply["usage"],
            parse(R"({"prompt_tokens": 5, "completion_tokens": 8, "total_tokens": 13,
                                      "prompt_tokens_details": {"cached_tokens": 2},
                                      "completion_tokens_details": {"accepted_prediction_tokens": 0,
                                        "rejected_prediction_tokens": 0}})"));
  const std::vector<Request> requests = engine_.requests();
  ASSERT_EQ(requests.size(), 4);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(requests[i].choice, i % 2);
    EXPECT_EQ(requests[i].seed, 7);
  }
}

TEST_P(ReplyTest, EchoScoresThePromptAndPlacesEveryToken) {
  engine_.play({.tokens = {kRed, kEos}});
  Json echoed = choice(kCompletions, R"({"prompt": "ж<end>a", "echo": true, "logprobs": 1})");
  EXPECT_EQ(echoed["text"], "ж<end>a red");
  EXPECT_EQ(echoed["logprobs"], parse(R"({
    "tokens": ["<s>", "bytes:\\xd0", "bytes:\\xb6", "<end>", "a", " red", "</s>"],
    "token_logprobs": [null, -52, -45.5, -65.25, -24.25, -64, -65],
    "top_logprobs": [null, {"a": -0.5, "bytes:\\xd0": -52}, {"a": -0.5, "bytes:\\xb6": -45.5},
                     {"a": -0.5, "<end>": -65.25}, {"a": -0.5}, {"a": -0.5, " red": -64},
                     {"a": -0.5, "</s>": -65}],
    "text_offset": [0, 0, 0, 1, 6, 7, 11]})"));
  EXPECT_EQ(choice(kCompletions, R"({"logprobs": 0})")["logprobs"]["text_offset"], parse("[0, 4]"));
}

TEST_P(ReplyTest, APromptThatFillsTheContextCanStillBeScored) {
  const Json fields = {{"prompt", std::vector<TokenId>(kContext, 'x')},
                       {"echo", true},
                       {"logprobs", 0},
                       {"max_tokens", 0}};
  Json reply = ask(kCompletions, fields.dump());
  EXPECT_EQ(reply["choices"][0]["text"], std::string(kContext, 'x'));
  EXPECT_EQ(reply["choices"][0]["logprobs"]["token_logprobs"].size(), kContext);
  EXPECT_EQ(reply["choices"][0]["finish_reason"], "length");
  EXPECT_EQ(reply["usage"]["completion_tokens"], 0);
}

TEST_P(ReplyTest, AClientThatLeavesCancelsEveryChoice) {
  engine_.play({.tokens = {kRed}, .ending = Ending::kHang});
  {
    const TestClient client(port_);
    send(client, R"({"n": 3})");
    EXPECT_TRUE(engine_.reaches_alive(3));
  }
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_P(ReplyTest, StoppingTheServerCancelsOpenRequests) {
  engine_.play({.ending = Ending::kHang});
  const TestClient client(port_);
  send(client);
  EXPECT_TRUE(engine_.reaches_alive(1));
  server_.reset();
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_P(ReplyTest, AnEngineErrorReachesTheClient) {
  engine_.play({.tokens = {kRed}, .ending = Ending::kError});
  const TestReply reply = post(kChat, body_for(kChat, R"({"n": 2})", GetParam()));
  EXPECT_EQ(reply.status, GetParam() ? 200 : 500);
  EXPECT_EQ(
      (GetParam() ? parse_stream(reply.body).back() : parse(reply.body))["error"],
      parse(
          R"({"message": "the script broke", "type": "server_error", "param": null, "code": null})"));
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_P(ReplyTest, ARefusalByTheEngineComesBeforeAnyEventAndCancelsTheRest) {
  engine_.play({.tokens = {kRed}, .ending = Ending::kHang, .capacity = 2});
  const TestReply reply = post(kChat, body_for(kChat, R"({"n": 3})", GetParam()));
  EXPECT_EQ(reply.status, 400);
  EXPECT_THAT(reply.body, HasSubstr("no room"));
  EXPECT_TRUE(engine_.reaches_alive(0));
}

TEST_P(ReplyTest, ConcurrentClientsEachGetTheirWholeReply) {
  std::string text;
  for (int i = 0; i < 40; ++i) text += std::to_string(i) + " ";
  engine_.play({.tokens = bytes_of(text)});
  std::vector<std::jthread> clients;
  clients.reserve(16);
  for (int i = 0; i < 16; ++i) {
    clients.emplace_back([&, i] {
      Json reply = ask(kChat, i % 2 == 0 ? R"({"n": 2})" : R"({"n": 2, "logprobs": true})");
      EXPECT_EQ(reply["choices"][0]["text"], text);
      EXPECT_EQ(reply["choices"][1]["text"], text);
    });
  }
}

TEST_F(ApiTest, TokensAreStreamedBeforeTheGenerationEnds) {
  start();
  engine_.play({.tokens = {kRed}, .ending = Ending::kHang});
  TestClient client(port_);
  client.send_request("POST", kChat, body_for(kChat, "{}", true));
  EXPECT_EQ(client.read_head().status, 200);
  EXPECT_THAT(*client.read_chunk(), HasSubstr(R"("delta":{"content":"red"})"));
}

TEST_F(ApiTest, AChatStreamOpensEveryChoiceInOrderAndFinishesWithoutText) {
  start();
  engine_.play({.tokens = {kRed}});
  const std::vector<Json> chunks =
      parse_stream(post(kChat, body_for(kChat, R"({"n": 3, "max_tokens": 1})", true)).body);
  ASSERT_EQ(chunks.size(), 9);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(chunks[i]["choices"][0]["index"], i);
    EXPECT_EQ(chunks[i]["choices"][0]["delta"], parse(R"({"role": "assistant", "content": ""})"));
  }
  EXPECT_EQ(chunks[8]["choices"][0]["delta"], parse(R"({"content": ""})"));
  EXPECT_EQ(chunks[8]["choices"][0]["finish_reason"], "length");
}

TEST_F(ApiTest, AUsageChunkComesOnlyWhenAskedFor) {
  start();
  engine_.play({.tokens = {kRed, kBlue}});
  for (const char* route : {kChat, kCompletions}) {
    for (const Json& chunk : parse_stream(post(route, body_for(route, "{}", true)).body)) {
      EXPECT_EQ(chunk["choices"].size(), 1);
      EXPECT_FALSE(chunk.contains("usage"));
    }
    const std::string asking =
        body_for(route, R"({"stream_options": {"include_usage": true}})", true);
    std::vector<Json> chunks = parse_stream(post(route, asking).body);
    EXPECT_EQ(chunks.back()["choices"], Json::array());
    EXPECT_EQ(chunks.back()["usage"]["completion_tokens"], 2);
    EXPECT_EQ(chunks.back()["id"], chunks.front()["id"]);
    EXPECT_EQ(chunks.front().at("usage"), nullptr);
  }
}

}  // namespace
}  // namespace tandem
