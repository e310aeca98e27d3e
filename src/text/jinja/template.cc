#include "text/jinja/template.h"

#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace tandem::jinja {

Template::Template(std::string_view source)
    : statements_(std::make_shared<const Block>(parse(source))) {}

Text Template::render(const Dict& variables, Budget budget) const {
  Interpreter interpreter(variables, budget);
  try {
    return interpreter.render(*statements_);
  } catch (const Error& error) {
    fail("line {}: {}", interpreter.line(), error.what());
  }
}

}  // namespace tandem::jinja
