#include "grammar/schema/object_shape.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "grammar/schema/validator.h"

namespace tandem::grammar {
namespace {

class ShapeBuilder {
 public:
  ShapeBuilder(const Branch& branch, ScalarSets& scalars, const DfaLimits& limits)
      : branch_(branch), scalars_(scalars), limits_(limits) {}

  ObjectShape build(bool closed) && {
    bool asks_for_others = false;
    for (const Schema* part : branch_.parts) {
      shape_.count.narrow(part->property_count);
      shape_.is_exact &= part->dependents.empty() && part->unevaluated_properties == nullptr;
      closed |= part->lists_properties || !part->pattern_properties.empty();
      asks_for_others |=
          part->additional_properties != nullptr || part->unevaluated_properties != nullptr;
      if (part->property_names != nullptr) key_schemas_.push_back(part->property_names);
    }
    add_named();
    const bool has_too_few = std::cmp_less(shape_.named.size(), shape_.count.least);
    add_others(!closed || asks_for_others || has_too_few);
    return std::move(shape_);
  }

 private:
  // Keys, and the patterns that match them.
  struct Region {
    Dfa keys;
    std::set<const Pattern*> patterns;
  };

  ObjectShape::Named& name(std::string_view key) {
    limits_.budget.spend(32 + key.size() / 8);
    const auto [place, is_new] = places_.try_emplace(key, shape_.named.size());
    if (is_new) shape_.named.push_back({key});
    return shape_.named[place->second];
  }

  void add_named() {
    for (const Schema* part : branch_.parts) {
      for (const std::string_view key : part->property_order) name(key);
    }
    for (const Schema* part : branch_.parts) {
      for (const std::string_view key : part->required) name(key).required = true;
      for (const auto& [trigger, dependent] : part->dependents) {
        name(trigger);
        for (const std::string_view key : dependent->property_order) name(key);
        for (const std::string_view key : dependent->required) name(key);
      }
    }
    for (ObjectShape::Named& member : shape_.named) {
      bool is_evaluated = false;
      for (const Schema* part : branch_.parts) {
        is_evaluated |= add_property_schemas(*part, member.key, limits_.budget, member.value);
        is_evaluated |= !part->dependents.empty();  // perhaps by one of them
      }
      if (!is_evaluated) add_unevaluated(member.value);
      if (!allows_key(member.key)) member.value = {&kNothing};
    }
  }

  bool allows_key(std::string_view key) const {
    const auto fits = [&](const Schema* schema) {
      return Validator(limits_.budget).accepts(*schema, key);
    };
    const auto wants_only_it = [&](const Schema* other) {
      return is_single_keyword(*other) && other->required.size() == 1 && other->required[0] == key;
    };
    return std::ranges::all_of(key_schemas_, fits) &&
           std::ranges::none_of(branch_.excluded, wants_only_it);
  }

  // The innermost comes last, and leaves the others nothing.
  void add_unevaluated(Schemas& value) const {
    for (const Schema* part : branch_.parts) {
      if (part->unevaluated_properties != nullptr) value = {part->unevaluated_properties};
    }
  }

  Schemas value_of(const Region& region) const {
    Schemas value;
    for (const Schema* part : branch_.parts) {
      const std::size_t before = value.size();
      for (const auto& [pattern, schema] : part->pattern_properties) {
        if (region.patterns.contains(pattern)) value.push_back(schema);
      }
      if (value.size() == before && part->additional_properties != nullptr)
        value.push_back(part->additional_properties);
    }
    if (value.empty()) add_unevaluated(value);
    return value;
  }

  void add_others(bool without_pattern_too) {
    const auto forbids = [](const Schema* schema) { return schema->types == 0; };
    without_pattern_too &= std::ranges::none_of(value_of({}), forbids);
    std::vector<const Pattern*> patterns;
    for (const Schema* part : branch_.parts) {
      for (const auto& [pattern, schema] : part->pattern_properties) patterns.push_back(pattern);
    }
    if (patterns.empty() && !without_pattern_too) return;
    std::vector<Region> regions = unnamed_keys();
    for (const Pattern* pattern : patterns) regions = split(regions, *pattern);
    for (Region& region : regions) {
      if (without_pattern_too || !region.patterns.empty())
        shape_.others.push_back({std::move(region.keys), value_of(region)});
    }
  }

  // All of `keys` if the result would be too large.
  Dfa narrowed(const Dfa& keys, const std::function<Dfa(const DfaLimits&)>& build) {
    std::optional<Dfa> result = try_to_build(limits_, build);
    shape_.is_exact &= result.has_value();
    return std::move(result).value_or(keys);
  }

  std::vector<Region> unnamed_keys() {
    std::vector<std::string> named;
    named.reserve(shape_.named.size());
    for (const ObjectShape::Named& member : shape_.named) named.emplace_back(member.key);
    std::vector<Region> regions;
    for (const Branch& branch : branches_of(key_schemas_, limits_.budget)) {
      if ((branch.types() & kStringType) == 0) continue;
      const ScalarSet& strings = scalars_.strings(branch);
      shape_.is_exact &= strings.is_exact && branch.is_whole && branch.excluded.empty();
      Dfa keys = narrowed(strings.dfa, [&](const DfaLimits& own) {
        return difference(strings.dfa, one_of(named, own), own);
      });
      for (const Schema* part : branch.parts) {
        if (!part->values) continue;
        std::vector<std::string> listed;
        for (const Json* value : *part->values) {
          if (value->is_string()) listed.push_back(*value);
        }
        keys = narrowed(keys, [&](const DfaLimits& own) {
          return intersection(keys, one_of(listed, own), own);
        });
      }
      regions.push_back({std::move(keys)});
    }
    return regions;
  }

  // Where its automaton is not exact, a key can be on either side.
  std::vector<Region> split(const std::vector<Region>& regions, const Pattern& pattern) {
    shape_.is_exact &= pattern.is_exact();
    const Dfa matches = pattern.automaton().value_or(any_text());
    std::vector<Region> parts;
    for (const Region& region : regions) {
      limits_.budget.spend(16 * (region.patterns.size() + region.keys.states.size()));
      Region inside = region;
      inside.patterns.insert(&pattern);
      inside.keys = narrowed(region.keys, [&](const DfaLimits& own) {
        return intersection(region.keys, matches, own);
      });
      Region& outside = parts.emplace_back(region);
      if (pattern.is_exact())
        outside.keys = narrowed(region.keys, [&](const DfaLimits& own) {
          return difference(region.keys, matches, own);
        });
      parts.push_back(std::move(inside));
    }
    std::erase_if(parts, [](const Region& region) { return region.keys.empty(); });
    return parts;
  }

  inline static const Schema kNothing{.number = -1, .own_keywords = 1, .types = 0};

  const Branch& branch_;
  ScalarSets& scalars_;
  const DfaLimits& limits_;
  ObjectShape shape_;
  Schemas key_schemas_;
  std::map<std::string_view, std::size_t> places_;
};

}  // namespace

ObjectShape shape_of(const Branch& branch, bool closed, ScalarSets& scalars,
                     const DfaLimits& limits) {
  return ShapeBuilder(branch, scalars, limits).build(closed);
}

}  // namespace tandem::grammar
