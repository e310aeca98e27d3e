#include "text/tokenizer.h"

#include <random>
#include <thread>
#include <vector>

#include "text/detokenizer.h"
#include "text/lazy_tokenizer.h"
#include "text/stop_strings.h"
#include "text/tiny_checkpoint.h"
#include "text/utf8.h"

namespace tandem {
namespace {

using testing::ElementsAre;
using Strings = std::vector<std::string>;
using TokenizerTest = TinyCheckpoint;

TEST(Utf8, ReplacesEachMaximalBrokenPart) {
  // The example of the Unicode Standard's table 3-8.
  EXPECT_EQ(to_valid_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"), "a���b�c��d");
  for (const char* broken :
       {"\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"}) {
    EXPECT_FALSE(is_valid_utf8(broken));
  }
  EXPECT_EQ(count_characters("aж€🦉"), 4);
}

TEST_F(TokenizerTest, RawPromptsParseSpecialTokens) {
  const Tokenizer tokenizer(checkpoint_);
  EXPECT_THAT(tokenizer.encode("Hi Hi</s>é", true),
              ElementsAre(kBos, kSpaceHi, kSpaceHi, kEos, 0xC3, 0xA9));
  EXPECT_THAT(tokenizer.encode("<|user|> ", false), ElementsAre(kUser, kSpace));
  EXPECT_THAT(tokenizer.encode("", true), ElementsAre(kBos));
  EXPECT_THAT([&] { tokenizer.encode("\xFF", true); }, throws_error("not valid UTF-8"));
}

TEST_F(TokenizerTest, ReadsNamedAndAddedTokensFromTheConfigs) {
  write("tokenizer_config.json", R"({"bos_token": {"content": "<s>"},
    "added_tokens_decoder": {"280": {"content": "<late>", "special": true}}})");
  const Tokenizer tokenizer(checkpoint_);
  EXPECT_EQ(tokenizer.bos_id(), kBos);
  EXPECT_EQ(tokenizer.eos_id(), kEos);
  EXPECT_TRUE(tokenizer.is_special(kEos));
  EXPECT_FALSE(tokenizer.is_special(kThink));
  EXPECT_THAT(tokenizer.encode("<late>", false), ElementsAre(280));
  EXPECT_EQ(tokenizer.vocab_size(), 281);
}

TEST_F(TokenizerTest, ThreadsShareOne) {
  const Tokenizer tokenizer(checkpoint_);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 200; ++i)
        EXPECT_THAT(tokenizer.encode("Hi<s>", false), ElementsAre(kSpaceHi, kBos));
    });
  }
}

TEST_F(TokenizerTest, ALazyOneIsReadOnFirstUseAndThenShared) {
  std::filesystem::remove(folder_ / "tokenizer.json");
  const std::vector copies(2, LazyTokenizer(checkpoint_));
  EXPECT_THAT([&] { copies[0].get(); }, throws_error("no tokenizer.json"));
  write("tokenizer.json", tokenizer_json());
  EXPECT_EQ(copies[0].get().bos_id(), kBos);
  std::filesystem::remove(folder_ / "tokenizer.json");
  EXPECT_EQ(&copies[1].get(), &copies[0].get());
}

