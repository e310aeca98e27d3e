#include "grammar/schema/formats.h"

#include <fmt/core.h>

namespace tandem::grammar {
namespace {

// RFC 3339, without the year 0 and leap seconds, which most parsers refuse.
std::string date() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  return R"((([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|)"
         R"((0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\d\d)" +
         fourth + '|' + fourth + "00)-02-29)";
}

std::string time_of_day() {
  return R"(([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
}

std::string duration() {
  const std::string time = R"(T(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+S))";
  return fmt::format(R"(P((\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)({0})?|{0}|\d+W))", time);
}

std::string ipv4() {
  return fmt::format(R"(({0}\.){{3}}{0})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

// RFC 3986, section 3.2.2.
std::string ipv6() {
  const std::string group = "[0-9A-Fa-f]{1,4}";
  const std::string last_two = fmt::format("({0}:{0}|{1})", group, ipv4());
  std::string pattern = fmt::format("(({}:){{6}}{}", group, last_two);
  for (int before = 0; before <= 7; ++before) {
    pattern += before == 0 ? "|::" : fmt::format("|(({0}:){{0,{1}}}{0})?::", group, before - 1);
    if (before <= 5) pattern += fmt::format("({}:){{{}}}{}", group, 5 - before, last_two);
    if (before == 6) pattern += group;
  }
  return pattern + ')';
}

std::string uri(bool may_be_relative) {
  const auto letter_or = [](std::string_view more) {
    return fmt::format(R"(([-\w.~!$&'()*+,;={}]|%[0-9A-Fa-f]{{2}}))", more);
  };
  const std::string path = fmt::format("(/{}*)*", letter_or(":@"));
  const std::string from_root =
      fmt::format(R"(//({}*@)?(\[{}\]|{}*)(:\d*)?{}|/({}+{})?|)", letter_or(":"), ipv6(),
                  letter_or(""), path, letter_or(":@"), path);
  const std::string absolute =
      fmt::format("[A-Za-z][-A-Za-z0-9+.]*:({}|{}+{})", from_root, letter_or(":@"), path);
  const std::string relative = fmt::format("|{}|{}+{}", from_root, letter_or("@"), path);
  return fmt::format(R"(({0}{1})(\?{2}*)?(#{2}*)?)", absolute, may_be_relative ? relative : "",
                     letter_or(":@/?"));
}

// RFC 6570.
std::string uri_template() {
  const std::string name = R"((\w|%[0-9A-Fa-f]{2})+)";
  const std::string variable = fmt::format(R"({0}(\.{0})*(:[1-9]\d{{0,3}}|\*)?)", name);
  return fmt::format(R"(([!#$&(-;=?-\[\]_a-z~]|%[0-9A-Fa-f]{{2}}|\{{[+#./;?&]?{0}(,{0})*\}})*)",
                     variable);
}

}  // namespace

std::optional<std::string> pattern_of_format(std::string_view format) {
  const std::string atom = R"([-\w!#$%&'*+/=?^`{|}~]+)";
  const std::string label = "[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?";
  const std::string short_label = "[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?";
  std::string pointer = "(/([^/~]|~[01])*)*";
  if (format == "date") return date();
  if (format == "time") return time_of_day();
  if (format == "date-time") return date() + 'T' + time_of_day();
  if (format == "duration") return duration();
  if (format == "email") return fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", atom, label);
  if (format == "hostname") return fmt::format(R"({0}(\.{0})*)", short_label);
  if (format == "ipv4") return ipv4();
  if (format == "ipv6") return ipv6();
  if (format == "uuid") return "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}";
  if (format == "uri" || format == "uri-reference") return uri(format != "uri");
  if (format == "uri-template") return uri_template();
  if (format == "json-pointer") return pointer;
  if (format == "relative-json-pointer") return R"((0|[1-9]\d*)(#|)" + pointer + ')';
  return std::nullopt;
}

}  // namespace tandem::grammar
