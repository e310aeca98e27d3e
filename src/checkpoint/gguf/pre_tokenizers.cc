#include "checkpoint/gguf/pre_tokenizers.h"

#include "base/error.h"
#include "base/log.h"

namespace tandem::gguf {
namespace {

// The patterns are those of each family's tokenizer.json.
constexpr std::string_view kGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kLlama3 =
    R"('(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 =
    R"('(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35 =
    R"('(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kSeedCoder =
    R"('(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4o =
    R"((?:[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*))"
    R"((?:'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL]))?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
// The original takes Han out of each class with &&, which PCRE2 lacks.
constexpr std::string_view kKimi =
    R"(\p{Han}+|(?:[^\r\n\p{L}\p{N}]?)"
    R"((?:(?!\p{Han})[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])*(?:(?!\p{Han})[\p{Ll}\p{Lm}\p{Lo}\p{M}])+)"
    R"(|[^\r\n\p{L}\p{N}]?)"
    R"((?:(?!\p{Han})[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])+(?:(?!\p{Han})[\p{Ll}\p{Lm}\p{Lo}\p{M}])*))"
    R"((?:'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL]))?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kBloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
constexpr std::string_view kDeepSeek3 =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kDeepSeek3Scripts = R"([\x{4e00}-\x{9fa5}\x{3040}-\x{30ff}]+)";
constexpr std::string_view kDeepSeekScripts = R"([\x{800}-\x{9fa5}\x{ac00}-\x{d7ff}]+)";
constexpr std::string_view kDeepSeekMarks =
    R"(\s?[!-/:-~\x{ff01}-\x{ff0f}\x{ff1a}-\x{ff5e}\x{2018}-\x{201f}\x{3000}-\x{3002}]+)";
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[A-Za-z\x{b5}\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{1ba}\x{1bc}-\x{1bf}\x{1c4}-\x{293})"
    R"(\x{295}-\x{2af}\x{370}-\x{373}\x{376}\x{377}\x{37b}-\x{37d}\x{37f}\x{386}\x{388}-\x{38a})"
    R"(\x{38c}\x{38e}-\x{3a1}\x{3a3}-\x{3f5}\x{3f7}-\x{481}\x{48a}-\x{52f}\x{531}-\x{556})"
    R"(\x{10a0}-\x{10c5}\x{13a0}-\x{13f5}\x{13f8}-\x{13fd}\x{1c90}-\x{1cba}\x{1cbd}-\x{1cbf})"
    R"(\x{1d00}-\x{1d2b}\x{1d6b}-\x{1d77}\x{1d79}-\x{1d9a}\x{1e00}-\x{1f15}\x{1f18}-\x{1f1d})"
    R"(\x{1f20}-\x{1f45}\x{1f48}-\x{1f4d}\x{1f50}-\x{1f57}\x{1f59}\x{1f5b}\x{1f5d}\x{1f5f}-)"
    R"(\x{1f7d}\x{1f80}-\x{1fb4}\x{1fb6}-\x{1fbc}\x{1fbe}\x{1fc2}-\x{1fc4}\x{1fc6}-\x{1fcc})"
    R"(\x{1fd0}-\x{1fd3}\x{1fd6}-\x{1fdb}\x{1fe0}-\x{1fec}\x{1ff2}-\x{1ff4}\x{1ff6}-\x{1ffc})"
    R"(\x{2102}\x{2107}\x{210a}-\x{2113}\x{2115}\x{2119}-\x{211d}\x{2124}\x{2126}\x{2128})"
    R"(\x{212a}-\x{212d}\x{212f}-\x{2134}\x{2139}\x{213c}-\x{213f}\x{2145}-\x{2149}\x{214e})"
    R"(\x{2183}\x{2184}\x{2c00}-\x{2c7b}\x{2c7e}-\x{2ce4}\x{2ceb}-\x{2cee}\x{2cf2}\x{2cf3})"
    R"(\x{a640}-\x{a66d}\x{a680}-\x{a69b}\x{a722}-\x{a76f}\x{a771}-\x{a787}\x{a78b}-\x{a78e})"
    R"(\x{ab70}-\x{abbf}\x{fb00}-\x{fb06}\x{fb13}-\x{fb17}\x{ff21}-\x{ff3a}\x{ff41}-\x{ff5a})"
    R"(\x{10400}-\x{1044f}\x{104b0}-\x{104d3}\x{104d8}-\x{104fb}\x{10c80}-\x{10cb2}\x{10cc0}-)"
    R"(\x{10cf2}\x{118a0}-\x{118df}\x{1e900}-\x{1e943}]+)";
constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kThreeDigits = "[0-9][0-9][0-9]";

constexpr PreTokenizer kPreTokenizers[] = {
    {"llama-bpe llama3 llama-v3 falcon3 midm-2.0 lfm2 ", {kLlama3}, true, true},
    {"glm4 glm5 ", {kLlama3}, true},
    {"minicpm5 ", {R"(\p{N}{1,3})", kLlama3}, true},
    {"dbrx smaug-bpe chatglm-bpe ", {kLlama3}},
    {"qwen2 deepseek-r1-qwen stablelm2 megrez kormo hunyuan f2llmv2 domyn-edge ", {kQwen2}},
    {"qwen35 ", {kQwen35}},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b ", {kDigit, kGpt2}},
    {"gpt-2 phi-2 mpt olmo jais gigachat a.x-4.0 mellum trillion granite-docling ", {kGpt2}},
    {"tekken pixtral ", {kTekken}, true, true},
    {"gpt-4o llama4 kanana2 ", {kGpt4o}},
    {"inkling2 ", {kGpt4o}, true},
    {"kimi-k2 ", {kKimi}},
    {"poro-chat bloom gpt3-finnish ", {kBloom}},
    {"viking ", {kBloom, kDigit}},
    {"seed-coder ", {kSeedCoder}},
    {"deepseek-v3 hunyuan-dense joyai-llm ", {R"(\p{N}{1,3})", kDeepSeek3Scripts, kDeepSeek3}},
    {"deepseek-llm ",
     {R"([\r\n])", kDeepSeekLetters, kDeepSeekMarks, R"(\s+$)", kDeepSeekScripts, R"(\p{N}+)"}},
    {"deepseek-coder ", {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScripts, kDigit}},
    {"falcon ", {R"([\p{P}$+<=>^~|`]+)", kGpt2, kThreeDigits}},
    {"default ", {R"([\p{P}$+<=>^~|]+)", kGpt2, R"(\p{N}+)", kThreeDigits}},
};

// Ollama has published files that name none. It knows Llama 3's by their tokens too.
std::string_view find_name(const Metadata& metadata, std::span<const std::string_view> tokens) {
  constexpr std::size_t kLlama3EndOfTurn = 128009;
  const std::string_view name = metadata.text("tokenizer.ggml.pre").value_or("");
  if (!name.empty() && name != "default") return name;
  const std::optional<std::string_view> architecture = metadata.text("general.architecture");
  if (architecture == "gptoss") return "gpt-4o";
  if (architecture == "mistral3") return "tekken";
  return tokens.size() > kLlama3EndOfTurn && tokens[kLlama3EndOfTurn] == "<|eot_id|>" ? "llama-bpe"
                                                                                      : "default";
}

}  // namespace

const PreTokenizer& find_pre_tokenizer(const Metadata& metadata,
                                       std::span<const std::string_view> tokens) {
  const std::string_view name = find_name(metadata, tokens);
  for (const PreTokenizer& known : kPreTokenizers) {
    for (std::string_view rest = known.names; !rest.empty();
         rest.remove_prefix(rest.find(' ') + 1)) {
      if (rest.substr(0, rest.find(' ')) == name) return known;
    }
  }
  fail(
      "{} names the pre-tokenizer '{}', which Tandem does not know. Use the model's safetensors, "
      "whose tokenizer.json describes it",
      metadata.origin(), printable(name.substr(0, 100)));
}

}  // namespace tandem::gguf
