#pragma once

// The commands and their flags as plain data, which describe_syntax() takes from the parser.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

struct FlagSyntax {
  std::vector<std::string> names;  // with their dashes; a positional has one, in capitals
  std::string help;
  bool takes_value = false;
  bool takes_several = false;  // up to the next flag
  std::vector<std::string> choices;
  std::string heading;  // in --help, unless it is the usual one
  bool hidden = false;
};

struct CommandSyntax {
  std::string name;
  std::string description;
  bool hidden = false;
  std::vector<FlagSyntax> positionals;
  std::vector<FlagSyntax> flags;

  const FlagSyntax* find(std::string_view flag) const {
    const auto found = std::ranges::find_if(
        flags, [&](const FlagSyntax& each) { return std::ranges::count(each.names, flag) > 0; });
    return found != flags.end() ? &*found : nullptr;
  }
  bool starts_with_model() const {
    return !positionals.empty() && positionals[0].names[0] == "MODEL";
  }
};

// Without the hidden commands and flags.
inline std::vector<CommandSyntax> visible_syntax(std::vector<CommandSyntax> commands) {
  const auto is_hidden = [](const auto& each) { return each.hidden; };
  std::erase_if(commands, is_hidden);
  for (CommandSyntax& command : commands) std::erase_if(command.flags, is_hidden);
  return commands;
}

}  // namespace tandem
