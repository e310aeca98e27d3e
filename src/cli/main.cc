#include <sysexits.h>

#include <cstdio>
#include <cstdlib>

#include "base/address_space.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/flags.h"
#include "cli/syntax/translation.h"

namespace tandem {
namespace {

// A flag's value may have come from another spelling, or from a variable that the user has
// forgotten.
std::string remedy_for(std::string_view error, const CLI::App& app, const Translation& given) {
  for (const auto& [flag, spelling] : given.spellings) {
    if (error.find(flag) != error.npos) return fmt::format("You gave it as {}", spelling);
  }
  for (const CLI::App* command : app.get_subcommands()) {
    for (const CLI::Option* option : command->get_options()) {
      const std::string& variable = option->get_envname();
      if (std::getenv(variable.c_str()) != nullptr &&
          error.find(option->get_name()) != error.npos) {
        return fmt::format("Check the flag, and the variable {}", variable);
      }
    }
  }
  return "See --help";
}

// From 2.2 on, CLI11 passes over a variable whose value fails its flag's check.
void refuse_ignored_variables(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) {
    const char* value = std::getenv(option->get_envname().c_str());
    if (value == nullptr || *value == 0 || option->count() > 0) continue;
    fail("{} does not take '{}'. Check the variable {}", option->get_name(), printable(value),
         option->get_envname());
  }
}

// vLLM takes several keys after the flag. A key taken for a model would go to the hub and the log.
void refuse_key_as_model(const CLI::App& command, const ServeFlags& serve) {
  const CLI::Option* named = command.get_option_no_throw("--model-id");
  if (serve.has_several_models() || (named != nullptr && named->count() > 0))
    fail(
        "the second word after --api-key could be a key or a model. Repeat --api-key for each key, "
        "and name the models before it");
}

// These read their own flags, and do not return.
void run_any_python_command(int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "train-drafter") run_train_drafter({argv + 2, argv + argc});
  if (command == "verify") run_verify({argv + 2, argv + argc});
}

void run(int argc, char** argv) {
  run_any_python_command(argc, argv);
  CLI::App app("An LLM inference server: faster, never different.", "tandem");
  app.set_version_flag("--version", describe_build,
                       "Print the release, the commit and the back ends");
  app.require_subcommand(0, 1);
  Flags flags;
  const std::map<std::string, Action> actions = add_commands(app, flags);
  const Translation given = translate_arguments({argv + 1, argv + argc}, describe_syntax(app));
  try {
    app.parse(std::vector(given.words.rbegin(), given.words.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    fail("{}. {}", error.what(), remedy_for(error.what(), app, given));
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    fail("give one of these commands");
  }
  const CLI::App& command = *app.get_subcommands().front();
  refuse_ignored_variables(command);
  if (given.word_follows_key) refuse_key_as_model(command, flags.serve);
  if (flags.serve.json_log) start_log(LogLevel::kInfo, LogFormat::kJson);
  for (const std::string& note : given.notes) log_warning("{}", note);
  actions.at(command.get_name())();
}

int exit_status_for(const std::exception& error) {
  if (dynamic_cast<const ModelUnavailable*>(&error) != nullptr) return EX_UNAVAILABLE;
  return dynamic_cast<const FinishedWithFaults*>(&error) != nullptr ? 2 : 1;
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  tandem::economize_address_space();
  tandem::start_log(tandem::LogLevel::kInfo);
  try {
    tandem::run(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    tandem::log_failure(error.what());
    return tandem::exit_status_for(error);
  }
}
