#include "grammar/schema/schema_rules.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>

#include "grammar/schema/member_order.h"
#include "grammar/schema/object_shape.h"
#include "grammar/schema/validator.h"
#include "text/reply/delimited_arguments.h"

namespace tandem::grammar {

class SchemaRules::Writer {
 public:
  Writer(SchemaRules& shared, Layout layout)
      : shared_(shared), rules_(shared.rules_), budget_(rules_.budget()), layout_(layout) {
    if (is_delimited()) behind_sign_ = "";
    if (layout == Layout::kAnswer || is_delimited()) return;
    // A model that is free to write more blanks can get lost in them.
    gap_ = behind_sign_ = rules_.add({{CharSet{{'\t', '\n'}, {' ', ' '}}}, {}});
  }

  SchemaRule write(const Schema& schema) {
    const Rule root = rule_of({&schema}, layout_ == Layout::kAnswer ? kValue : kArguments);
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto& [key, rule] = *unwritten_.front();
      Choices choices;
      for (const Branch& branch : branches_of(key.first, budget_))
        add_branch(branch, key.first, key.second, choices);
      rules_.define(rule, std::move(choices));
    }
    return {root, is_exact_};
  }

 private:
  enum Place {
    kValue,
    kArguments,
    kParameter  // the inside of an XML tag and its closing tag, where a string has no quotes
  };
  using Key = std::pair<Schemas, Place>;

  // It is written later, since schemas can refer to themselves.
  Rule rule_of(const Schemas& schemas, Place place = kValue) {
    budget_.spend(16 + 4 * schemas.size());
    const auto [entry, is_new] = known_.try_emplace({simplified(schemas), place});
    if (is_new) {
      entry->second = rules_.declare();
      unwritten_.push_back(&*entry);
    }
    return entry->second;
  }

  bool is_xml(Place place) const { return place == kArguments && layout_ == Layout::kXmlArguments; }
  bool is_delimited() const { return layout_ == Layout::kDelimitedArguments; }

  void add_branch(const Branch& branch, const Schemas& whole, Place place, Choices& choices) {
    const unsigned types =
        place == kArguments ? branch.types() & kObjectType : branch.meant_types();
    const char* opening = place == kParameter ? tags_.before_json.c_str() : "";
    const char* ending = place == kParameter ? tags_.after_value.c_str() : "";
    const auto listing = std::ranges::find_if(
        branch.parts, [](const Schema* part) { return part->values.has_value(); });
    if (listing != branch.parts.end() && !is_xml(place)) {
      for (const Json* value : valid_values(**listing, branch, whole)) {
        if ((type_of(*value) & types) == 0) continue;
        Symbols& symbols = choices.emplace_back();
        if (place == kParameter && value->is_string()) {
          symbols.emplace_back(tags_.before_string + value->get_ref<const std::string&>());
        } else {
          symbols.emplace_back(opening);
          spell_value(*value, symbols);
        }
        symbols.emplace_back(ending);
      }
      return;
    }
    // The reader of XML has to guess at types, and at where a value ends.
    is_exact_ &= branch.is_whole && branch.excluded.empty() && !is_xml(place);
    const auto add = [&](unsigned type, const auto& make) {
      if ((types & type) != 0) choices.push_back({opening, make(), ending});
    };
    add(kNullType, [] { return "null"; });
    add(kBooleanType, [] { return "true"; });
    add(kBooleanType, [] { return "false"; });
    add(kNumberTypes, [&] { return scalar(shared_.scalars_.numbers(branch), {}); });
    add(kArrayType, [&] { return array(branch); });
    add(kObjectType, [&] { return object(branch, place); });
    if ((types & kStringType) == 0) return;
    if (place == kParameter) {
      choices.push_back({tags_.before_string, scalar(shared_.scalars_.strings(branch, closing_tag_),
                                                     {.ending = ending})});
    } else if (is_delimited()) {
      choices.push_back({delimiter_, scalar(shared_.scalars_.strings(branch, delimiter_),
                                            {.ending = delimiter_})});
    } else {
      choices.push_back({"\"", scalar(shared_.scalars_.strings(branch), {true, "\""})});
    }
  }

