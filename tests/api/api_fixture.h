#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "api/scripted_engine.h"
#include "api/serve.h"
#include "base/log.h"
#include "http/test_client.h"
#include "support/scratch_folder.h"

namespace tandem {

// The tokenizer has no merges, so a prompt's ids are its bytes. Only scripts produce the words.
enum TestToken : TokenId {
  kRed = 256,
  kGreen,
  kBlue,
  kBos,
  kEos,
  kEnd,
  kAlso,
  kPadding,
  kVocabSize
};

inline constexpr int kContext = 256;
inline constexpr const char* kChat = "/v1/chat/completions";
inline constexpr const char* kCompletions = "/v1/completions";

inline std::vector<TokenId> bytes_of(std::string_view text) {
  const auto* first = reinterpret_cast<const unsigned char*>(text.data());
  return {first, first + text.size()};
}

// A server over a ScriptedEngine and a checkpoint folder without weights.
class ApiTest : public testing::Test {
 protected:
  ApiTest() {
    start_log(LogLevel::kWarning, LogFormat::kText);
    write_tokenizer();
    write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})");
    write("chat_template.jinja",
          "{{ bos_token }}{% if tools %}({{ tools[0].function.name }}){% endif %}{{ motto }}"
          "{% for m in messages %}"
          "{% if m.content == 'boom' %}{{ raise_exception('no booms') }}{% endif %}"
          "[{{ m.role }}]{{ m.content }}"
          "{% if 'tool_calls' in m %}!{{ m.tool_calls[0].function.name }}{% endif %}<end>"
          "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}");
  }

  void write(const std::string& name, std::string_view text) const { folder_.write(name, text); }

  void start(const ApiOptions& options = {}, const ApiLimits& limits = {}) {
    server_.reset();
    const Checkpoint checkpoint(folder_.path());
    model_.emplace(checkpoint, LazyTokenizer(checkpoint), engine_,
                   ServedModelOptions{.id = "org/base", .aliases = {"alias"}, .limits = limits});
    HttpListener listener("127.0.0.1", 0);
    port_ = listener.port();
    server_.emplace(std::move(listener), options);
    server_->serve(*model_);
  }

  // `fields` with the smallest valid input for the route, unless it has its own.
  static std::string body_for(std::string_view route, std::string_view fields, bool streamed) {
    Json body = Json::parse(route == kChat ? R"({"messages": [{"role": "user", "content": "hi"}]})"
                                           : R"({"prompt": "hi"})");
    body["stream"] = streamed;
    body.update(Json::parse(fields));
    return body.dump();
  }

  // The chunks before [DONE]. The parser refuses any that is not UTF-8.
  static std::vector<Json> parse_stream(std::string_view stream) {
    std::vector<Json> chunks;
    while (stream != "data: [DONE]\n\n") {
      const auto end = stream.find("\n\n");
      if (!stream.starts_with("data: ") || end == std::string_view::npos)
        fail("bad stream: {}", stream);
      chunks.push_back(Json::parse(stream.substr(6, end - 6)));
      stream.remove_prefix(end + 2);
    }
    return chunks;
  }

  TestReply post(std::string_view route, std::string_view body) const {
    return TestClient(port_).request("POST", route, body);
  }

  ScratchFolder folder_;
  ScriptedEngine engine_{{.max_total_tokens = kContext, .vocab_size = kVocabSize}};
  std::optional<ServedModel> model_;
  int port_ = 0;
  std::optional<ApiServer> server_;

 private:
  void write_tokenizer() const {
    Json tokenizer = Json::parse(R"({
      "model": {"type": "BPE", "byte_fallback": true, "merges": [],
                "vocab": {"▁red": 256, "▁green": 257, "▁blue": 258}},
      "decoder": {"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
        {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
      "post_processor": {"type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [259], "tokens": ["<s>"]}}},
      "added_tokens": [
        {"id": 259, "content": "<s>", "special": true}, {"id": 260, "content": "</s>", "special": true},
        {"id": 261, "content": "<end>", "special": true}, {"id": 262, "content": "<also>", "special": true}]
    })");
    for (int byte = 0; byte < 256; ++byte) {
      tokenizer["model"]["vocab"][fmt::format("<0x{:02X}>", byte)] = byte;
    }
    write("tokenizer.json", tokenizer.dump());
  }
};

}  // namespace tandem
