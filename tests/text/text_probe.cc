// Drives the text library for the Python tests: one JSON request a line, and one JSON reply.
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "text/chat_template.h"
#include "text/detokenizer.h"
#include "text/jinja/from_json.h"
#include "text/jinja/template.h"
#include "text/tokenizer.h"

namespace tandem {
namespace {

class Probe {
 public:
  Json answer(const Json& request) {
    const std::string op = request.at("op");
    if (op == "load") return load(request);
    if (op == "jinja") return jinja(request);
    if (!tokenizer_) fail("nothing is loaded");
    if (op == "encode") {
      return tokenizer_->encode(request.at("text").get<std::string>(), request.at("add_special"));
    }
    if (op == "locate") return locate(request.at("text"));
    if (op == "decode") {
      return detokenize(*tokenizer_, request.at("ids").get<std::vector<TokenId>>(),
                        {.skip_special_tokens = request.at("skip_special")});
    }
    if (op == "round_trip") {
      const std::string text = request.at("text");
      return detokenize(*tokenizer_, tokenizer_->encode(text, false), {});
    }
    if (op == "chat") return chat(request);
    fail("unknown op {}", op);
  }

 private:
  Json load(const Json& request) {
    const Checkpoint checkpoint(request.at("folder").get<std::string>());
    std::optional<std::filesystem::path> override_file;
    if (request.contains("template")) override_file = request["template"].get<std::string>();
    chat_.reset();
    tokenizer_.emplace(checkpoint);
    chat_.emplace(checkpoint, *tokenizer_, override_file);
    return tokenizer_->vocab_size();
  }

  static Json jinja(const Json& request) {
    const jinja::Value variables = from_json(request.at("variables"), jinja::Origin::kRequest);
    return jinja::Template(request.at("source").get<std::string>()).render(*variables.dict()).str();
  }

  Json locate(const std::string& text) const {
    Json spans = Json::array();
    for (const auto [begin, end] : tokenizer_->locate(text, tokenizer_->encode(text, true))) {
      spans.push_back({begin, end});
    }
    return spans;
  }

  Json chat(const Json& request) const {
    const auto optional = [&](const char* key) {
      return request.contains(key) ? &request[key] : nullptr;
    };
    const ChatPrompt prompt = chat_.value().render(
        request.at("messages"),
        {.tools = optional("tools"),
         .kwargs = optional("kwargs"),
         .add_generation_prompt = request.value("add_generation_prompt", true),
         .continue_final_message = request.value("continue_final_message", false)});
    return {{"text", prompt.text}, {"ids", prompt.tokens}};
  }

  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> chat_;
};

}  // namespace
}  // namespace tandem

int main() {
  std::ios::sync_with_stdio(false);
  tandem::start_log(tandem::LogLevel::kError);  // or else warnings would mix with the replies
  tandem::Probe probe;
  for (std::string line; std::getline(std::cin, line);) {
    tandem::Json reply;
    try {
      reply["result"] = probe.answer(tandem::Json::parse(line));
    } catch (const tandem::Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}
