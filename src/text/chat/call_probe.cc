#include "text/chat/call_probe.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "text/reply/derived_format.h"
#include "text/reply/markup.h"
#include "text/reply/reply_parser.h"

namespace tandem::chat {
namespace {

using reply::without_leading_blanks;
using reply::without_trailing_blanks;
using reply::words_of;
using View = std::string_view;

constexpr View kQuestion = "ProbeQuestion";
constexpr View kAnswer = "ProbeAnswer";
constexpr View kNames[] = {"probe_first", "probe_second"};
constexpr View kKeys[] = {"probe_key", "probe_list"};
constexpr View kValues[] = {"ProbeValue", "ProbeOther"};

Json probe_tools() {
  Json tools = Json::array();
  for (const View name : kNames) {
    Json parameters = {{"type", "object"}, {"required", Json::array()}};
    parameters["properties"][kKeys[0]] = {{"type", "string"}, {"description", "A text."}};
    parameters["properties"][kKeys[1]] = {{"type", "array"}, {"description", "A list."}};
    tools.push_back(
        {{"type", "function"},
         {"function", {{"name", name}, {"description", "Probes."}, {"parameters", parameters}}}});
  }
  return tools;
}

// Markup is found around two strings, and then tried on other types.
Json two_strings() { return {{kKeys[0], kValues[0]}, {kKeys[1], kValues[1]}}; }
Json mixed_arguments() { return {{kKeys[0], "It's \"é\""}, {kKeys[1], {1, 2}}}; }

bool same_word(View one, View other) {
  return one == other || (reply::is_number(one) && reply::is_number(other));
}

// These two give a part of `text`.
View shared_start(View text, View other) {
  const auto words = words_of(text);
  const auto end = std::ranges::mismatch(words, words_of(other), same_word).in1;
  return end == words.end() ? text : text.substr(0, end->data() - text.data());
}

View shared_end(View text, View other) {
  const auto words = words_of(text);
  const auto others = words_of(other);
  const auto end =
      std::mismatch(words.rbegin(), words.rend(), others.rbegin(), others.rend(), same_word).first;
  return end == words.rend() ? text : text.substr(end->data() + end->size() - text.data());
}

View without_end(View text, View end) { return text.substr(0, text.size() - end.size()); }

// The text around and between `parts`, which must come in this order. Empty if they do not.
std::vector<View> split_at(View text, const std::vector<View>& parts) {
  std::vector<View> gaps;
  for (const View part : parts) {
    const std::size_t at = text.find(part);
    if (at == text.npos) return {};
    gaps.push_back(text.substr(0, at));
    text.remove_prefix(at + part.size());
  }
  gaps.push_back(text);
  return gaps;
}

// Renders an assistant's turn, and cuts out what the model itself would have written.
class CallWriter {
 public:
  CallWriter(const RenderProbe& render, std::span<const std::string> stops)
      : render_(render), stops_(stops), plain_(turn({{"content", kAnswer}})) {}

  bool shows_tools() const {
    const Json question = {{"role", "user"}, {"content", kQuestion}};
    return render_(Json::array({question}), probe_tools()).value_or("").find(kNames[0]) !=
           View::npos;
  }

  // Empty unless the template writes all of them.
  std::string write(int count, const Json& arguments) const {
    const std::string whole = turn_with_calls(count, arguments);
    const std::vector<View> around = split_at(plain_, {kAnswer});
    if (around.empty() || whole.find(kNames[count - 1]) == whole.npos) return {};
    View text = whole;
    text.remove_prefix(shared_start(text, around[0]).size());
    if (const std::size_t at = text.find(kThinkClose); at != text.npos)
      text.remove_prefix(at + kThinkClose.size());
    text = without_end(text, shared_end(text, around[1]));
    // A turn with calls may end otherwise than one with an answer.
    const auto closers = words_of(around[1]);
    for (const View word :
         words_of(text.substr(std::min(text.rfind(kNames[count - 1]), text.size())))) {
      const bool is_closer = reply::is_marker(word) && std::ranges::count(closers, word) > 0;
      if (!is_closer && !is_stop(word)) continue;
      text = text.substr(0, word.data() - text.data());
      break;
    }
    return std::string(without_leading_blanks(without_trailing_blanks(text)));
  }

  // Some formats wrap answers in words of their own, which a derived parser would not
  // remove. Others end the turn, and call in the next.
  bool calls_where_it_answers() const {
    const std::string whole = turn_with_calls(1, two_strings());
    const View lead = View(plain_).substr(0, plain_.find(kAnswer));
    const auto is_silent = [](View word) {
      return reply::is_marker(word) || without_leading_blanks(word).empty();
    };
    return std::ranges::all_of(words_of(lead.substr(shared_start(lead, whole).size())),
                               is_silent) &&
           std::ranges::none_of(words_of(write(1, two_strings())),
                                [&](View word) { return is_stop(word); });
  }

 private:
  bool is_stop(View word) const { return std::ranges::count(stops_, word) > 0; }

  // All behind the question.
  std::string turn(Json message) const {
    message["role"] = "assistant";
    const Json question = {{"role", "user"}, {"content", kQuestion}};
    const std::string text = render_(Json::array({question, message}), probe_tools()).value_or("");
    return text.substr(std::min(text.rfind(kQuestion), text.size()));
  }

