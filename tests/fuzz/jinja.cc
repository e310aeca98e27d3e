// The input is a template.

#include "fuzz/target.h"
#include "text/jinja/from_json.h"
#include "text/jinja/template.h"
#include "text/utf8.h"

namespace tandem {

void fuzz(std::string_view input) {
  constexpr std::size_t kSteps = 20'000;
  const auto variables = jinja::parse_json(R"({
    "messages": [{"role": "system", "content": " Größe "}, {"role": "user", "content": "a\nb"},
                 {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"x": [1, 2.5]}}}]}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}],
    "bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true})",
                                           jinja::Origin::kRequest);
  const jinja::Text text = jinja::Template(input).render(*variables->dict(), jinja::Budget(kSteps));
  require(is_valid_utf8(text.str()));
}

}  // namespace tandem
