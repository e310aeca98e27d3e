#include "text/chat/sources.h"

#include "base/error.h"
#include "base/file.h"
#include "text/jinja/from_json.h"

namespace tandem::chat {
namespace {

namespace fs = std::filesystem;

Source read_source(const fs::path& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = read_file(file);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return {std::move(text), file};
}

std::optional<Source> read_if_present(const fs::path& file) {
  if (!fs::exists(file)) return std::nullopt;
  return read_source(file);
}

const jinja::Value* member(const jinja::Value& object, std::string_view key) {
  return object.dict() != nullptr ? object.dict()->find(key) : nullptr;
}

// The key "chat_template" holds a string, or a list of objects with a name and a template.
Sources read_from_json(const fs::path& file) {
  const std::optional<jinja::Value> json =
      jinja::parse_json(read_source(file).text, jinja::Origin::kTemplate);
  if (!json) fail("{} is not valid JSON", file.string());
  const jinja::Value* entry = member(*json, "chat_template");
  if (entry == nullptr || entry->is<jinja::None>()) return {};
  if (entry->text() != nullptr) return {Source{entry->text()->str(), file}};
  if (entry->list() == nullptr)
    fail("chat_template in {} must be a string or a list", file.string());

  Sources sources;
  for (const jinja::Value& named : entry->list()->items) {
    const auto text_of = [&](std::string_view key) {
      const jinja::Value* value = member(named, key);
      if (value == nullptr || value->text() == nullptr) {
        fail("a chat_template in {} has no {}", file.string(), key);
      }
      return value->text()->str();
    };
    if (text_of("name") == "default") sources.standard = {text_of("template"), file};
    if (text_of("name") == "tool_use") sources.tool_use = {text_of("template"), file};
  }
  return sources;
}

}  // namespace

Sources find_sources(const fs::path& folder, const std::optional<fs::path>& override_file) {
  if (override_file) {
    if (override_file->extension() != ".json") return {read_source(*override_file)};
    Sources sources = read_from_json(*override_file);
    if (!sources.standard) fail("{} has no default chat_template", override_file->string());
    return sources;
  }
  Sources sources{read_if_present(folder / "chat_template.jinja"),
                  read_if_present(folder / "additional_chat_templates/tool_use.jinja")};
  for (const char* name : {"chat_template.json", "tokenizer_config.json"}) {
    if (sources.standard || sources.tool_use) break;
    if (fs::exists(folder / name)) sources = read_from_json(folder / name);
  }
  return sources;
}

}  // namespace tandem::chat
