// DSML, as DeepSeek V3.2 writes it: an `invoke` element for each call, and in it a `parameter` for
// each argument, whose attribute says if it is a string or JSON.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kDsmlCallsOpen = "<｜DSML｜function_calls>";
constexpr std::string_view kDsmlCallsClose = "</｜DSML｜function_calls>";
constexpr std::string_view kDsmlOpen = "<｜DSML｜invoke";
constexpr std::string_view kDsmlClose = "</｜DSML｜invoke>";

std::optional<reply::CallHeader> read_dsml(reply::Cursor& text, const ToolSet& /*tools*/) {
  text.take(kDsmlCallsOpen);
  if (!text.take(kDsmlOpen) || !text.take("name=\"")) return std::nullopt;
  const auto name = text.take_name("\">");
  if (!name) return std::nullopt;
  return reply::CallHeader{std::string(*name), reply::CallHeader::kXml};
}

}  // namespace

const CallFormat& deepseek_dsml() {
  static const CallFormat format{.signs = {"｜DSML｜", "function_calls>"},
                                 .syntax = {.before_calls = std::string(kDsmlCallsOpen) + "\n",
                                            .before_name = std::string(kDsmlOpen) + " name=\"",
                                            .after_name = "\">\n",
                                            .after_arguments = "\n" + std::string(kDsmlClose),
                                            .between_calls = "\n",
                                            .after_calls = "\n" + std::string(kDsmlCallsClose)},
                                 .other_before_calls = "\n\n" + std::string(kDsmlCallsOpen) + "\n",
                                 .tokens = {"｜DSML｜"},
                                 .openers = {kDsmlCallsOpen, kDsmlOpen},
                                 .further_openers = {kDsmlCallsOpen, kDsmlOpen},
                                 .fillers = {kDsmlClose, kDsmlCallsClose},
                                 .read_header = read_dsml,
                                 .tags = {.before_key = "<｜DSML｜parameter name=\"",
                                          .after_key = "\" string=\"",
                                          .after_value = "</｜DSML｜parameter>",
                                          .after_all = std::string(kDsmlClose),
                                          .before_string = "true\">",
                                          .before_json = "false\">"},
                                 .has_xml_arguments = true};
  return format;
}

}  // namespace tandem::call_formats
