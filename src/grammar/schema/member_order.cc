#include "grammar/schema/member_order.h"

#include <algorithm>
#include <map>

namespace tandem::grammar {
namespace {

Symbols operator+(Symbols first, const Symbols& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Orders {
 public:
  Orders(const Members& members, bool any_order, int most_subsets, RuleSet& rules)
      : members_(members), rules_(rules), count_(members.count) {
    const auto fit = [&](std::size_t places, std::size_t tracked) {
      return tracked < 16 && std::cmp_less_equal(places << tracked, most_subsets);
    };
    for (const Symbols& member : members.required)
      (any_order && fit(1, members.required.size()) ? tracked_ : ordered_)
          .push_back(rules.add({member}));
    required_bits_ = (1U << tracked_.size()) - 1;
    const bool tracks_optional =
        members.optional.size() < 2 ||
        fit(ordered_.size() + 1, tracked_.size() + members.optional.size());
    for (const Symbols& member : members.optional) {
      if (tracks_optional) tracked_.push_back(rules.add({member}));
    }

    const std::size_t named = members.required.size() + members.optional.size();
    if (std::cmp_less_equal(count_.least, members.required.size())) count_.least = 0;
    if (!members.other && count_.most && std::cmp_greater_equal(*count_.most, named))
      count_.most.reset();
    // A key that comes twice counts once.
    is_exact_ = tracks_optional &&
                (!members.other || std::cmp_less_equal(count_.least, members.required.size() + 1));
    if (std::max(count_.least, count_.most.value_or(0)) > most_subsets) {
      count_ = {};
      is_exact_ = false;
    }
    if (!tracks_optional) add_pool();
  }

  MemberOrder write() {
    Choices choices = next_members({});
    if (is_complete({})) choices.push_back(members_.closing_if_empty);
    const Rule first = rules_.add(std::move(choices));
    while (!unwritten_.empty()) {
      const auto [seen, rule] = unwritten_.back();
      unwritten_.pop_back();
      choices = {members_.separator + Symbols{rules_.add(next_members(seen))}};
      if (is_complete(seen)) choices.push_back(members_.closing);
      rules_.define(rule, std::move(choices));
    }
    return {first, is_exact_};
  }

 private:
  struct Seen {
    std::size_t ordered = 0;
    unsigned tracked = 0;  // a bit for each
    int count = 0;         // as far as it matters
    bool pool_was_last = false;

    auto operator<=>(const Seen&) const = default;
  };

  bool counts() const { return count_.least > 0 || count_.most; }

  // A run is no longer than the pool, so that a model which repeats itself comes to an end.
  void add_pool() {
    const Rule one =
        rules_.add(members_.optional);  // in one rule, XGrammar makes a trie of the keys
    Rule run = one;
    for (std::size_t size = 1; size < members_.optional.size() && !counts(); ++size)
      run = rules_.add({{one, rules_.add({members_.separator + Symbols{run}, {}})}});
    pool_ = run;
  }

  bool has_required(const Seen& seen) const {
    return seen.ordered == ordered_.size() && (seen.tracked & required_bits_) == required_bits_;
  }
  bool is_complete(const Seen& seen) const {
    return has_required(seen) && seen.count >= count_.least;
  }

  Choices next_members(const Seen& seen) {
    Choices choices;
    if (seen.count == count_.most) return choices;
    const int count = count_.most ? seen.count + 1 : std::min(seen.count + 1, count_.least);
    const auto add = [&](Rule member, Seen after) {
      auto known = behind_.find(after);
      if (known == behind_.end())
        known = behind_.insert(unwritten_.emplace_back(after, rules_.declare())).first;
      choices.push_back({member, known->second});
    };
    if (seen.ordered < ordered_.size())
      add(ordered_[seen.ordered], {seen.ordered + 1, seen.tracked, count});
    for (std::size_t i = 0; i < tracked_.size(); ++i) {
      if ((seen.tracked >> i & 1) == 0)
        add(tracked_[i], {seen.ordered, seen.tracked | 1U << i, count});
    }
    if (pool_ && !seen.pool_was_last) add(*pool_, {seen.ordered, seen.tracked, count, !counts()});
    if (members_.other && has_required(seen))
      add(*members_.other, {seen.ordered, seen.tracked, count});
    return choices;
  }

  const Members& members_;
  RuleSet& rules_;
  CountRange count_;
  std::vector<Rule> ordered_;
  std::vector<Rule> tracked_;
  unsigned required_bits_ = 0;
  std::optional<Rule> pool_;
  bool is_exact_ = true;
  std::map<Seen, Rule> behind_;
  std::vector<std::pair<Seen, Rule>> unwritten_;
};

}  // namespace

MemberOrder order_members(const Members& members, bool any_order, int most_subsets,
                          RuleSet& rules) {
  return Orders(members, any_order, most_subsets, rules).write();
}

}  // namespace tandem::grammar
