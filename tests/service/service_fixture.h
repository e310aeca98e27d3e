#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "base/log.h"
#include "service/scripted_engine.h"
#include "service/served_model.h"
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

inline std::vector<TokenId> bytes_of(std::string_view text) {
  const auto* first = reinterpret_cast<const unsigned char*>(text.data());
  return {first, first + text.size()};
}

// A ScriptedEngine, and a checkpoint folder without weights.
class ServiceTest : public testing::Test {
 protected:
  ServiceTest() {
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

  void load(const ApiLimits& limits = {}) {
    const Checkpoint checkpoint(folder_.path());
    model_.emplace(checkpoint, LazyTokenizer(checkpoint), engine_,
                   ServedModelOptions{.id = "org/base", .aliases = {"alias"}, .limits = limits});
  }

  ScratchFolder folder_;
  ScriptedEngine engine_{{.max_total_tokens = kContext, .vocab_size = kVocabSize}};
  std::optional<ServedModel> model_;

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
