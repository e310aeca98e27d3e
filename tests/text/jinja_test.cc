#include <random>

#include "base/file.h"
#include "text/jinja/from_json.h"
#include "text/jinja/template.h"
#include "text/tiny_checkpoint.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

// tests/e2e/test_templates.py checks this file against Jinja itself.
const Dict& cases(std::string_view section) {
  static const Value file =
      *parse_json(read_file(TANDEM_FIXTURES "/text/jinja_cases.json"), Origin::kRequest);
  return *file.dict()->find(section)->dict();
}

std::string render(const std::string& source, Budget budget = Budget()) {
  return Template(source).render(cases("variables"), budget).str();
}

std::string repeat(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

// Runs `assignment` on ns.x many times over.
std::string iterated(std::string_view start, std::string_view assignment, int count) {
  return fmt::format(
      "{{% set ns = namespace(x={}) %}}{{% for i in range({}) %}}{{% set ns.x = {} %}}{{% endfor "
      "%}}",
      start, count, assignment);
}

TEST(Jinja, RendersAsTransformersDoes) {
  ASSERT_GT(cases("renders").entries().size(), 40);
  for (const auto& [source, expected] : cases("renders").entries()) {
    SCOPED_TRACE(source.string().str());
    EXPECT_NO_THROW(EXPECT_EQ(render(source.string().str()), expected.string().str()));
  }
}

TEST(Jinja, ErrorsGiveTheLineAndTheCause) {
  for (const auto& [source, cause] : cases("fails").entries()) {
    const std::string& text = source.string().str();
    EXPECT_THAT([&] { render(text); },
                AllOf(throws_error("line "), throws_error(cause.string().str())))
        << text;
  }
  EXPECT_THAT([] { render("\xFF"); }, throws_error("not valid UTF-8"));
  EXPECT_THAT([] { render("{{ 2 ** 64 }}"); }, throws_error("64 bits"));
}

TEST(Jinja, BoundsNesting) {
  for (const std::string& source : {
           "{{ " + repeat("(", 5000),
           "{{ " + repeat("not ", 5000),
           "{{ " + repeat("-", 5000),
           "{{ 1" + repeat(" + 1", 5000) + " }}",
           "{{ a" + repeat(".a", 5000) + " }}",
           "{% set " + repeat("(", 5000) + " %}",
           repeat("{% if 1 %}", 5000),
           std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
           std::string("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"),
           iterated("1", "[ns.x]", 5000),
           iterated("1", "[ns.x].copy", 5000),
       }) {
    const std::string closed = source.ends_with('}') ? source : source + " }}";
    EXPECT_THAT([&] { render(closed); }, throws_error("nested too deeply")) << source.substr(0, 60);
  }
  EXPECT_THAT([] { parse_json(repeat("[", 5000), Origin::kRequest); },
              throws_error("nested too deeply"));
}

TEST(Jinja, BoundsWorkAndOutput) {
  const std::string doubled = iterated("1", "[ns.x, ns.x]", 100);
  for (const std::string& source : {
           repeat("{% for i in range(1000) %}", 5) + repeat("{% endfor %}", 5),
           std::string("{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) }}{% endmacro %}{{ m(60) }}"),
           std::string("{{ [] * 10 ** 18 }}"),
           doubled + "{{ ns.x }}",
           doubled + "{{ ns.x | tojson }}",
           doubled + "{{ ns.x == ns.x }}",
       }) {
    EXPECT_THAT([&] { render(source, Budget(20'000)); }, throws_error("too many steps")) << source;
  }
  EXPECT_THAT([] { render(iterated("'a'", "ns.x ~ ns.x", 100)); }, throws_error("longer than"));
}

TEST(Jinja, AMacroCannotOutliveItsBlock) {
  const std::string source =
      "{% set ns = namespace() %}{% for x in xs %}{% macro m() %}{{ x }}{% endmacro %}"
      "{% set ns.m = m %}{% endfor %}{{ ns.m() }}";
  EXPECT_THAT([&] { render(source); }, throws_error("has ended"));
}

TEST(Jinja, RequestTextKeepsItsOrigin) {
  Dict variables;
  variables.set("x", Text("Q Q", Origin::kRequest));
  variables.set("d", *parse_json(R"({"Q": ["Q"]})", Origin::kRequest));
  for (const char* expression : {"x + '<'",
                                 "'<' ~ x",
                                 "x * 2",
                                 "x[0]",
                                 "x[::-1]",
                                 "x | trim",
                                 "x | lower",
                                 "x.title()",
                                 "x.split()",
                                 "x.rsplit(' ')",
                                 "x.splitlines()",
                                 "x.partition(' ')",
                                 "x | list",
                                 "x | e",
                                 "x | replace(' ', '<')",
                                 "'<' | replace('<', x)",
                                 "x.join('<>')",
                                 "[x, 1] | join('<')",
                                 "'<%s>' % x",
                                 "'<{}>'.format(x)",
                                 "x.format()",
                                 "x | indent(first=true)",
                                 "d",
                                 "d | tojson",
                                 "d | first",
                                 "d | dictsort",
                                 "d.Q | map('upper') | list",
                                 "dict(**d)",
                                 "echo(x)",
                                 "x.removeprefix('Q')"}) {
    const Text out =
        Template(fmt::format("{{% macro echo(a) %}}<{{{{ a }}}}>{{% endmacro %}}{{{{ {} }}}}",
                             expression))
            .render(variables);
    ASSERT_THAT(out.str(), testing::ContainsRegex("[Qq]")) << expression;
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (out.str()[i] == ' ') continue;
      const bool from_request = out.str()[i] == 'Q' || out.str()[i] == 'q';
      EXPECT_EQ(out.origin(i), from_request ? Origin::kRequest : Origin::kTemplate) << expression;
    }
  }
}

TEST(Jinja, DamagedTemplatesRenderOrThrowAnError) {
  const std::vector<Dict::Entry>& samples = cases("renders").entries();
  std::mt19937 random(1);
  const auto sample = [&] { return samples[random() % samples.size()].first.string().str(); };
  int rendered = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string source = sample();
    const std::string other = sample();
    const std::string patch = other.substr(random() % other.size(), random() % 5);
    const std::size_t position = random() % source.size();
    source.replace(position, random() % 4, patch);
    try {
      EXPECT_TRUE(is_valid_utf8(render(source, Budget(20'000)))) << source;
      ++rendered;
    } catch (const Error& error) {
      EXPECT_TRUE(is_valid_utf8(error.what())) << source;
    }
  }
  EXPECT_GT(rendered, 300);
}

}  // namespace
}  // namespace tandem::jinja
