#include "text/reply/derived_format.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "text/reply/markup.h"

namespace tandem {
namespace {

using reply::CallHeader;
using reply::Cursor;
using reply::without_leading_blanks;

// The format's markers and its reader point into it.
class DerivedFormat {
 public:
  DerivedFormat(const CallSyntax& syntax, const std::optional<ParameterTags>& tags,
                bool one_call_a_turn, const CallFormat& relative)
      : format_{.syntax = syntax,
                .tags = tags.value_or(ParameterTags()),
                .has_xml_arguments = tags.has_value(),
                .one_call_a_turn = one_call_a_turn},
        lead_(syntax.before_calls + syntax.before_name),
        relative_(relative) {
    find_openers();
    const CallSyntax& own = format_.syntax;
    for (const std::string* part : {&own.after_arguments, &own.between_calls, &own.after_calls}) {
      for (const std::string_view word : reply::words_of(*part)) {
        if (reply::is_marker(word) || word.find_first_of("}],;`") == 0)
          format_.fillers.push_back(word);
      }
      add_tokens(*part);
    }
    add_tokens(lead_);
    add_tokens(own.after_name);
    if (tags) {
      const ParameterTags& own_tags = format_.tags;
      for (const std::string* part :
           {&own_tags.before_key, &own_tags.after_key, &own_tags.after_value, &own_tags.between})
        add_tokens(*part);
    }
    if (!format_.openers.empty()) add_markers_of(relative);
    format_.read_header = [this](Cursor& text, const ToolSet& tools) { return read(text, tools); };
  }
  DerivedFormat(const DerivedFormat&) = delete;
  DerivedFormat& operator=(const DerivedFormat&) = delete;

  const CallFormat& format() const { return format_; }

 private:
  void add_tokens(std::string_view markup) {
    std::ranges::copy_if(reply::words_of(markup), std::back_inserter(format_.tokens),
                         reply::is_marker);
  }

  void add_markers_of(const CallFormat& relative) {
    for (const auto markers : {&CallFormat::openers, &CallFormat::further_openers}) {
      std::ranges::copy_if(relative.*markers, std::back_inserter(format_.*markers),
                           reply::is_marker);
    }
    std::ranges::copy(relative.fillers, std::back_inserter(format_.fillers));
    std::ranges::copy(relative.tokens, std::back_inserter(format_.tokens));
  }

  // A call may start at any marker of its lead, since models drop outer ones. A further call starts
  // where one call's own markup does.
  void find_openers() {
    constexpr std::size_t kShortestPhrase = 6;
    const std::string_view lead = lead_;
    const std::string_view phrase =
        reply::without_trailing_blanks(lead.substr(0, lead.find_first_of("\r\n\"[{")));
    if (!reply::is_marker(reply::first_word(lead)) && phrase.size() >= kShortestPhrase) {
      format_.openers.push_back(phrase);
      entries_.push_back(lead);
    }
    for (const std::string_view word : reply::words_of(lead)) {
      if (!reply::is_marker(word)) continue;
      format_.openers.push_back(word);
      entries_.push_back(lead.substr(word.data() - lead.data()));
    }
    format_.further_openers = format_.openers;
    const std::string_view own = without_leading_blanks(format_.syntax.before_name);
    if (own.empty()) return;
    format_.further_openers.push_back(reply::first_word(own));
    entries_.push_back(own);
  }

  bool take_lead(Cursor& text) const {
    return std::ranges::any_of(entries_, [&](std::string_view entry) {
      Cursor attempt = text;
      const bool fits = reply::take_markup(attempt, entry);
      text.starved |= attempt.starved;
      if (fits) text = attempt;
      return fits;
    });
  }

  // Tools' names have no blanks, quotes or brackets.
  std::string_view take_name(Cursor& text) const {
    constexpr std::size_t kLongest = 256;
    const std::string ends = " \t\r\n\"\\<>[]{}" + format_.syntax.after_name.substr(0, 1);
    text.rest = without_leading_blanks(text.rest);
    const std::size_t size = text.rest.substr(0, kLongest).find_first_of(ends);
    text.starved |= size == text.rest.npos && text.rest.size() < kLongest;
    if (size == text.rest.npos) return {};
    const std::string_view name = text.rest.substr(0, size);
    text.rest.remove_prefix(size);
    return name;
  }

  std::optional<CallHeader> read_own(Cursor& text) const {
    if (!take_lead(text)) return std::nullopt;
    const std::string_view name = take_name(text);
    if (name.empty() || !reply::take_markup(text, format_.syntax.after_name)) return std::nullopt;
    if (!format_.has_xml_arguments) return reply::header_before_json(name, text);
    if (!text.sees(format_.tags.before_key) && !text.sees(format_.tags.after_all))
      return std::nullopt;
    return CallHeader{std::string(name), CallHeader::kXml};
  }

  std::optional<CallHeader> read(Cursor& text, const ToolSet& tools) const {
    const Cursor start = text;
    std::optional<CallHeader> header = read_own(text);
    if (header) return header;
    text.rest = start.rest;
    header = relative_.read_header(text, tools);
    const bool is_json = header && header->arguments != CallHeader::kXml &&
                         header->arguments != CallHeader::kDelimited;
    return is_json ? header : std::nullopt;
  }

  CallFormat format_;
  std::string lead_;  // all before the first call's name
  const CallFormat& relative_;
  std::vector<std::string_view> entries_;  // from an opener to the name
};

}  // namespace

std::shared_ptr<const CallFormat> derive_format(const CallSyntax& syntax,
                                                const std::optional<ParameterTags>& tags,
                                                bool one_call_a_turn, const CallFormat& relative) {
  if (tags && (tags->before_key.empty() || tags->after_key.empty() || tags->after_all.empty() ||
               without_leading_blanks(tags->after_value).empty()))
    return nullptr;
  const auto derived =
      std::make_shared<const DerivedFormat>(syntax, tags, one_call_a_turn, relative);
  if (derived->format().openers.empty()) return nullptr;
  return {derived, &derived->format()};
}

}  // namespace tandem
