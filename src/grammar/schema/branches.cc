#include "grammar/schema/branches.h"

#include <algorithm>

namespace tandem::grammar {
namespace {

// A choice is left out if it would multiply others to more than this.
constexpr std::size_t kMostProducts = 256;
// Of a larger `oneOf`, a branch does not list all of its siblings as excluded.
constexpr std::size_t kMostExcluded = 16;

using Branches = std::vector<Branch>;

const Schema* behind_references(const Schema* schema) {
  while (schema->own_keywords == 0 && schema->all_of.size() == 1) schema = schema->all_of.front();
  return schema;
}

class Expansion {
 public:
  explicit Expansion(Budget& budget) : budget_(budget) {}

  Branches of_all(Branches branches, const Schemas& schemas) {
    for (const Schema* schema : schemas) {
      if (schema != nullptr) multiply(branches, of(*schema));
    }
    return branches;
  }

 private:
  Branches of(const Schema& schema) {
    budget_.spend(32);
    Branch own;
    if (schema.own_keywords > 0) own.parts = {&schema};
    if (schema.negated != nullptr) own.excluded = {behind_references(schema.negated)};
    Branches branches = of_all({own}, schema.all_of);
    if (!schema.any_of.empty()) multiply(branches, of_any(schema.any_of, false));
    if (!schema.one_of.empty()) multiply(branches, of_any(schema.one_of, true));
    if (schema.condition != nullptr) {
      Branches cases = of_all({{}}, {schema.condition, schema.then});
      const Branch unmet{.excluded = {behind_references(schema.condition)}};
      std::ranges::move(of_all({unmet}, {schema.otherwise}), std::back_inserter(cases));
      multiply(branches, cases);
    }
    return branches;
  }

  Branches of_any(const Schemas& choices, bool only_one) {
    Branches branches;
    for (const Schema* const& choice : choices) {
      Branch start{.is_whole = !only_one || choices.size() <= kMostExcluded};
      for (const Schema* const& other :
           only_one&& start.is_whole ? std::span(choices) : std::span<const Schema* const>()) {
        if (&other != &choice) start.excluded.push_back(behind_references(other));
      }
      std::ranges::move(of_all({start}, {choice}), std::back_inserter(branches));
    }
    return branches;
  }

  void multiply(Branches& branches, const Branches& factor) {
    if (branches.size() * factor.size() >
        std::max({kMostProducts, branches.size(), factor.size()})) {
      for (Branch& branch : branches) branch.is_whole = false;
      return;
    }
    Branches products;
    for (const Branch& left : branches) {
      for (const Branch& right : factor) {
        Branch both{united(left.parts, right.parts), united(left.excluded, right.excluded),
                    left.is_whole && right.is_whole};
        if (both.types() != 0) products.push_back(std::move(both));
      }
    }
    branches = std::move(products);
  }

  Schemas united(Schemas first, const Schemas& second) {
    budget_.spend(16 + (2 + first.size() / 8) * (2 + second.size()));
    for (const Schema* schema : second) {
      if (std::ranges::count(first, schema) == 0) first.push_back(schema);
    }
    return first;
  }

  Budget& budget_;
};

}  // namespace

unsigned Branch::types() const {
  unsigned types = kAllTypes;
  for (const Schema* part : parts) types &= part->types;
  for (const Schema* other : excluded) {
    if (other->own_keywords == 0 && other->all_of.empty()) return 0;
    if (is_single_keyword(*other) && other->types != kAllTypes) types &= ~other->types;
  }
  return types;
}

unsigned Branch::meant_types() const {
  unsigned meant = 0;
  for (const Schema* part : parts) {
    if (part->types != kAllTypes || part->values) return types();
    if (part->lists_properties || part->additional_properties != nullptr) meant |= kObjectType;
    if (part->items != nullptr || !part->prefix_items.empty()) meant |= kArrayType;
  }
  return (types() & meant) != 0 ? types() & meant : types();
}

std::vector<Branch> branches_of(const Schemas& schemas, Budget& budget) {
  return Expansion(budget).of_all({{}}, schemas);
}

Schemas simplified(Schemas schemas) {
  for (const Schema*& schema : schemas) schema = behind_references(schema);
  std::erase_if(schemas,
                [](const Schema* each) { return each->own_keywords == 0 && each->all_of.empty(); });
  std::ranges::sort(schemas, {}, &Schema::number);
  schemas.erase(std::unique(schemas.begin(), schemas.end()), schemas.end());
  return schemas;
}

}  // namespace tandem::grammar
