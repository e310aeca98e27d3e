#include "text/chat/sources.h"

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "base/file.h"
#include "text/chat/tekken_template.h"
#include "text/jinja/from_json.h"

namespace tandem::chat {
namespace {

namespace fs = std::filesystem;

const jinja::Value* member(const jinja::Value& object, std::string_view key) {
  return object.dict() != nullptr ? object.dict()->find(key) : nullptr;
}

// The key "chat_template" holds a string, or a list of objects with a name and a template.
Sources read_from_json(const Document& document) {
  const std::optional<jinja::Value> json =
      jinja::parse_json(document.text, jinja::Origin::kTemplate);
  if (!json) fail("{} is not valid JSON", document.origin);
  const jinja::Value* entry = member(*json, "chat_template");
  if (entry == nullptr || entry->is<jinja::None>()) return {};
  if (entry->text() != nullptr) return {Document{entry->text()->str(), document.origin}};
  if (entry->list() == nullptr)
    fail("chat_template in {} must be a string or a list", document.origin);

  Sources sources;
  for (const jinja::Value& named : entry->list()->items) {
    const auto text_of = [&](std::string_view key) {
      const jinja::Value* value = member(named, key);
      if (value == nullptr || value->text() == nullptr) {
        fail("a chat_template in {} has no {}", document.origin, key);
      }
      return value->text()->str();
    };
    if (text_of("name") == "default") sources.standard = {text_of("template"), document.origin};
    if (text_of("name") == "tool_use") sources.tool_use = {text_of("template"), document.origin};
  }
  return sources;
}

}  // namespace

Sources find_sources(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                     const std::optional<fs::path>& override_file) {
  if (override_file) {
    const Document given{without_byte_order_mark(read_file(*override_file)),
                         override_file->string()};
    if (override_file->extension() != ".json") return {given};
    Sources sources = read_from_json(given);
    if (!sources.standard) fail("{} has no default chat_template", override_file->string());
    return sources;
  }
  const auto read = [&](std::string_view name) {
    std::optional<Document> document = checkpoint.document(name);
    if (document) document->text = without_byte_order_mark(std::move(document->text));
    return document;
  };
  Sources sources{read("chat_template.jinja"), read("additional_chat_templates/tool_use.jinja")};
  for (const char* name : {"chat_template.json", "tokenizer_config.json"}) {
    if (sources.standard || sources.tool_use) break;
    if (const auto document = read(name)) sources = read_from_json(*document);
  }
  if (sources.standard || sources.tool_use) return sources;
  if (auto text = tekken_template(tokenizer)) sources.standard = {std::move(*text), "tekken.json"};
  return sources;
}

}  // namespace tandem::chat
