#pragma once

// A folder of a model's replies with their hidden states, which src/trainer/recording.py reads.
//
//   model.json       the format's version, the sizes, and what was recorded
//   embedding.bf16   [vocabulary][hidden size]
//   head.bf16        likewise
//   replies.bin      for each reply: ReplyHeader, its tokens as int32, and the states of all but
//                    the last token as bf16. Those enter the layers in `entering`, and then leave
//                    the final norm.

#include <filesystem>
#include <fstream>
#include <set>

#include "assembly/blueprint.h"

namespace tandem {

class Recording {
 public:
  struct ReplyHeader {
    std::int32_t prompt_index;
    std::int32_t prompt_tokens;
    std::int32_t tokens;  // the prompt's included
  };

  // Goes on with what the folder holds. Throws if that is of another `source`.
  Recording(const std::filesystem::path& folder, const Blueprint& model, const std::string& source);

  const HiddenStateRequest& states() const { return states_; }
  // These two are of earlier runs.
  bool has_reply_to(int prompt_index) const { return answered_.contains(prompt_index); }
  std::int64_t earlier_tokens() const { return earlier_tokens_; }

  void add(const ReplyHeader& header, std::span<const TokenId> tokens,
           std::span<const std::uint16_t> states);

 private:
  void read_earlier_replies(int width);

  std::filesystem::path path_;
  HiddenStateRequest states_;
  std::set<int> answered_;
  std::int64_t earlier_tokens_ = 0;
  std::ofstream replies_;
};

}  // namespace tandem