  std::vector<const Json*> valid_values(const Schema& listing, const Branch& branch,
                                        const Schemas& whole) {
    Validator validator(budget_);
    std::vector<const Json*> values = listing.values.value_or(std::vector<const Json*>());
    std::erase_if(values, [&](const Json* value) {
      const auto fits = [&](const Schema* schema) { return validator.accepts(*schema, *value); };
      const auto fits_alone = [&](const Schema* schema) {
        return validator.accepts_alone(*schema, *value);
      };
      // Going through all of many choices for each of them would take quadratic time.
      is_exact_ &= branch.is_whole && !value->is_structured();
      const bool has_rivals = branch.is_whole && !branch.excluded.empty();
      return has_rivals ? !std::ranges::all_of(whole, fits)
                        : !std::ranges::all_of(branch.parts, fits_alone);
    });
    return values;
  }

  std::string spell_string(const std::string& text) {
    if (!is_delimited()) return Json(text).dump();
    is_exact_ &= text.find(delimiter_) == text.npos;
    return delimiter_ + text + delimiter_;
  }

  std::string spell_key(const std::string& key) {
    return is_delimited() && reply::is_bare_key(key) ? key : spell_string(key);
  }

  void spell_value(const Json& value, Symbols& symbols) {
    budget_.spend(32);
    if (!value.is_structured()) {
      const std::string text =
          value.is_string() ? spell_string(value.get_ref<const std::string&>()) : value.dump();
      budget_.spend(text.size());
      symbols.emplace_back(text);
      return;
    }
    symbols.insert(symbols.end(), {value.is_array() ? "[" : "{", gap_});
    for (bool is_first = true; const auto& [key, part] : value.items()) {
      if (!std::exchange(is_first, false)) symbols.insert(symbols.end(), {",", behind_sign_});
      if (value.is_object())
        symbols.insert(symbols.end(), {spell_key(key), gap_, ":", behind_sign_});
      spell_value(part, symbols);
      symbols.push_back(gap_);
    }
    symbols.emplace_back(value.is_array() ? "]" : "}");
  }

  Rule scalar(const ScalarSet& set, const Setting& setting) {
    is_exact_ &= set.is_exact;
    const auto [entry, is_new] = shared_.scalar_rules_.try_emplace(&set);
    if (is_new) entry->second = shared_.automata_.write(set.dfa, setting);
    return entry->second;
  }

  Rule item_at(std::size_t index, const Branch& branch) {
    Schemas own;
    Schemas unevaluated;
    bool may_be_evaluated = false;
    for (const Schema* part : branch.parts) {
      const Schema* item =
          index < part->prefix_items.size() ? part->prefix_items[index] : part->items;
      if (item != nullptr) own.push_back(item);
      if (part->unevaluated_items != nullptr)
        unevaluated = {part->unevaluated_items};  // the innermost
      may_be_evaluated |= item != nullptr || part->contains != nullptr;
    }
    return rule_of(may_be_evaluated ? own : unevaluated);
  }

  Rule array(const Branch& branch) {
    CountRange count;
    int positions = 0;
    for (const Schema* part : branch.parts) {
      count.narrow(part->item_count);
      if (part->contains != nullptr) count.narrow({part->contained.least});
      positions = std::max(positions, static_cast<int>(part->prefix_items.size()));
      is_exact_ &=
          !part->unique_items && part->contains == nullptr && part->unevaluated_items == nullptr;
    }
    if (std::cmp_greater(count.least, kMostForcedBytes) ||
        count.least > count.most.value_or(count.least))
      return rules_.add({});
    if (count.most > shared_.detail_.states) {
      count.most.reset();
      is_exact_ = false;
    }
    positions = count.most.value_or(std::max({positions, count.least, 1}));

    // From the end: what may follow once the array has `size` items.
    Rule rest = count.most ? rules_.add({{gap_, "]"}}) : rules_.declare();
    if (!count.most)
      rules_.define(rest,
                    {{gap_, "]"}, {gap_, ",", behind_sign_, item_at(positions, branch), rest}});
    for (int size = positions - 1; size > 0; --size) {
      Choices choices = {{gap_, ",", behind_sign_, item_at(size, branch), rest}};
      if (size >= count.least) choices.push_back({gap_, "]"});
      rest = rules_.add(std::move(choices));
    }
    Choices choices;
    if (positions > 0) choices.push_back({"[", gap_, item_at(0, branch), rest});
    if (count.least == 0) choices.push_back({"[", gap_, "]"});
    return rules_.add(std::move(choices));
  }

