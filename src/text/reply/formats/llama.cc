// {"name": ..., "parameters": ...}, as Llama 3 writes it: usually with no marker.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kPythonTag = "<|python_tag|>";

std::optional<reply::CallHeader> read_llama(reply::Cursor& text, const ToolSet& tools) {
  const bool marked = text.take(kPythonTag);
  return reply::read_call_object(text, {.required_among = marked ? nullptr : &tools});
}

}  // namespace

const CallFormat& llama() {
  static const CallFormat format{.signs = {"<|start_header_id|>", R"("parameters")"},
                                 .syntax = {.before_name = R"({"name": ")",
                                            .after_name = R"(", "parameters": )",
                                            .after_arguments = "}",
                                            .between_calls = "; "},
                                 .tokens = {kPythonTag},
                                 .openers = {kPythonTag, "{"},
                                 .further_openers = {kPythonTag, "{"},
                                 .fillers = {";", ","},
                                 .first_openers = {"```"},
                                 .read_header = read_llama,
                                 .has_unmarked_calls = true,
                                 .one_call_a_turn = true};
  return format;
}

}  // namespace tandem::call_formats
