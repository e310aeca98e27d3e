#include "grammar/schema/references.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace tandem::grammar {
namespace {

constexpr std::string_view kDataKeywords[] = {"const", "default", "enum", "examples"};
constexpr std::string_view kMapKeywords[] = {"$defs",      "definitions",       "dependencies",
                                             "properties", "patternProperties", "dependentSchemas"};

// RFC 3986, section 5.2, for a reference without its fragment.
std::string absolute_uri(const std::string& base, const std::string& reference) {
  if (reference.empty()) return base;
  if (reference.find(':') < reference.find('/')) return reference;
  const std::size_t slashes = base.find("//");
  if (reference.starts_with("//")) return base.substr(0, slashes) + reference;
  const std::size_t path =
      slashes == base.npos ? 0 : std::min(base.find('/', slashes + 2), base.size());
  const auto folder = std::filesystem::path("/").concat(base.substr(path)).parent_path();
  return base.substr(0, path) + (folder / reference).lexically_normal().string();
}

// What is before the # of a reference, and what is behind it without percent escapes.
std::pair<std::string, std::string> split_reference(const std::string& reference) {
  const std::size_t mark = std::min(reference.find('#'), reference.size());
  std::string fragment;
  for (std::size_t i = mark + 1; i < reference.size(); ++i) {
    unsigned char byte = reference[i];
    const char* digits = reference.c_str() + i + 1;
    if (byte == '%' && i + 2 < reference.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2)
      i += 2;
    fragment += static_cast<char>(byte);
  }
  return {reference.substr(0, mark), fragment};
}

const std::string* string_in(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : found->get_ptr<const std::string*>();
}

}  // namespace

References::References(const Json& root, int draft, Budget& budget)
    : root_(root), draft_(draft), budget_(budget) {
  index(root, &targets_.emplace("", &root).first->first);
}

void References::index(const Json& schema, const std::string* base) {
  budget_.spend(16);
  if (schema.is_array()) {
    for (const Json& item : schema) index(item, base);
  }
  if (!schema.is_object()) return;
  const auto add_anchor = [&](const std::string& name) {
    budget_.spend(base->size() + name.size());
    targets_.emplace(*base + '#' + name, &schema);
  };
  const std::string* id = string_in(schema, draft_ == 4 ? "id" : "$id");
  if (id != nullptr && (draft_ > 7 || &schema == &root_ || !schema.contains("$ref"))) {
    const auto [resource, anchor] = split_reference(*id);
    budget_.spend(8 * (base->size() + id->size()));
    base = &targets_.emplace(absolute_uri(*base, resource), &schema).first->first;
    if (!anchor.empty()) add_anchor(anchor);
  }
  for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
    if (const std::string* anchor = string_in(schema, keyword)) add_anchor(*anchor);
  }
  if (const std::string* anchor = string_in(schema, "$dynamicAnchor"))
    dynamic_anchors_[*anchor].insert(&schema);
  if (schema.contains("$recursiveAnchor") && schema["$recursiveAnchor"] == true)
    dynamic_anchors_[""].insert(&schema);
  bases_.emplace(&schema, base);
  for (const auto& [key, value] : schema.items()) {
    if (std::ranges::count(kMapKeywords, key) > 0) {
      for (const Json& member : value) index(member, base);
    } else if (std::ranges::count(kDataKeywords, key) == 0) {
      index(value, base);
    }
  }
}

const Json* References::find(const std::string& resource, const std::string& fragment) {
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  std::string uri = fragment.empty() ? resource : resource + '#' + fragment;
  budget_.spend(uri.size());
  if (const auto known = targets_.find(uri); known != targets_.end()) return known->second;
  const auto document = targets_.find(resource);
  if (!is_pointer || document == targets_.end()) return nullptr;
  try {
    const Json::json_pointer pointer(fragment);
    budget_.spend(document->second->at(pointer.parent_pointer()).size() /
                  4);  // keys are searched in order
    return targets_.emplace(std::move(uri), &document->second->at(pointer)).first->second;
  } catch (const Json::exception&) {
    return nullptr;
  }
}

const Json* References::resolve(const Json& from, const std::string& reference, bool is_dynamic) {
  const auto [resource, fragment] = split_reference(reference);
  const std::string& root_base = *bases_.at(&root_);
  const auto own_base = bases_.find(&from);
  const std::string& base = own_base == bases_.end() ? root_base : *own_base->second;
  budget_.spend(base.size());
  const Json* target = find(absolute_uri(base, resource), fragment);
  const Json* outermost = resource.empty() || is_dynamic ? find(root_base, fragment) : nullptr;
  if (is_dynamic) {
    const std::set<const Json*>& anchors = dynamic_anchors_[fragment];
    if (anchors.size() > 1 && anchors.contains(target))
      return anchors.contains(outermost) ? outermost : nullptr;
  }
  // Generators give parts an id, and still mean the root by "#".
  return target != nullptr ? target : outermost;
}

}  // namespace tandem::grammar
