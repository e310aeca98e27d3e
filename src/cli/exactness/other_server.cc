// tandem bench --exactness --url, with what a client can ask of any server.

#include <future>
#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "cli/commands.h"
#include "cli/exactness/api_client.h"
#include "cli/exactness/comparison.h"
#include "service/entropy.h"

namespace tandem {
namespace {

constexpr int kServerAlternatives = 5;  // the most that OpenAI's completions take

// How to ask a server. Not all take everything.
struct Dialect {
  bool chat = true;
  bool logprobs = true;
  bool controls_cache = true;  // by vLLM's cache_salt and llama.cpp's cache_prompt
};

struct ServerReply {
  Observation observation;
  std::string text;
  std::int64_t cached_tokens = 0;
  std::int64_t accepted_drafts = 0;
};

// From a chat's logprobs or a completion's, which have other numbers too: bytes, ids and offsets.
void collect_logprobs(const Json& value, bool wanted, std::vector<double>& logprobs) {
  if (value.is_number() && wanted) logprobs.push_back(value.get<double>());
  if (!value.is_structured()) return;
  for (const auto& [key, inner] : value.items()) {
    const bool lists =
        key == "token_logprobs" || (key == "top_logprobs" && value.contains("token_logprobs"));
    collect_logprobs(inner, wanted || lists || key == "logprob", logprobs);
  }
}

ServerReply read_server_reply(const Json& json, bool chat) {
  const JsonField root(&json, "");
  if (root["choices"].item_count() == 0) throw RefusedRequest("the server's reply has no choice");
  const JsonField choice = root["choices"].item(0);
  ServerReply reply;
  for (const char* name : {"reasoning_content", "reasoning", "content"}) {
    if (chat && choice["message"][name].is_string())
      reply.observation.output += reply.text = choice["message"][name].string();
  }
  if (!chat) reply.observation.output = reply.text = choice["text"].string();
  if (choice["logprobs"])
    collect_logprobs(*choice["logprobs"].json(), false, reply.observation.logprobs);
  const JsonField usage = root["usage"];
  reply.cached_tokens = usage["prompt_tokens_details"]["cached_tokens"].saturated_integer_or(0, 0);
  reply.accepted_drafts =
      usage["completion_tokens_details"]["accepted_prediction_tokens"].saturated_integer_or(0, 0);
  return reply;
}

std::vector<Observation> observations_of(const std::vector<ServerReply>& replies) {
  std::vector<Observation> all(replies.size());
  std::ranges::transform(replies, all.begin(), &ServerReply::observation);
  return all;
}

std::int64_t sum_of(const std::vector<ServerReply>& replies, std::int64_t ServerReply::* count) {
  std::int64_t sum = 0;
  for (const ServerReply& reply : replies) sum += reply.*count;
  return sum;
}

class ServerTrial {
 public:
  ServerTrial(ApiClient client, std::string model, int output_tokens)
      : client_(std::move(client)), model_(std::move(model)), output_tokens_(output_tokens) {
    if (model_.empty()) model_ = find_first_model();
    choose_dialect();
  }

  void run(bool json) const {
    Comparison comparison(fmt::format("{}, through {}", model_, route()),
                          dialect_.logprobs ? "text, and its logprobs as the server prints them"
                                            : "text alone, since the server gives no logprobs",
                          json);
    const auto add = [&](const char* way, const std::vector<ServerReply>& replies) {
      const std::int64_t cached = sum_of(replies, &ServerReply::cached_tokens);
      comparison.add(way, observations_of(replies),
                     fmt::format("{} prompt tokens reported as cached", cached));
    };
    const std::vector<ServerReply> alone = ask_all(std::launch::deferred, {.salt = new_salt()});
    if (std::ranges::count(alone, Observation(), &ServerReply::observation) == std::ssize(alone))
      fail("the server's replies are empty, so they show nothing. Raise --output-tokens");
    add("alone", alone);
    add("alone again", ask_all(std::launch::deferred, {.salt = new_salt()}));
    add("batched", ask_all(std::launch::async, {.salt = new_salt()}));
    add("cached", ask_all(std::launch::deferred, {.salt = new_salt(), .cached = true}));
    try {
      const std::vector<ServerReply> drafted =
          ask_all(std::launch::deferred, {.salt = new_salt(), .predictions = &alone});
      if (const std::int64_t accepted = sum_of(drafted, &ServerReply::accepted_drafts)) {
        comparison.add("drafted", observations_of(drafted),
                       fmt::format("{} drafted tokens accepted", accepted));
      } else {
        comparison.skip("drafted", "the server reports no drafts from a prediction");
      }
    } catch (const RefusedRequest& error) {
      comparison.skip("drafted", fmt::format("with a prediction, {}", error.what()));
    }
    comparison.finish();
  }

