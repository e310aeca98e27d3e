#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/served_model.h"

namespace tandem {

// Fill in the middle (FIM): a prompt that asks for the text between a prefix and a suffix.
struct Infill {
  std::string_view before_prefix;
  std::string_view before_suffix;
  std::string_view before_middle;
  // Each is empty unless the model was trained on whole repositories.
  std::string_view before_repository;
  std::string_view before_file;
  // Models end the middle with these, although their checkpoints do not list them as EOS.
  std::vector<TokenId> stop_tokens;

  std::string prompt(std::string_view prefix, std::string_view suffix) const;
  void add_stop_tokens(std::vector<TokenId>& tokens) const;
};

// Nothing if the tokenizer lacks the tokens.
std::optional<Infill> find_infill(const Tokenizer& tokenizer);

// What an editor knows. No control token is read from it: source code may well spell one.
struct InfillText {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  bool names_files = false;       // the prompt has the form of a repository
  std::vector<File> other_files;  // the oldest first
};

struct InfillPrompt {
  std::vector<TokenId> tokens;
  bool truncated = false;  // some of the other files are left out
};

// Leaves out the oldest other files, as far as that keeps the prompt within `room` tokens.
InfillPrompt encode_infill(const ServedModel& model, const Infill& infill, const InfillText& text,
                           int room, const std::string& param);

}  // namespace tandem
