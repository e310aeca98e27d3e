#include "text/jinja/access.h"

#include <algorithm>
#include <charconv>

#include "text/jinja/builtins.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

Value undefined(std::string_view name) {
  return Undefined{name.size() <= kLongestName ? std::string(name) : ""};
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  const std::vector<Value>& items = loop.list.list()->items;
  const std::size_t left = items.size() - loop.index - 1;
  if (name == "index0") return Value::of_size(loop.index);
  if (name == "index") return Value::of_size(loop.index + 1);
  if (name == "revindex0") return Value::of_size(left);
  if (name == "revindex") return Value::of_size(left + 1);
  if (name == "first") return loop.index == 0;
  if (name == "last") return left == 0;
  if (name == "length") return Value::of_size(items.size());
  if (name == "depth" || name == "depth0") return Value::of_size(name == "depth" ? 1 : 0);
  if (name == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (name == "nextitem" && left > 0) return items[loop.index + 1];
  return undefined(name);
}

// The positions that a slice takes from a sequence, by Python's rules.
std::vector<std::size_t> slice_positions(std::int64_t size, const Value& start, const Value& stop,
                                         const Value& step) {
  const std::int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = low + size;
  const auto bound = [&](const Value& given, std::int64_t fallback) {
    if (given.is<None>()) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), low, high);
  };
  const std::int64_t end = bound(stop, stride > 0 ? high : low);
  std::vector<std::size_t> positions;
  for (std::int64_t i = bound(start, stride > 0 ? low : high); stride > 0 ? i < end : i > end;
       i += stride) {
    positions.push_back(i);
  }
  return positions;
}

}  // namespace

Value get_attribute(const Value& object, std::string_view name, Budget& budget) {
  if (object.is<Undefined>()) object.reject("an object");
  budget.spend_bytes(name.size());
  if (const Builtin method = find_method(object, name)) {
    const auto bound = [object, method, &budget](const Arguments& arguments) {
      return method({object, arguments, budget});
    };
    return {bound, object};
  }
  if (object.loop() != nullptr) return loop_attribute(*object.loop(), name);
  const Dict* dict = object.is<Namespace>() ? object.as<Namespace>().attributes : object.dict();
  const Value* value = dict != nullptr ? dict->find(name) : nullptr;
  return value != nullptr ? *value : undefined(name);
}

const Value* find_key(const Dict& dict, const Value& key, Budget& budget) {
  if (key.text() != nullptr) budget.spend_bytes(key.text()->size());
  return dict.find(key);
}

void spend_on_entry(const Value& key, Budget& budget) {
  budget.spend_steps(kStepsPerAllocation);
  if (key.text() != nullptr) budget.spend_bytes(key.text()->size());
}

Value get_item(const Value& object, const Value& key, Budget& budget) {
  if (object.is<Undefined>()) object.reject("an object");
  if (object.dict() != nullptr) {
    if (const Value* value = find_key(*object.dict(), key, budget)) return *value;
  }
  if (key.text() != nullptr) return get_attribute(object, key.text()->str(), budget);
  if (!key.is_integral() || (object.list() == nullptr && object.text() == nullptr)) return {};

  const auto size = static_cast<std::int64_t>(length_of(object, budget));
  const std::int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return undefined(fmt::format("item {}", key.integer()));
  if (object.list() != nullptr) return object.list()->items[index];
  return get_slice(object, index, index + 1, None{}, budget);
}

Value get_path(const Value& object, const Value& path, Budget& budget) {
  if (path.text() == nullptr) return get_item(object, path, budget);
  const Value dot = Text(".");
  Value value = object;
  for (const Value& part : split(*path.text(), &dot, -1, Side::kLeft, budget).items) {
    const std::string& name = part.text()->str();
    std::int64_t index = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    const bool is_index = error == std::errc() && end == name.data() + name.size();
    value = get_item(value, is_index ? Value(index) : part, budget);
  }
  return value;
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                Budget& budget) {
  if (const List* list = object.list()) {
    List part{.kind = list->kind};
    for (const std::size_t i : slice_positions(list->items.size(), start, stop, step)) {
      budget.spend_steps(1);
      part.items.push_back(list->items[i]);
    }
    return part;
  }
  if (object.text() == nullptr) object.reject("a list or a string");
  const std::vector<std::uint32_t> offsets = character_offsets(*object.text(), budget);
  Text part;
  for (const std::size_t i : slice_positions(offsets.size() - 1, start, stop, step)) {
    budget.spend_characters(1);
    part.append(*object.text(), offsets[i], offsets[i + 1]);
  }
  return part;
}

bool is_iterable(const Value& value) {
  return value.list() != nullptr || value.dict() != nullptr || value.text() != nullptr ||
         value.is<Undefined>();
}

std::vector<Value> items_of(const Value& iterable, Budget& budget) {
  const std::size_t count = length_of(iterable, budget);
  budget.spend_steps(iterable.text() != nullptr ? count * kStepsPerAllocation : count);
  if (iterable.list() != nullptr) return iterable.list()->items;
  std::vector<Value> items;
  if (iterable.dict() != nullptr) {
    for (const auto& [key, value] : iterable.dict()->entries()) items.push_back(key);
  } else if (const Text* text = iterable.text()) {
    const std::vector<std::uint32_t> offsets = character_offsets(*text, budget);
    for (std::size_t i = 0; i < count; ++i) {
      items.emplace_back(text->slice(offsets[i], offsets[i + 1]));
    }
  }
  return items;
}

std::vector<Value> pairs_of(const Value& dict, Budget& budget) {
  if (dict.dict() == nullptr) dict.reject("a dict");
  std::vector<Value> pairs;
  for (const auto& [key, value] : dict.dict()->entries()) {
    budget.spend_steps(kStepsPerAllocation);
    pairs.emplace_back(List{{key, value}, List::Kind::kTuple});
  }
  return pairs;
}

std::size_t length_of(const Value& iterable, Budget& budget) {
  if (!is_iterable(iterable)) iterable.reject("a list, a dict or a string");
  if (iterable.list() != nullptr) return iterable.list()->items.size();
  if (iterable.dict() != nullptr) return iterable.dict()->entries().size();
  if (iterable.text() == nullptr) return 0;
  budget.spend_bytes(iterable.text()->size());
  return count_characters(iterable.text()->str());
}

}  // namespace tandem::jinja