TEST_F(TokenizerTest, ExplainsBrokenFiles) {
  const auto with = [&](const std::string& old, const std::string& replacement) {
    std::string json = tokenizer_json();
    write("tokenizer.json", json.replace(json.find(old), old.size(), replacement));
    return [&] { const Tokenizer tokenizer(checkpoint_); };
  };
  EXPECT_THAT(with("}}}", ""), throws_error("tokenizer.json is malformed"));
  EXPECT_THAT(with("258", "-1"), throws_error("-1 is not a token id"));
  EXPECT_THAT(with("270", "4000000000"), throws_error("not a token id"));
  EXPECT_THAT(with("[256]", "[273]"), throws_error("adds an id that is no token"));
  EXPECT_THAT(with("258", "[258]"), throws_error("must map tokens to ids"));
  EXPECT_THAT(with(R"("H", "i")", R"("H")"), throws_error("not a pair"));
  EXPECT_THAT(with(R"("H", "i")", R"("i", "H")"), throws_error("`iH`"));
  EXPECT_THAT(with(R"("String": "▁")", R"("Regex": "(")"), throws_error("regular expression"));
  EXPECT_THAT(with("[256]", std::string(100'000, '[')), throws_error("nested too deeply"));
  EXPECT_THAT([&] { const Tokenizer tokenizer(Checkpoint(folder_ / "absent")); },
              throws_error("no tokenizer.json"));
}

// One piece for each byte, and one for the end of the stream.
Strings stream_bytes(const Tokenizer& tokenizer, std::string_view bytes) {
  Detokenizer detokenizer(tokenizer, {});
  Strings pieces;
  for (const char byte : bytes)
    pieces.push_back(detokenizer.push(static_cast<unsigned char>(byte)));
  pieces.push_back(detokenizer.finish());
  return pieces;
}

TEST_F(TokenizerTest, StreamsWholeCharacters) {
  const Tokenizer tokenizer(checkpoint_);
  EXPECT_THAT(stream_bytes(tokenizer, "ж🦉𠮷"),
              ElementsAre("", "ж", "", "", "", "🦉", "", "", "", "𠮷", ""));
  EXPECT_THAT(stream_bytes(tokenizer, "ж\xF0\x9F"), ElementsAre("", "ж", "", "", "�"));
  EXPECT_THAT(stream_bytes(tokenizer, "\xF0\x9Fж"), ElementsAre("", "", "�", "ж", ""));
  EXPECT_THAT(stream_bytes(tokenizer, "\xFFz"), ElementsAre("�", "z", ""));
  EXPECT_EQ(tokenizer.token_bytes(0xF0), "\xF0");
}

TEST_F(TokenizerTest, OnlyTheStartOfATextLosesItsSpace) {
  const Tokenizer tokenizer(checkpoint_);
  const std::vector<TokenId> tokens{kBos, 5000, -1, kSpaceHi, kSpaceHi, kThink};
  EXPECT_EQ(detokenize(tokenizer, tokens, {}), "Hi Hi<think>");
  EXPECT_EQ(detokenize(tokenizer, tokens, {.starts_text = false}), " Hi Hi<think>");
  EXPECT_EQ(detokenize(tokenizer, tokens, {.skip_special_tokens = false}), "<s> Hi Hi<think>");
}

TEST(StopStrings, NeverStreamsPartOfOne) {
  StopStrings stops(Strings{"", "een blue r"});
  EXPECT_EQ(stops.push("red"), "red");
  EXPECT_EQ(stops.push(" green"), " gr");
  EXPECT_EQ(stops.push(" blue"), "");
  EXPECT_FALSE(stops.stopped());
  EXPECT_EQ(stops.push(" red"), "");
  EXPECT_EQ(stops.match(), "een blue r");
  EXPECT_EQ(stops.push("more") + stops.finish(), "");
}

TEST(StopStrings, ReleasesFalseStarts) {
  StopStrings stops(Strings{"жук"});
  EXPECT_EQ(stops.push("жу"), "");
  EXPECT_EQ(stops.push("лж"), "жул");
  EXPECT_EQ(stops.finish(), "ж");
  EXPECT_EQ(StopStrings(Strings{}).push("all"), "all");
}

// How much of `text` may be shown, by trying every position, and whether it has stopped.
std::pair<std::size_t, bool> brute_force(const std::string& text, const Strings& stops) {
  for (std::size_t end = 1; end <= text.size(); ++end) {
    for (std::size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return {begin, true};
    }
  }
  std::size_t shown = 0;
  const auto could_follow = [&](const std::string& stop) {
    return stop.starts_with(text.substr(shown));
  };
  while (std::ranges::none_of(stops, could_follow)) ++shown;
  return {shown, false};
}

TEST(StopStrings, AgreesWithBruteForce) {
  std::mt19937 random(1);
  const auto word = [&](std::size_t shortest, std::size_t longest) {
    std::string text(shortest + random() % (longest - shortest + 1), 'a');
    for (char& letter : text) letter = "aab"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const Strings patterns{word(2, 7), word(3, 7), word(4, 7)};
    StopStrings stops(patterns);
    std::string text;
    std::string streamed;
    for (int piece = 0; piece < 8; ++piece) {
      const std::string next = word(0, 4);
      text += next;
      streamed += stops.push(next);
      const auto [shown, stopped] = brute_force(text, patterns);
      ASSERT_EQ(streamed, text.substr(0, shown));
      ASSERT_EQ(stops.stopped(), stopped);
    }
  }
}

}  // namespace
}  // namespace tandem
