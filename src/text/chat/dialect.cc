#include "text/chat/dialect.h"

#include <initializer_list>
#include <optional>
#include <string>

#include "text/jinja/from_json.h"

namespace tandem::chat {
namespace {

constexpr std::size_t kProbeSteps = 1 << 18;
constexpr std::string_view kTools = R"([{"type": "function", "function": {
  "name": "find", "description": "Finds.", "parameters": {"type": "object", "required": ["what"],
  "properties": {"what": {"type": "string", "description": "What."}}}}}])";
constexpr std::string_view kUndescribedTools = R"([{"type": "function", "function": {
  "name": "find", "parameters": {"type": "object", "required": [], "properties": {}}}}])";
constexpr std::string_view kObjectArguments = R"({"what": "keys"})";
constexpr std::string_view kStringArguments = R"("{\"what\": \"keys\"}")";

std::string marker(std::size_t turn) { return fmt::format("Probe{}", turn); }

class Prober {
 public:
  Prober(const jinja::Template& chat, const jinja::Dict& constants)
      : chat_(chat), constants_(constants) {}

  // Takes JSON. Gives nothing if the template fails.
  std::optional<std::string> render(std::string_view messages, std::string_view tools) const {
    jinja::Dict variables = constants_;
    variables.set("messages", *jinja::parse_json(messages, jinja::Origin::kRequest));
    variables.set("tools", *jinja::parse_json(tools, jinja::Origin::kRequest));
    variables.set("add_generation_prompt", true);
    try {
      return chat_.render(variables, jinja::Budget(kProbeSteps)).str();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // Each turn says its own marker.
  std::optional<std::string> render_turns(std::initializer_list<std::string_view> roles,
                                          bool with_tool_list) const {
    std::string messages;
    for (std::size_t turn = 0; const std::string_view role : roles) {
      messages += turn > 0 ? "," : "[";
      messages += fmt::format(R"({{"role": "{}", "content": "{}"}})", role, marker(turn++));
    }
    return render(messages + "]", with_tool_list ? "[]" : "null");
  }

  bool keeps_order(std::initializer_list<std::string_view> roles, bool with_tool_list) const {
    const std::string prompt = render_turns(roles, with_tool_list).value_or("");
    std::size_t position = 0;
    for (std::size_t turn = 0; turn < roles.size(); ++turn) {
      position = prompt.find(marker(turn), position);
    }
    return position != std::string::npos;
  }

  Placement placement(std::string_view role, bool with_tool_list) const {
    return {.first = keeps_order({role, "user", "assistant", "user"}, with_tool_list),
            .later = keeps_order({"user", "assistant", role, "user"}, with_tool_list) &&
                     keeps_order({role, role, "user", role}, with_tool_list)};
  }

  // Renders a tool call both as the latest thing said and as history. `content` is a JSON member
  // with its comma, or empty.
  std::optional<std::string> render_call(std::string_view content,
                                         std::string_view arguments) const {
    const std::string start = fmt::format(
        R"([{{"role": "user", "content": "Find."}},
            {{"role": "assistant", {} "tool_calls": [{{"id": "call00001", "type": "function",
              "function": {{"name": "find", "arguments": {}}}}}]}},
            {{"role": "tool", "tool_call_id": "call00001", "name": "find", "content": "Here."}})",
        content, arguments);
    const std::optional<std::string> latest = render(start + "]", kTools);
    const std::optional<std::string> history = render(
        start +
            R"(, {"role": "assistant", "content": "Found."}, {"role": "user", "content": "Good."}])",
        kTools);
    if (!latest || !history) return std::nullopt;
    return *latest + *history;
  }

 private:
  const jinja::Template& chat_;
  const jinja::Dict& constants_;
};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

Dialect probe_dialect(const jinja::Template& chat, std::string_view source,
                      const jinja::Dict& constants) {
  const Prober prober(chat, constants);
  Dialect dialect;
  const bool tool_list =
      !prober.render_turns({"user"}, false) && prober.render_turns({"user"}, true);
  dialect.needs_tool_list = tool_list;
  dialect.shows_first_system =
      contains(prober.render_turns({"system", "user"}, tool_list).value_or(""), marker(0));
  dialect.system = prober.placement("system", tool_list);
  // Many templates print whatever role they get, but their models know only `system`.
  if (contains(source, "'developer'") || contains(source, "\"developer\"")) {
    dialect.developer = prober.placement("developer", tool_list);
  }

  constexpr std::string_view kOneTurn = R"([{"role": "user", "content": "Find."}])";
  dialect.needs_tool_descriptions =
      !prober.render(kOneTurn, kUndescribedTools) && prober.render(kOneTurn, kTools);

  constexpr std::string_view kEmpty = R"("content": "",)";
  const std::optional<std::string> with_object = prober.render_call(kEmpty, kObjectArguments);
  const bool mangles_objects = !with_object || contains(*with_object, "{'what': 'keys'}");
  dialect.takes_argument_objects =
      !mangles_objects || !prober.render_call(kEmpty, kStringArguments);

  const std::string_view arguments =
      dialect.takes_argument_objects ? kObjectArguments : kStringArguments;
  constexpr std::string_view kNull = R"("content": null,)";
  const bool shows_calls = contains(prober.render_call(kNull, arguments).value_or(""), "keys");
  const auto is_silent = [&](std::string_view content) {
    const std::optional<std::string> prompt = prober.render_call(content, arguments);
    // DeepSeek's templates show calls only if the content is None.
    return prompt && !contains(*prompt, "None") && (contains(*prompt, "keys") || !shows_calls);
  };
  if (is_silent("")) {
    dialect.no_content = Dialect::NoContent::kAbsent;
  } else if (is_silent(kNull)) {
    dialect.no_content = Dialect::NoContent::kNull;
  }
  return dialect;
}

}  // namespace tandem::chat
