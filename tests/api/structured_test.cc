#include "api/api_fixture.h"

namespace tandem {
namespace {

using testing::HasSubstr;

class StructuredTest : public ApiTest {
 protected:
  void SetUp() override { start(); }

  // The engine's reply is scripted, so no grammar keeps it valid.
  TestReply reply_to(const std::string& fields, std::string_view text, bool streamed = false) {
    std::vector<TokenId> tokens = bytes_of(text);
    tokens.push_back(kEos);
    engine_.play({.tokens = tokens, .tokens_per_event = 3});
    return post(kChat, body_for(kChat, "{" + fields + "}", streamed));
  }

  std::string grammar_for(const std::string& fields) {
    const TestReply reply = reply_to(fields, "x");
    EXPECT_EQ(reply.status, 200) << reply.body;
    return engine_.requests().front().rules.grammar;
  }
};

TEST_F(StructuredTest, AFaultInASchemaIsNamed) {
  for (const auto& [schema, cause] :
       {std::pair(R"({"type": "text"})", "'json_schema.type' must be null, boolean"),
        {R"({"properties": {"a": {"anyOf": [{}, 7]}}})",
         "'json_schema.properties.a.anyOf[1]' must be a JSON schema"},
        {R"({"$ref": "https://example.org/schema"})", "fetches no others"},
        {R"({"$ref": "#/$defs/lost"})", "'json_schema.$ref' must lead to"},
        {R"({"pattern": "(a"})", "'json_schema.pattern' is no valid regular expression"},
        {R"({"minLength": -1})", "at least 0"},
        {"false", "matches nothing"},
        {"7", "must be a JSON schema"}}) {
    const TestReply reply =
        post(kChat, body_for(kChat, fmt::format(R"({{"json_schema": {}}})", schema), false));
    EXPECT_EQ(reply.status, 400) << schema;
    EXPECT_THAT(reply.body, HasSubstr(cause)) << schema;
  }
}

TEST_F(StructuredTest, AFaultThatTakesLongToFindIsStillARefusal) {
  const std::string schema =
      R"({"json_schema": {"type": "string", "pattern": "^\\p{L}\\p{N}\\p{S}", "maxLength": 2}})";
  const TestReply reply = post(kChat, body_for(kChat, schema, true));
  EXPECT_EQ(reply.status, 400);
  EXPECT_THAT(reply.body, HasSubstr("matches nothing"));
}

TEST_F(StructuredTest, AnInvalidReplyNeverEndsWithStop) {
  const std::string set = R"("json_schema": {"type": "array", "uniqueItems": true})";
  EXPECT_THAT(reply_to(set, "[1, 2]").body, HasSubstr(R"("stop")"));
  const TestReply whole = reply_to(set, "[1, 1.0]");
  EXPECT_EQ(whole.status, 500);
  EXPECT_THAT(whole.body, testing::AllOf(HasSubstr("uniqueItems"), HasSubstr("[1, 1.0]")));
  EXPECT_THAT(reply_to(set, "[1, 1]", true).body,
              testing::AllOf(HasSubstr("uniqueItems"), testing::Not(HasSubstr(R"("stop")"))));
  EXPECT_THAT(reply_to(set + R"(, "max_tokens": 5)", "[1, 1, 1]").body, HasSubstr(R"("length")"));
  EXPECT_EQ(reply_to(R"("guided_regex": "(.)\\1")", "aa").status, 200);
  EXPECT_EQ(reply_to(R"("guided_regex": "(.)\\1")", "ab").status, 500);
}

TEST_F(StructuredTest, AWholeReplyIsCheckedHoweverItEnds) {
  const std::string set =
      R"("json_schema": {"uniqueItems": true}, "include_stop_str_in_output": true)";
  EXPECT_EQ(reply_to(set + R"(, "stop": "]")", "[1, 1] ").status, 500);
  EXPECT_EQ(reply_to(set + R"(, "stop": "2")", "[1, 1, 2]").status, 200);
  EXPECT_EQ(reply_to(set + R"(, "skip_special_tokens": false)", "[1, 2]").status, 200);
  EXPECT_EQ(
      reply_to(R"("stop": "</tool_call>", "tools": [{"type": "function", "function": {"name": "f",
                        "strict": true, "parameters": {"properties": {"a": {"uniqueItems": true}}}}}])",
               "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": [1, 1]}}\n</tool_call>")
          .status,
      500);
}

TEST_F(StructuredTest, AnArgumentInTagsHasTheTypeThatAReferenceGivesIt) {
  const ToolSet tools(Json::parse(R"([{"function": {"name": "f", "parameters": {
      "allOf": [{"$ref": "#/$defs/n"}], "$defs": {"n": {"properties": {"zip": {"type": "string"}}}}}}}])"));
  EXPECT_EQ(tools.type_of("f", "zip").to_json("10000"), R"("10000")");
}

TEST_F(StructuredTest, AToolMayReturnNothing) {
  EXPECT_EQ(reply_to(R"("messages": [{"role": "user", "content": null},
      {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]},
      {"role": "tool", "tool_call_id": "1", "content": null}])",
                     "x")
                .status,
            200);
}

TEST_F(StructuredTest, OnlyAStrictToolCanFail) {
  const auto status = [&](const char* schema, bool strict) {
    return reply_to(fmt::format(R"("tool_choice": "required", "tools": [{{"type": "function",
                                   "function": {{"name": "f", "strict": {}, "parameters": {}}}}}])",
                                strict, schema),
                    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": [1, 1]}}\n</tool_call>")
        .status;
  };
  for (const auto& [schema, if_strict] :
       {std::pair(R"({"properties": {"a": {"uniqueItems": true}}})", 500),
        {R"({"properties": {"a": {"contains": {"const": 1}}}})", 200},
        {R"({"properties": {"a": {"$ref": "other.json"}}})", 400},
        {R"({"properties": {"a": {"type": "list"}}})", 400},
        {R"({"properties": {"a": false}, "required": ["a"]})", 400},
        {R"({"$ref": "#"})", 400}}) {
    EXPECT_EQ(status(schema, false), 200) << schema;
    EXPECT_EQ(status(schema, true), if_strict) << schema;
  }
}

TEST_F(StructuredTest, OtherServersFieldsMeanTheSame) {
  const std::string json =
      grammar_for(R"("response_format": {"type": "json", "value": {"type": "integer"}})");
  for (
      const char* fields :
      {R"("json_schema": {"type": "integer"})", R"("guided_json": "{\"type\": \"integer\"}")",
       R"("structured_outputs": {"json": {"type": "integer"}, "regex": null})",
       R"("response_format": {"type": "json_object"}, "guided_json": {"type": "integer"}, "grammar": "")"}) {
    EXPECT_EQ(grammar_for(fields), json) << fields;
  }
  const std::string regex = grammar_for(R"("response_format": {"type": "regex", "value": "a+"})");
  EXPECT_EQ(grammar_for(R"("guided_regex": "a+")"), regex);
  EXPECT_EQ(grammar_for(R"("structured_outputs": {"regex": "a+"})"), regex);
  EXPECT_EQ(grammar_for(R"("structured_outputs": {"json_object": true})"),
            grammar_for(R"("response_format": {"type": "json_object"})"));
  const TestReply both =
      post(kChat, body_for(kChat, R"({"guided_regex": "a", "guided_choice": ["b"]})", false));
  EXPECT_THAT(both.body, HasSubstr("'guided_choice' cannot be used together with 'guided_regex'"));
}

}  // namespace
}  // namespace tandem
