// <tool_call><function=NAME><parameter=KEY>..., as Qwen3.5 and Qwen3-Coder write it.

#include "text/reply/call_format.h"

namespace tandem::call_formats {

const CallFormat& qwen_xml() {
  static const CallFormat format = [] {
    CallFormat xml = hermes();
    xml.signs.emplace_back("<function=");
    xml.syntax = {.before_name = "<tool_call>\n<function=",
                  .after_name = ">\n",
                  .after_arguments = "\n</function>\n</tool_call>",
                  .between_calls = "\n"};
    xml.has_xml_arguments = true;
    return xml;
  }();
  return format;
}

}  // namespace tandem::call_formats
