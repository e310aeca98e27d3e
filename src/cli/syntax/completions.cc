#include "cli/syntax/completions.h"

#include <fmt/ranges.h>

namespace tandem {
namespace {

using Commands = std::vector<CommandSyntax>;

constexpr std::string_view kListModels = "tandem list --names 2>/dev/null";

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != special.npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// All three shells read this as one word.
std::string shell_word(std::string_view text) {
  return fmt::format("\"{}\"", with_backslashes(text, "\"$\\"));
}

std::string list_choices(const FlagSyntax& flag) {
  return fmt::format("{}", fmt::join(flag.choices, " "));
}

// A shell command that prints what may come first among the arguments, besides files.
std::string list_arguments(const CommandSyntax& command) {
  if (command.starts_with_model()) return std::string(kListModels);
  if (command.positionals.empty() || command.positionals[0].choices.empty()) return "true";
  return "printf '%s\\n' " + list_choices(command.positionals[0]);
}

std::string write_for_bash(const Commands& commands) {
  std::string names;
  std::string cases;
  for (const CommandSyntax& command : commands) {
    names += command.name + " ";
    std::string flags;
    cases += fmt::format("    {})\n      case $previous in\n", command.name);
    std::vector<std::string> free;  // whose values are no choices
    for (const FlagSyntax& flag : command.flags) {
      flags += flag.names.back() + " ";
      if (!flag.choices.empty()) {
        cases += fmt::format("        {}) words='{}' ;;\n", fmt::join(flag.names, "|"),
                             list_choices(flag));
      } else if (flag.takes_value) {
        free.insert(free.end(), flag.names.begin(), flag.names.end());
      }
    }
    if (!free.empty()) cases += fmt::format("        {}) ;;\n", fmt::join(free, "|"));
    cases += fmt::format(
        "        *) if [[ $word == -* ]]; then words='{}'; else words=$({}); fi ;;\n"
        "      esac ;;\n",
        flags, list_arguments(command));
  }
  // Bash cuts its words at ':' and '=', and replaces only the last piece.
  return fmt::format(R"(_tandem() {{
  local line=${{COMP_LINE:0:COMP_POINT}} previous=$3 words= each all
  local word=${{line##* }} piece=${{2#[:=]}}
  if [[ $word == -*=* ]]; then previous=${{word%%=*}} word=${{word#*=}}; fi
  if ((COMP_CWORD == 1)); then words='{}--help --version'; else case ${{COMP_WORDS[1]}} in
{}  esac; fi
  read -rd '' -a all <<<"$words"
  COMPREPLY=()
  for each in "${{all[@]}}"; do [[ $each != "$word"* ]] || COMPREPLY+=("${{each:${{#word}}-${{#piece}}}}"); done
}}
complete -o default -F _tandem tandem
)",
                     names, cases);
}

std::string write_for_zsh(const Commands& commands) {
  std::string names;
  std::string cases;
  for (const CommandSyntax& command : commands) {
    names += fmt::format("    {}\n", shell_word(command.name + ":" + command.description));
    cases += fmt::format("    {})\n      known=(${{(f)\"$({})\"}})\n      _arguments", command.name,
                         list_arguments(command));
    for (const FlagSyntax& flag : command.flags) {
      const std::string values = flag.choices.empty() ? "_files" : "(" + list_choices(flag) + ")";
      cases += " \\\n        " +
               shell_word(fmt::format("*{}{}[{}]{}", flag.names.back(), flag.takes_value ? "=" : "",
                                      with_backslashes(flag.help, "[]"),
                                      flag.takes_value ? ":value:" + values : ""));
    }
    cases += " \\\n        '*:argument:{compadd -a known; _files}' ;;\n";
  }
  return fmt::format(R"(#compdef tandem
_tandem() {{
  local -a known tandem_commands=(
{}  )
  if ((CURRENT == 2)); then _describe command tandem_commands; return; fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _tandem ]]; then _tandem "$@"; else compdef _tandem tandem; fi
)",
                     names, cases);
}

std::string write_for_fish(const Commands& commands) {
  std::string script;
  for (const CommandSyntax& command : commands) {
    script += fmt::format("complete -c tandem -n __fish_use_subcommand -f -a {} -d {}\n",
                          command.name, shell_word(command.description));
    const std::string start =
        fmt::format("complete -c tandem -n '__fish_seen_subcommand_from {}'", command.name);
    script += fmt::format("{} -a {}\n", start, shell_word("(" + list_arguments(command) + ")"));
    for (const FlagSyntax& flag : command.flags) {
      const std::string values =
          flag.choices.empty() ? " -r" : " -x -a '" + list_choices(flag) + "'";
      script += fmt::format("{} -l {}{} -d {}\n", start, flag.names.back().substr(2),
                            flag.takes_value ? values : "", shell_word(flag.help));
    }
  }
  return script;
}

}  // namespace

std::string write_completions(const Commands& commands, std::string_view shell) {
  const auto write = shell == "bash"  ? write_for_bash
                     : shell == "zsh" ? write_for_zsh
                                      : write_for_fish;
  return write(visible_syntax(commands));
}

}  // namespace tandem