  Symbols named_member(const ObjectShape::Named& member, bool as_xml) {
    budget_.spend(member.key.size());
    if (!as_xml)
      return {spell_key(std::string(member.key)), gap_, ":", behind_sign_, rule_of(member.value)};
    return {tags_.before_key, member.key, tags_.after_key, rule_of(member.value, kParameter)};
  }

  Symbols other_member(const ObjectShape::Others& others, bool as_xml) {
    DfaRules& automata = shared_.automata_;
    const auto keys_among = [&](const Dfa& texts) {
      return intersection(others.keys, texts, {std::numeric_limits<int>::max(), budget_});
    };
    if (is_delimited()) {
      const Dfa bare = keys_among(automaton_of(R"([^\s:,{}\[\]<"']+)", budget_));
      const Dfa any = keys_among(text_without({&delimiter_, 1}, budget_));
      return {rules_.add({{automata.write(bare, {.ending = ":"})},
                          {delimiter_, automata.write(any, {.ending = delimiter_ + ":"})}}),
              rule_of(others.value)};
    }
    if (!as_xml)
      return {"\"",         automata.write(others.keys, {true, "\""}),
              gap_,         ":",
              behind_sign_, rule_of(others.value)};
    const Dfa keys = keys_among(automaton_of(R"([^\s<>"]+)", budget_));
    return {tags_.before_key, automata.write(keys, {.ending = tags_.after_key}),
            rule_of(others.value, kParameter)};
  }

  Rule object(const Branch& branch, Place place) {
    const ObjectShape shape =
        shape_of(branch, place == kArguments, shared_.scalars_, shared_.limits_);
    Members members{.count = shape.count};
    for (const ObjectShape::Named& member : shape.named)
      (member.required ? members.required : members.optional)
          .push_back(named_member(member, is_xml(place)));
    Choices others;
    for (const ObjectShape::Others& each : shape.others)
      others.push_back(other_member(each, is_xml(place)));
    if (!others.empty()) members.other = rules_.add(std::move(others));
    members.separator = is_xml(place) ? Symbols{tags_.between} : Symbols{gap_, ",", behind_sign_};
    if (!is_xml(place)) members.closing = members.closing_if_empty = {"}"};
    if (!is_xml(place)) members.closing.insert(members.closing.begin(), gap_);
    const MemberOrder order =
        order_members(members, layout_ != Layout::kAnswer, shared_.detail_.subsets, rules_);
    is_exact_ &= shape.is_exact && order.is_exact;
    return is_xml(place) ? order.rule : rules_.add({{"{", gap_, order.rule}});
  }

  SchemaRules& shared_;
  RuleSet& rules_;
  Budget& budget_;
  Layout layout_;
  const ParameterTags& tags_ = shared_.format_.tags;
  std::string delimiter_{shared_.format_.string_delimiter};
  std::string closing_tag_{reply::without_leading_blanks(tags_.after_value)};
  Symbol gap_ = "";
  Symbol behind_sign_ = " ";  // a comma or a colon
  bool is_exact_ = true;
  std::map<Key, Rule> known_;
  std::deque<const std::pair<const Key, Rule>*> unwritten_;
};

SchemaRules::SchemaRules(RuleSet& rules, DfaRules& automata, Detail detail,
                         const CallFormat& format)
    : rules_(rules),
      automata_(automata),
      detail_(detail),
      format_(format),
      limits_{detail.states, rules.budget()},
      scalars_(limits_) {}

SchemaRule SchemaRules::write(const Schema& schema, Layout layout) {
  return Writer(*this, layout).write(schema);
}

}  // namespace tandem::grammar
