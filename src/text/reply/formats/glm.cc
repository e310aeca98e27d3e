// GLM-4.5 and 4.6 write a line break before <think>. The format of their calls is derived.

#include "text/reply/reasoning.h"

namespace tandem::reasoning_formats {

const ReasoningFormat& glm() {
  static const ReasoningFormat format{.signs = {"<|observation|>", R"(\n<think>)"},
                                      .tags = {.before_open = "\n", .before_close = ""},
                                      .tokens = think().tokens};
  return format;
}

}  // namespace tandem::reasoning_formats
