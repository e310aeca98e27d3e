#include "cli/flags.h"

namespace tandem {
namespace {

// CLI11 gives them only within a name such as "TEXT:{f16,int8}".
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t first = type.find('{') + 1;
  if (first == 0) return {};
  return CLI::detail::split(type.substr(first, type.find('}') - first), ',');
}

FlagSyntax describe_flag(const CLI::Option& option) {
  FlagSyntax flag{
      .help = option.get_description(),
      .takes_value = option.get_items_expected_max() > 0,
      .takes_several = option.get_allow_extra_args(),
      .choices = choices_of(option),
      .heading = CLI::detail::to_lower(option.get_group()) == "options" ? "" : option.get_group(),
      .hidden = option.get_group().empty()};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (flag.names.empty()) flag.names.push_back(option.get_name(true));
  return flag;
}

}  // namespace

std::vector<CommandSyntax> describe_syntax(const CLI::App& app) {
  std::vector<CommandSyntax> commands;
  for (const CLI::App* each : app.get_subcommands({})) {
    CommandSyntax& command = commands.emplace_back(
        CommandSyntax{each->get_name(), each->get_description(), each->get_group().empty()});
    for (const CLI::Option* option : each->get_options())
      (option->nonpositional() ? command.flags : command.positionals)
          .push_back(describe_flag(*option));
  }
  return commands;
}

}  // namespace tandem
