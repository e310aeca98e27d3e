#include "text/chat/tekken_template.h"

#include <algorithm>
#include <string_view>

namespace tandem::chat {
namespace {

// A template's formats are told by the markers that it spells, so each version has only its own.
struct TekkenVersion {
  std::string_view name;
  std::string_view tools_at;  // which of the user's turns the tools precede
  std::string_view write_calls;
  std::string_view before_result;
};

constexpr std::string_view kResultWithId = "{{ checked(m.tool_call_id) }}[TOOL_CONTENT]";

constexpr TekkenVersion kTekkenVersions[] = {
    {"v7", "last",
     R"([TOOL_CALLS][{% for c in m.tool_calls %}{{ ', ' if not loop.first }})"
     R"({"name": {{ c.function.name | tojson }}, "arguments": {{ c.function.arguments | tojson }}, )"
     R"("id": "{{ checked(c.id) }}"}{% endfor %}])",
     kResultWithId},
    {"v11", "last",
     "{% for c in m.tool_calls %}[TOOL_CALLS]{{ c.function.name }}[CALL_ID]{{ checked(c.id) }}"
     "[ARGS]{{ c.function.arguments | tojson }}{% endfor %}",
     kResultWithId},
    {"v13", "first",
     "{% for c in m.tool_calls %}[TOOL_CALLS]{{ c.function.name }}"
     "[ARGS]{{ c.function.arguments | tojson }}{% endfor %}",
     ""}};

constexpr std::string_view kTekkenReasoning =
    "{% if m.reasoning_content %}[THINK]{{ m.reasoning_content }}[/THINK]{% endif %}";

// What it refuses is mended by history repair.
constexpr std::string_view kTekkenTurns = R"(
{%- macro checked(id) -%}
  {%- if id is not string or id | length != 9 or not id.isalnum() -%}
    {{ raise_exception('the id of a call must be nine letters and digits') }}
  {%- endif -%}
  {{ id }}
{%- endmacro -%}
{%- set users = namespace(first=none, last=none) -%}
{%- for m in messages -%}
  {%- if m.role == 'user' -%}
    {%- set users.first = loop.index if users.first is none else users.first -%}
    {%- set users.last = loop.index -%}
  {%- endif -%}
{%- endfor -%}
{%- if tools and users.first is none -%}
  {{ raise_exception('tools need a turn of the user') }}
{%- endif -%}
{{ bos_token }}
{%- for m in messages -%}
  {%- if m.role in ('user', 'assistant') and not loop.first and loop.previtem.role == m.role -%}
    {{ raise_exception('two turns in a row have the same role') }}
  {%- elif m.role == 'system' -%}
    [SYSTEM_PROMPT]{{ m.content }}[/SYSTEM_PROMPT]
  {%- elif m.role == 'user' -%}
    {%- if tools and loop.index == users[tools_at] -%}
      [AVAILABLE_TOOLS][
      {%- for tool in tools -%}
        {%- set f = tool.function -%}
        {{ ', ' if not loop.first }}
        {{- {'type': 'function', 'function': {'name': f.name, 'description': f.description or '',
                                              'parameters': f.parameters or {} } } | tojson }}
      {%- endfor -%}
      ][/AVAILABLE_TOOLS]
    {%- endif -%}
    [INST]{{ m.content }}[/INST]
  {%- elif m.role == 'assistant' -%}
    {{ reasoning(m) }}
    {{- (m.content or '') if reasoning(m) else (m.content or '').rstrip(' ') }}
    {{- calls(m) if m.tool_calls }}{{ eos_token }}
  {%- elif m.role == 'tool' -%}
    [TOOL_RESULTS]{{ before_result(m) }}{{ m.content }}[/TOOL_RESULTS]
  {%- else -%}
    {{ raise_exception('the role ' ~ m.role ~ ' is not known') }}
  {%- endif -%}
{%- endfor -%})";

std::string macro_of_message(std::string_view name, std::string_view body) {
  return ("{% macro " + std::string(name) + "(m) %}").append(body) + "{% endmacro %}";
}

}  // namespace

std::optional<std::string> tekken_template(const Tokenizer& tokenizer) {
  const auto* version =
      std::ranges::find(kTekkenVersions, tokenizer.tekken_version(), &TekkenVersion::name);
  if (version == std::end(kTekkenVersions)) return std::nullopt;
  const bool thinks =
      std::ranges::count(tokenizer.added_tokens(), "[THINK]", &AddedToken::content) > 0;
  return "{% set tools_at = '" + std::string(version->tools_at) + "' %}" +
         macro_of_message("calls", version->write_calls) +
         macro_of_message("before_result", version->before_result) +
         macro_of_message("reasoning", thinks ? kTekkenReasoning : "") + std::string(kTekkenTurns);
}

}  // namespace tandem::chat
