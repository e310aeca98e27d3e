// The input is a JSON schema.

#include "api/json_reader.h"
#include "fuzz/grammar_target.h"

namespace tandem {

void fuzz(std::string_view input) {
  const JsonDocument schema(input);
  const auto output = random_output(AnswerFormat::kJsonSchema, *schema.root().json(), input.size());
  require(!output || Json::accept(*output));
}

}  // namespace tandem
