#include "cli/syntax/translation.h"

#include <cctype>
#include <charconv>
#include <deque>
#include <optional>

#include "base/error.h"
#include "base/likeness.h"
#include "base/log.h"
#include "cli/syntax/habits.h"

namespace tandem {
namespace {

using Words = std::vector<std::string>;

// At any of `separators`, and without empty parts.
Words split_at(std::string_view text, std::string_view separators) {
  Words parts;
  for (std::size_t first = 0; (first = text.find_first_not_of(separators, first)) != text.npos;) {
    parts.emplace_back(text.substr(first, text.find_first_of(separators, first) - first));
    first += parts.back().size();
  }
  return parts;
}

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split_at(words, " "), word) > 0;
}

const Habit* find_habit(std::string_view name) {
  for (const Habit& habit : list_habits()) {
    if (is_among(name, habit.names)) return &habit;
  }
  return nullptr;
}

bool is_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' &&
         std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

std::string suggest(std::string_view given, const Words& known) {
  // A name that was cut short is closer than its edit distance says.
  const auto likeness = [&](const std::string& name) {
    return std::max(name_likeness(given, name),
                    given.size() > 4 && name.starts_with(given) ? 0.75 : 0);
  };
  const auto best = std::ranges::max_element(known, {}, likeness);
  if (best == known.end() || likeness(*best) == 0) return "See --help";
  return fmt::format("Did you mean {}?", *best);
}

// Nothing if it asks for the default. What is no count is left for the flag's own check.
std::optional<std::string> spell_count(const std::string& text) {
  if (text == "0" || text == "-1" || text == "auto") return std::nullopt;
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [unit, error] = std::from_chars(text.data(), end, number);
  const std::size_t kind = end - unit == 1 ? std::string_view("kKmM").find(*unit) : text.npos;
  if (error != std::errc() || kind == text.npos) return text;
  constexpr double kFactors[] = {1e3, 1 << 10, 1e6, 1 << 20};
  return fmt::format("{:.0f}", number * kFactors[kind]);
}

class Translator {
 public:
  Translator(const CommandSyntax& command, const Words& words)
      : command_(command), input_(words.begin() + 1, words.end()) {}

  Translation translate() && {
    while (!input_.empty() && input_.front() != "--") {
      const std::string word = take();
      is_flag(word) ? read_flag(word) : positionals_.push_back(word);
    }
    if (hub_file_ && model_.empty()) fail("--hf-file needs --hf-repo");
    if (hub_file_)
      model_.back() = model_.back().substr(0, model_.back().find(':')) + ":" + *hub_file_;
    // In this order, no flag with several values takes a positional for one of them.
    Words& words = result_.words = {command_.name};
    for (const Words* part : {&model_, &positionals_, &own_, &translated_})
      words.insert(words.end(), part->begin(), part->end());
    words.insert(words.end(), input_.begin(), input_.end());
    return std::move(result_);
  }

 private:
  std::string take() {
    std::string word = std::move(input_.front());
    input_.pop_front();
    return word;
  }

  void read_flag(const std::string& word) {
    const std::size_t equals = word.find('=');
    std::string name = word.substr(0, equals);
    std::ranges::replace(name, '_', '-');
    const FlagSyntax* own = command_.find(name);
    const Habit* habit = own == nullptr ? find_habit(name) : nullptr;
    if (own == nullptr && habit == nullptr) {
      const bool joined =
          word.size() > 2 && word.find_first_not_of("0123456789", 2) == word.npos;  // as in -p8080
      if (!joined || command_.find(word.substr(0, 2)) == nullptr) refuse_unknown(name);
      return own_.push_back(word);
    }
    if (own != nullptr && !own->takes_value) return own_.push_back(name + word.substr(name.size()));
    Words values;
    if (equals != word.npos) values.push_back(word.substr(equals + 1));
    if (habit != nullptr) {
      take_values(name, habit->values, values);
      return follow(*habit, name, values);
    }
    take_values(name, own->takes_several ? Habit::kMany : Habit::kOne, values);
    if (name == "--api-key" && !input_.empty() && !is_flag(input_.front()))
      result_.word_follows_key = true;
    set_own(name, std::move(values));
  }

  void set_own(const std::string& name, Words values) {
    for (const auto& [flag, given, meant] : list_value_habits()) {
      if (name != flag || values.front() != given) continue;
      if (meant.empty()) return;
      values.front() = meant;
    }
    if (result_.spellings.contains(name) && values_.contains(name) && values_[name] == values)
      return;
    values_.try_emplace(name, values);
    for (const std::string& value : values) own_.insert(own_.end(), {name, value});
  }

  void take_values(const std::string& name, Habit::Values count, Words& values) {
    const std::string next = input_.empty() ? "" : input_.front();
    if (count == Habit::kNone && !values.empty()) fail("{} takes no value", name);
    if (count == Habit::kOnOrOff && values.empty() && is_among(next, "on off auto 1 0 true false"))
      values.push_back(take());
    if (count != Habit::kOne && count != Habit::kMany) return;
    if (values.empty() && input_.empty()) fail("{} needs a value", name);
    if (values.empty()) values.push_back(take());
    while (count == Habit::kMany && !input_.empty() && !is_flag(input_.front()))
      values.push_back(take());
  }

