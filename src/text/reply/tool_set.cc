#include "text/reply/tool_set.h"

#include <nlohmann/json.hpp>

#include "text/reply/json_mender.h"
#include "text/reply/scanning.h"
#include "text/utf8.h"

namespace tandem {
namespace {

using Type = ParameterType;

constexpr int kMostSchemas = 64;  // that are read for one value

// Null if it is absent.
const Json* member(const Json* object, const std::string& key) {
  return object != nullptr && object->contains(key) ? &object->at(key) : nullptr;
}

int bit_of(std::string_view name) {
  if (name == "string") return Type::kString;
  if (name == "number" || name == "integer") return Type::kNumber;
  if (name == "boolean") return Type::kBoolean;
  if (name == "null") return Type::kNull;
  if (name == "array") return Type::kArray;
  return name == "object" ? Type::kObject : Type::kAny;
}

const Json* resolve(const Json& reference, const Json& root) {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with("#"))
    return nullptr;
  try {
    return &root.at(Json::json_pointer(reference.get<std::string>().substr(1)));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

// `steps` bounds the work, since references can loop and branch.
void add_types(const Json* schema, const Json& root, int& steps, Type& type) {
  if (schema == nullptr || --steps < 0) return;
  type.exact |= member(schema, "pattern") != nullptr || member(schema, "format") != nullptr;
  if (const Json* longest = member(schema, "maxLength");
      longest != nullptr && longest->is_number_unsigned()) {
    type.longest = longest->get<std::size_t>();
  }
  if (const Json* names = member(schema, "type")) {
    for (const Json& name : *names)
      type.bits |= bit_of(name.is_string() ? name.get<std::string>() : "");
  }
  const auto add_value = [&](const Json& value) {
    type.bits |= bit_of(value.type_name());
    type.exact = true;
  };
  if (const Json* value = member(schema, "const")) add_value(*value);
  if (const Json* values = member(schema, "enum")) std::ranges::for_each(*values, add_value);
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    if (const Json* options = member(schema, key)) {
      for (const Json& option : *options) add_types(&option, root, steps, type);
    }
  }
  if (const Json* reference = member(schema, "$ref"))
    add_types(resolve(*reference, root), root, steps, type);
}

// Those of the schema itself, and of all that apply to the same object.
void add_parameters(const Json* schema, const Json& root, int& steps,
                    std::map<std::string, Type>& types) {
  if (schema == nullptr || --steps < 0) return;
  if (const Json* properties = member(schema, "properties")) {
    for (const auto& [name, value] : properties->items()) {
      int own_steps = kMostSchemas;
      add_types(&value, root, own_steps, types.try_emplace(name, Type{0}).first->second);
    }
  }
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    if (const Json* options = member(schema, key)) {
      for (const Json& option : *options) add_parameters(&option, root, steps, types);
    }
  }
  for (const char* key : {"then", "else"}) add_parameters(member(schema, key), root, steps, types);
  if (const Json* reference = member(schema, "$ref"))
    add_parameters(resolve(*reference, root), root, steps, types);
}

int bit_of_json(std::string_view json) {
  constexpr std::string_view kStarts = "\"[{tfn";
  constexpr int kBits[] = {Type::kString,  Type::kArray,   Type::kObject,
                           Type::kBoolean, Type::kBoolean, Type::kNull};
  const std::size_t index = kStarts.find(json.front());
  return index == kStarts.npos ? Type::kNumber : kBits[index];
}

}  // namespace

ParameterType ParameterType::told(bool is_string) const {
  const int agreed = bits & (is_string ? kString : ~kString);
  return agreed != 0 ? ParameterType{agreed} : *this;
}

std::string ParameterType::to_json(std::string_view text) const {
  const std::string_view trimmed =
      reply::without_leading_blanks(reply::without_trailing_blanks(text));
  // Qwen's templates print earlier calls' values as Python does.
  // Where a string would do too, brackets and quotes are left as they are.
  const bool is_literal = (bits & kString) == 0 || trimmed.find_first_of("([{'\"") == trimmed.npos;
  std::string json = is_literal ? reply::mended_json(trimmed) : std::string(trimmed);
  if (Json::accept(json) && (bit_of_json(json) & bits & ~kString) != 0) return json;
  // A grammar allows a blank at each end, besides the value's own.
  for (const bool at_end : {true, false}) {
    if (count_characters(text) <= longest) break;
    if (reply::kBlanks.find(at_end ? text.back() : text.front()) == text.npos) continue;
    at_end ? text.remove_suffix(1) : text.remove_prefix(1);
  }
  return to_json_string(exact || (bits & kString) == 0 ? trimmed : text);
}

ToolSet::ToolSet(const Json& tools) {
  for (const Json& tool : tools) {
    auto& types = tools_[tool.at("function").at("name").get<std::string>()];
    const Json* root = member(&tool.at("function"), "parameters");
    int steps = kMostSchemas;
    if (root != nullptr) add_parameters(root, *root, steps, types);
    for (auto& [name, type] : types) {
      if (type.bits == 0) type = {};
    }
  }
}

bool ToolSet::has_parameter(const std::string& tool, const std::string& parameter) const {
  const auto types = tools_.find(tool);
  return types != tools_.end() && types->second.contains(parameter);
}

ParameterType ToolSet::type_of(const std::string& tool, const std::string& parameter) const {
  return has_parameter(tool, parameter) ? tools_.at(tool).at(parameter) : Type{};
}

std::string ToolSet::only_tool_taking(std::string_view arguments) const {
  const auto object = nlohmann::json::parse(arguments, nullptr, false);
  if (!object.is_object()) return {};
  std::string found;
  for (const auto& [name, types] : tools_) {
    const auto is_parameter = [&known = types](const auto& item) {
      return known.contains(item.first);
    };
    if (!std::ranges::all_of(object.get_ref<const nlohmann::json::object_t&>(), is_parameter))
      continue;
    if (!found.empty()) return {};
    found = name;
  }
  return found;
}

std::string to_json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string from_json_string(std::string_view json) {
  if (!json.starts_with('"')) return {};
  const Json value = Json::parse(json, nullptr, false);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace tandem
