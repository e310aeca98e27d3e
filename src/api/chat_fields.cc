#include "api/chat_fields.h"

#include <algorithm>

namespace tandem {

Role read_role(const JsonField& field) {
  const auto* const found = std::ranges::find(kRoleNames, field.string());
  if (found != std::end(kRoleNames)) return static_cast<Role>(found - std::begin(kRoleNames));
  field.refuse(
      fmt::format("must be system, developer, user, assistant or tool, not '{}'", field.string()));
}

std::string as_text(const JsonField& field, std::string_view absent) {
  if (!field) return std::string(absent);
  return field.is_string() ? field.string() : field.json()->dump();
}

Tool read_flat_tool(const JsonField& field, std::string_view schema_key) {
  const JsonField name = field["name"];
  const JsonField description = field["description"];
  const JsonField schema = field[schema_key];
  if (schema && !schema.json()->is_object()) schema.refuse("must be a JSON schema");
  Tool tool{.name = name.string(),
            .strict = field["strict"].boolean_or(false),
            .name_param = name.path(),
            .schema_param = schema.path()};
  tool.definition["type"] = "function";
  // Templates read all three without asking whether they are there.
  Json& function = tool.definition["function"];
  function["name"] = tool.name;
  function["description"] = description ? description.string() : "";
  function["parameters"] =
      schema ? *schema.json() : Json::parse(R"({"type": "object", "properties": {}})");
  return tool;
}

void ask_for_reasoning(Conversation& conversation) {
  conversation.template_variables["enable_thinking"] = true;
}

}  // namespace tandem