  void follow(const Habit& habit, const std::string& name, const Words& values) {
    const std::string flag(habit.text);
    const std::string value = values.empty() ? "" : values.front();
    if (is_among(value, habit.idle_values))
      return result_.notes.push_back(fmt::format("{} {} has no effect", name, value));
    switch (habit.meaning) {
      case Habit::kSame:
        return set(name, flag, values);
      case Habit::kCount:
        if (const auto count = spell_count(value)) set(name, flag, {*count});
        return;
      case Habit::kList:
        for (const std::string& list : values) {
          if (list.starts_with('{')) fail("{} takes NAME=PATH here, not JSON", name);
          for (const std::string& item : split_at(list, list.starts_with('[') ? "[], \"" : ","))
            add(name, flag, {item});
        }
        return;
      case Habit::kModel:
        return set_model(name, value);
      case Habit::kPositional:
        if (command_.positionals.empty() || command_.positionals[0].names[0] != flag)
          refuse_unknown(name);
        return positionals_.push_back(value);
      case Habit::kHubFile:
        hub_file_ = value;
        return;
      case Habit::kCacheType:
        if (value != "f16" && value != "q8_0")
          fail("{} {} is not supported. Give f16, or q8_0 for Tandem's int8 cache", name,
               printable(value));
        if (value != "f16" && !values_.contains(flag))
          result_.notes.push_back(
              fmt::format("{} q8_0 is taken as {} int8, for keys and values", name, flag));
        return set(name, flag, {value == "f16" ? value : "int8"});
      case Habit::kGpuLayers:
        if (value == "0") return set(name, flag, {"cpu"});
        return result_.notes.push_back(
            name + " has no effect: a GPU takes the layers that fit, within --gpu-memory-gib");
      case Habit::kNeedless:
        return result_.notes.push_back(fmt::format("{} has no effect: {}", name, habit.text));
      case Habit::kMissing:
        // Other values may be secrets.
        fail("{}{} is not supported. {}", name,
             habit.idle_values.empty() ? "" : " " + printable(value), habit.text);
    }
  }

  void set_model(const std::string& name, const std::string& model) {
    if (!model_.empty()) fail("{} names the model a second time. Give it once", name);
    if (!command_.starts_with_model() && command_.find("--model") == nullptr) refuse_unknown(name);
    if (!command_.starts_with_model()) model_.emplace_back("--model");
    model_.push_back(model);
  }

  // Two spellings may ask for the same.
  void set(const std::string& name, const std::string& flag, const Words& values) {
    const auto [earlier, is_new] = values_.try_emplace(flag, values);
    if (is_new) return add(name, flag, values);
    if (earlier->second != values)
      fail("{} and {} both stand for {}. Give them one value",
           result_.spellings.try_emplace(flag, flag).first->second, name, flag);
  }

  void add(const std::string& name, const std::string& flag, const Words& values) {
    if (command_.find(flag) == nullptr)
      fail("{} stands for {}, which `tandem {}` does not take. Leave it out", name, flag,
           command_.name);
    result_.spellings[flag] = name;
    translated_.push_back(flag);
    translated_.insert(translated_.end(), values.begin(), values.end());
  }

  [[noreturn]] void refuse_unknown(const std::string& name) const {
    Words known;
    for (const FlagSyntax& flag : command_.flags) {
      if (!flag.hidden) known.push_back(flag.names.back());
    }
    for (const Habit& habit : list_habits()) {
      const bool applies = command_.find(habit.text) != nullptr ||
                           (command_.find("--precision") != nullptr &&
                            (habit.meaning == Habit::kModel || habit.meaning == Habit::kNeedless));
      for (const std::string& spelling : split_at(habit.names, " ")) {
        if (applies && spelling.starts_with("--")) known.push_back(spelling);
      }
    }
    fail("`tandem {}` has no flag {}. {}", command_.name, printable(name), suggest(name, known));
  }

  const CommandSyntax& command_;
  std::deque<std::string> input_;
  Words model_;
  Words positionals_;
  Words own_;
  Words translated_;
  std::optional<std::string> hub_file_;
  std::map<std::string, Words> values_;  // by Tandem's flag
  Translation result_;
};

}  // namespace

Translation translate_arguments(const Words& words, const std::vector<CommandSyntax>& commands) {
  const auto is_own = [](std::string_view word) {
    return word == "-h" || word == "--help" || word == "--version";
  };
  if (words.empty() || is_own(words.front())) return {words};
  const std::string& name = words.front();
  if (is_flag(name)) fail("a command comes first, as in `tandem serve {} ...`", printable(name));
  const auto command = std::ranges::find(commands, name, &CommandSyntax::name);
  if (command != commands.end()) return Translator(*command, words).translate();

  Words known;
  for (const CommandSyntax& each : visible_syntax(commands)) known.push_back(each.name);
  // Ollama's and vLLM's words for the same.
  const std::map<std::string, std::string> synonyms = {
      {"run", "chat"}, {"ls", "list"}, {"run-batch", "batch"}};
  fail("there is no command {}. {}", printable(name),
       suggest(synonyms.contains(name) ? synonyms.at(name) : name, known));
}

}  // namespace tandem
