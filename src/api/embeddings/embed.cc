#include "api/embeddings/embed.h"

#include "api/embeddings/inputs.h"
#include "base/clock.h"
#include "text/base64.h"

namespace tandem::embeddings {
namespace {

// How vectors are sent.
struct VectorForm {
  int size = 0;  // as the model gives them
  int kept = 0;
  bool unit_length = false;  // once they are cut
  bool base64 = false;

  void write(JsonWriter& json, std::span<float> values, std::size_t index) const {
    const std::span<float> vector = values.subspan(index * size, kept);
    if (unit_length) scale_to_unit_length(vector);
    if (base64) {
      json.string(to_base64(std::as_bytes(vector)));
      return;
    }
    json.begin_array();
    for (const float value : vector) json.number(value);
    json.end_array();
  }

  void write_all(JsonWriter& json, std::span<float> values) const {
    json.begin_array();
    for (std::size_t index = 0; index < values.size() / size; ++index) write(json, values, index);
    json.end_array();
  }
};

VectorForm read_vector_form(const JsonField& body, const ServedEncoder& model, bool unit_length) {
  const int size = model.spec().output_size();
  return {size, body["dimensions"].integer_or(size, 1, size), unit_length};
}

std::vector<EncoderInput> read_some_inputs(const JsonField& body, std::string_view key,
                                           const ServedEncoder& model) {
  std::vector<EncoderInput> inputs =
      read_inputs(body[key], read_prompt(body, model), read_truncation(body, false), model);
  if (inputs.empty()) body[key].refuse("must not be empty");
  return inputs;
}

// It truncates unless told not to, and a request without input only loads the model.
std::vector<EncoderInput> read_ollama_inputs(const JsonField& body, const JsonField& inputs,
                                             const ServedEncoder& model) {
  const Truncation truncation = read_truncation(body, true);
  if (!inputs || (inputs.is_string() && inputs.string().empty())) return {};
  return read_inputs(inputs, read_prompt(body, model), truncation, model);
}

}  // namespace

void embed_for_openai(const JsonField& body, const EncoderCall& call) {
  VectorForm form = read_vector_form(body, call.model, call.model.spec().unit_length);
  if (const JsonField format = body["encoding_format"]) {
    form.base64 = format.string() == "base64";
    if (!form.base64 && format.string() != "float") format.refuse("must be float or base64");
  }
  body["user"];  // changes nothing
  run_inputs(
      call, read_some_inputs(body, "input", call.model),
      [form, id = call.model.id()](JsonWriter& json, std::span<float> values, std::int64_t tokens) {
        json.begin_object().key("object").string("list").key("data").begin_array();
        for (std::size_t index = 0; index < values.size() / form.size; ++index) {
          json.begin_object().key("object").string("embedding");
          json.key("index").unsigned_integer(index).key("embedding");
          form.write(json, values, index);
          json.end_object();
        }
        json.end_array().key("model").string(id);
        write_token_usage(json, tokens);
        json.end_object();
      });
}

void embed_for_tei(const JsonField& body, const EncoderCall& call) {
  const VectorForm form = read_vector_form(body, call.model, body["normalize"].boolean_or(true));
  run_inputs(call, read_some_inputs(body, "inputs", call.model),
             [form](JsonWriter& json, std::span<float> values, std::int64_t /*tokens*/) {
               form.write_all(json, values);
             });
}

void embed_for_ollama(const JsonField& body, const EncoderCall& call) {
  const double start = steady_seconds();
  const VectorForm form = read_vector_form(body, call.model, true);
  const std::string name = body["model"] ? body["model"].string() : call.model.id();
  run_inputs(call, read_ollama_inputs(body, body["input"], call.model),
             [=](JsonWriter& json, std::span<float> values, std::int64_t tokens) {
               json.begin_object().key("model").string(name).key("embeddings");
               form.write_all(json, values);
               json.key("total_duration")
                   .integer(static_cast<std::int64_t>(1e9 * (steady_seconds() - start)));
               json.key("load_duration").integer(0);
               json.key("prompt_eval_count").integer(tokens).end_object();
             });
}

void embed_one_for_ollama(const JsonField& body, const EncoderCall& call) {
  const VectorForm form = read_vector_form(body, call.model, false);
  const JsonField prompt = body["prompt"];
  if (prompt && !prompt.is_string()) prompt.refuse("must be a string");
  run_inputs(call, read_ollama_inputs(body, prompt, call.model),
             [form](JsonWriter& json, std::span<float> values, std::int64_t /*tokens*/) {
               json.begin_object().key("embedding");
               values.empty() ? form.write_all(json, values) : form.write(json, values, 0);
               json.end_object();
             });
}

}  // namespace tandem::embeddings
