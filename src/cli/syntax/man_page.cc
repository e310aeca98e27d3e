#include "cli/syntax/man_page.h"

#include <fmt/ranges.h>

#include <map>

namespace tandem {
namespace {

constexpr std::string_view kManHead = R"(.TH TANDEM 1 "" "Tandem )" TANDEM_VERSION R"("
.ad l
.nh
.SH NAME
tandem \- an LLM inference server: faster, never different
.SH SYNOPSIS
.B tandem
.I COMMAND
.RI [ ARGUMENT ...]
.SH DESCRIPTION
Tandem runs language models on CPUs and NVIDIA GPUs, on one machine or several.
Batching, caching, threads, instruction set, device, speculation and sharding never change a request's logits.
Defaults stand in square brackets.
The common flags of vLLM and llama.cpp work too.
.SH COMMANDS
)";

constexpr std::string_view kManTail = R"(.SH ENVIRONMENT
.TP
.BR HF_HOME ", " HF_HUB_CACHE ", " HF_TOKEN ", " HF_HUB_OFFLINE
As for huggingface_hub, whose cache Tandem shares.
.TP
.B TANDEM_API_KEY
The key that clients must send.
.SH EXIT STATUS
0 on success, 2 if a batch had bad lines or replies were not the same,
69 if the model cannot be fetched, and 1 for any other error.
)";

std::string in_roff(std::string_view text) {
  std::string escaped = "\\&";  // so that no line starts like a request
  for (const char c : text) escaped += c == '-' ? "\\-" : c == '\\' ? "\\e" : std::string(1, c);
  return escaped;
}

std::string describe_in_roff(const FlagSyntax& flag, bool positional) {
  const std::string value =
      flag.choices.empty() ? "VALUE" : fmt::format("{}", fmt::join(flag.choices, "|"));
  return fmt::format(
      ".TP\n\\fB{}\\fR{}\n{}\n", in_roff(fmt::format("{}", fmt::join(flag.names, ", "))),
      flag.takes_value && !positional ? " \\fI" + in_roff(value) + "\\fR" : "", in_roff(flag.help));
}

}  // namespace

std::string write_man_page(const std::vector<CommandSyntax>& commands) {
  std::string page(kManHead);
  std::map<std::string, std::string> described_under;  // by a flag's entry
  for (const CommandSyntax& command : visible_syntax(commands)) {
    page +=
        fmt::format(".SS tandem {}\n{}.\n", in_roff(command.name), in_roff(command.description));
    for (const FlagSyntax& each : command.positionals) page += describe_in_roff(each, true);
    std::map<std::string, std::string> entries;              // by their heading
    std::map<std::string, std::vector<std::string>> shared;  // by the command that has theirs
    for (const FlagSyntax& flag : command.flags) {
      if (flag.names.back() == "--help") continue;
      const auto [entry, is_new] =
          described_under.try_emplace(describe_in_roff(flag, false), command.name);
      if (is_new) entries[flag.heading] += entry->first;
      if (!is_new) shared[entry->second].push_back(in_roff(flag.names.back()));
    }
    for (const auto& [heading, text] : entries)
      page += heading.empty() ? text : fmt::format(".PP\n\\fI{}\\fR\n{}", in_roff(heading), text);
    for (const auto& [other, flags] : shared)
      page += fmt::format(".PP\nAs for \\fB{}\\fR: {}.\n", other, fmt::join(flags, ", "));
  }
  return page.append(kManTail);
}

}  // namespace tandem