  std::string turn_with_calls(int count, const Json& arguments) const {
    Json calls = Json::array();
    for (int i = 0; i < count; ++i) {
      calls.push_back({{"id", fmt::format("{:09}", i + 1)},
                       {"type", "function"},
                       {"function", {{"name", kNames[i]}, {"arguments", arguments.dump()}}}});
    }
    return turn({{"tool_calls", calls}});
  }

  const RenderProbe& render_;
  std::span<const std::string> stops_;
  std::string plain_;
};

bool reads_back(const CallFormat& format, const CallWriter& writer) {
  const bool writes_two = !writer.write(2, two_strings()).empty();
  for (const Json& arguments : {mixed_arguments(), Json::object()}) {
    const int count = writes_two ? 2 : 1;
    ReplyParser parser({.tools = std::make_shared<ToolSet>(probe_tools()),
                        .format = &format,
                        .recovers_calls = false});
    ReplyPart read;
    parser.push(writer.write(count, arguments), read);
    parser.finish(false, read);
    if (!read.text.empty() || std::ssize(read.calls) != count) return false;
    for (const CallPart& call : read.calls) {
      if (call.name != kNames[call.index] ||
          Json::parse(call.arguments, nullptr, false) != arguments)
        return false;
    }
  }
  return true;
}

// One call's text, in three parts and its arguments.
struct CallCut {
  View head;
  View after_name;
  View tail;
  std::optional<ParameterTags> tags;
};

std::optional<CallCut> cut_first_call(View text) {
  const std::vector<View> gaps =
      split_at(text, {kNames[0], kKeys[0], kValues[0], kKeys[1], kValues[1]});
  if (gaps.empty()) return std::nullopt;
  if (const std::size_t brace = gaps[1].rfind('{'); brace != View::npos) {
    const View json = text.substr(gaps[1].data() + brace - text.data());
    const std::size_t size = reply::JsonScanner().take(json);
    if (Json::parse(json.substr(0, size), nullptr, false) == two_strings())
      return CallCut{gaps[0], gaps[1].substr(0, brace), json.substr(size)};
  }
  const View before_key = without_leading_blanks(shared_end(gaps[1], gaps[3]));
  const View between_values = without_end(gaps[3], before_key);
  const View after_value = without_trailing_blanks(shared_start(between_values, gaps[5]));
  const View tail = gaps[5].substr(after_value.size());
  return CallCut{
      gaps[0], without_end(gaps[1], before_key), tail,
      ParameterTags{std::string(before_key), std::string(gaps[2]), std::string(after_value),
                    std::string(between_values.substr(after_value.size())),
                    std::string(reply::first_word(without_leading_blanks(tail)))}};
}

std::shared_ptr<const CallFormat> format_written_by(const CallWriter& writer,
                                                    const CallFormat& relative) {
  const std::string one = writer.write(1, two_strings());
  const std::string two = writer.write(2, two_strings());
  const std::optional<CallCut> alone = cut_first_call(one);
  if (!alone || !writer.calls_where_it_answers()) return nullptr;
  CallSyntax syntax{.before_name = std::string(alone->head),
                    .after_name = std::string(alone->after_name),
                    .after_arguments = std::string(alone->tail)};
  const std::optional<CallCut> first = cut_first_call(two);
  if (first) {
    // What lies between two calls starts like the end of one, and ends like the start of one.
    View middle = first->tail.substr(0, first->tail.find(kNames[1]));
    const View before_name = without_leading_blanks(shared_end(alone->head, middle));
    middle = without_end(middle, without_leading_blanks(shared_end(middle, alone->head)));
    const View after_arguments = without_trailing_blanks(shared_start(alone->tail, middle));
    syntax.before_calls = without_end(alone->head, before_name);
    syntax.before_name = before_name;
    syntax.after_arguments = after_arguments;
    syntax.between_calls = middle.substr(shared_start(middle, after_arguments).size());
    syntax.after_calls = alone->tail.substr(after_arguments.size());
  }
  return derive_format(syntax, alone->tags, !first, relative);
}

// For a format that lives as long as the program.
std::shared_ptr<const CallFormat> borrowed(const CallFormat& format) {
  return {std::shared_ptr<void>(), &format};
}

}  // namespace

FoundFormat find_call_format(View template_source, const RenderProbe& render,
                             std::span<const std::string> stops) {
  const CallFormat* known = call_format_of(template_source);
  // Without its channels nothing of a reply could be read, so there is no other to fall back on.
  if (known != nullptr && known->channels) return {FoundFormat::kKnown, borrowed(*known)};
  const CallFormat& nearest = known != nullptr ? *known : call_formats::hermes();
  const CallWriter writer(render, stops);
  const bool writes_calls = !writer.write(1, two_strings()).empty();
  if (known != nullptr && (!writes_calls || reads_back(*known, writer)))
    return {FoundFormat::kKnown, borrowed(*known)};
  if (auto derived = format_written_by(writer, nearest); derived && reads_back(*derived, writer))
    return {FoundFormat::kDerived, std::move(derived)};
  return {writes_calls || writer.shows_tools() ? FoundFormat::kUnknown : FoundFormat::kOurs,
          borrowed(nearest)};
}

}  // namespace tandem::chat
