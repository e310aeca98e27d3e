#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/token.h"
#include "checkpoint/checkpoint.h"
#include "support/scratch_folder.h"

namespace tandem {

inline auto throws_error(const std::string& part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

// A temporary folder with a SentencePiece-style tokenizer that adds BOS.
class TinyCheckpoint : public testing::Test {
 protected:
  static constexpr TokenId kBos = 256;
  static constexpr TokenId kEos = 257;
  static constexpr TokenId kSpace = 258;
  static constexpr TokenId kSpaceHi = 262;
  static constexpr TokenId kUser = 270;   // special
  static constexpr TokenId kThink = 271;  // not special
  static constexpr TokenId kTable = 272;  // not special

  // Ids below 256 are single bytes. The merges can spell <s>, as a careless conversion's might.
  static std::string tokenizer_json() {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) bytes += fmt::format(R"("<0x{0:02X}>": {0}, )", byte);
    return R"({"added_tokens": [
      {"id": 256, "content": "<s>", "special": true},
      {"id": 270, "content": "<|user|>", "special": true},
      {"id": 271, "content": "<think>", "special": false, "normalized": true},
      {"id": 272, "content": "<table>", "special": false, "normalized": false}],
    "normalizer": {"type": "NFKC"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [256]}},
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
      {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "byte_fallback": true,
      "merges": [["H", "i"], ["▁", "Hi"], ["<", "s"], ["<s", ">"]],
      "vocab": {)" +
           bytes + R"("<s>": 256, "</s>": 257, "▁": 258, "H": 259, "i": 260, "Hi": 261,
        "▁Hi": 262, "<": 263, "s": 264, ">": 265, "<s": 266}}})";
  }

  void SetUp() override {
    write("tokenizer.json", tokenizer_json());
    write("tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "pad_token": null})");
    write("special_tokens_map.json", R"({"eos_token": "</s>"})");
  }

  void write(const std::string& name, std::string_view text) const { scratch_.write(name, text); }

  ScratchFolder scratch_;
  std::filesystem::path folder_ = scratch_.path();
  Checkpoint checkpoint_{folder_};
};

}  // namespace tandem