 private:
  struct Way {
    std::string salt;
    bool cached = false;  // each request follows itself
    const std::vector<ServerReply>* predictions = nullptr;
  };

  static std::string new_salt() { return fmt::format("{:016x}", system_entropy()); }
  std::string route() const { return dialect_.chat ? "/chat/completions" : "/completions"; }

  std::string find_first_model() const {
    const Json models = client_.call("/models");
    const JsonField list = JsonField(&models, "")["data"];
    if (list.item_count() == 0) fail("the server lists no model. Give its name as MODEL");
    return list.item(0)["id"].string();
  }

  // The one that shows the most.
  void choose_dialect() {
    std::string refusal = "it gives no logprobs";
    for (const bool logprobs : {true, false}) {
      for (const bool chat : {true, false}) {
        for (const bool controls_cache : {true, false}) {
          dialect_ = {chat, logprobs, controls_cache};
          try {
            const ServerReply reply = ask(make_body({"Hello", false}, {.salt = new_salt()}, 2));
            if (!logprobs || !reply.observation.logprobs.empty()) return;
          } catch (const RefusedRequest& error) {
            refusal = error.what();
          }
        }
      }
    }
    fail("the server takes no request: {}", refusal);
  }

  Json make_body(const ExactnessPrompt& prompt, const Way& way, int tokens) const {
    Json body{{"model", model_},
              {"max_tokens", tokens},
              {"temperature", prompt.sampled ? 1 : 0},
              {"seed", 1}};
    if (dialect_.chat)
      body["messages"] = Json::array({{{"role", "user"}, {"content", prompt.text}}});
    if (!dialect_.chat) body["prompt"] = prompt.text;
    if (dialect_.logprobs && dialect_.chat) body["logprobs"] = true;
    if (dialect_.logprobs) body[dialect_.chat ? "top_logprobs" : "logprobs"] = kServerAlternatives;
    if (dialect_.controls_cache)
      body.update({{"cache_salt", way.salt}, {"cache_prompt", way.cached}});
    return body;
  }

  ServerReply ask(const Json& body) const {
    return read_server_reply(client_.call(route(), body.dump()), dialect_.chat);
  }

  std::vector<ServerReply> ask_all(std::launch policy, const Way& way) const {
    std::vector<std::future<ServerReply>> open;
    for (const ExactnessPrompt& prompt : list_exactness_prompts()) {
      // With a salt each, no request finds another's template in the cache.
      Json body =
          make_body(prompt, {way.salt + std::to_string(open.size()), way.cached}, output_tokens_);
      if (way.predictions != nullptr)
        body["prediction"] = {{"type", "content"},
                              {"content", (*way.predictions)[open.size()].text}};
      open.push_back(std::async(policy, [this, &way, body = std::move(body)] {
        if (way.cached) ask(body);
        return ask(body);
      }));
    }
    std::vector<ServerReply> replies(open.size());
    std::ranges::transform(open, replies.begin(), [](auto& reply) { return reply.get(); });
    return replies;
  }

  ApiClient client_;
  std::string model_;
  int output_tokens_;
  Dialect dialect_;
};

}  // namespace

void run_server_exactness(const std::string& model, const BenchFlags& flags) {
  ServerTrial(ApiClient(*flags.url, flags.api_key.value_or("")), model, flags.output_tokens)
      .run(flags.json);
}

}  // namespace tandem
