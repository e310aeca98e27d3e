#include "api/shared_fields.h"

#include <algorithm>
#include <charconv>

#include "api/prompt_gate.h"
#include "service/request_error.h"

namespace tandem {
namespace {

constexpr std::size_t kMaxStopBytes = 256;
constexpr float kSmallestTopP = 1e-9F;

std::vector<LogitBias> read_logit_bias(const JsonField& field, int vocab_size) {
  std::vector<LogitBias> biases;
  for (const auto& [key, value] : field.members()) {
    TokenId token = -1;
    std::from_chars(key.begin(), key.end(), token);
    if (token < 0 || token >= vocab_size || key != std::to_string(token)) {
      field.refuse(
          fmt::format("must have token ids from 0 to {} as keys, not '{}'", vocab_size - 1, key));
    }
    biases.push_back({token, value.number_or(0, -100, 100)});
  }
  return biases;
}

std::optional<NamedModel> find_named_model(const JsonField& field, const ServedModel& model) {
  if (!field) return NamedModel{model.names().front()};
  const std::string& name = field.string();
  if (const auto adapter = model.find_adapter(name)) return NamedModel{name, *adapter};
  if (const auto adapter = model.find_adapter(without_latest_tag(name)))
    return NamedModel{name, *adapter};
  if (is_placeholder_name(name)) return NamedModel{model.names().front()};
  return std::nullopt;
}

}  // namespace

NamedModel read_model_name(const JsonField& field, const ServedModel& model) {
  if (auto named = find_named_model(field, model)) return *std::move(named);
  throw unknown_model(field.string(), ModelRegistry(model));
}

NamedModel read_any_model_name(const JsonField& field, const ServedModel& model) {
  return find_named_model(field, model).value_or(NamedModel{model.names().front()});
}

void read_sampling(const JsonField& body, int vocab_size, SamplingOptions& sampling) {
  sampling.logit_bias = read_logit_bias(body["logit_bias"], vocab_size);
  if (const JsonField alias = body["repeat_penalty"]; alias.is_active())
    sampling.repetition_penalty = alias.number_or(1, 0.01, 100);
  sampling.repetition_penalty =
      body["repetition_penalty"].number_or(sampling.repetition_penalty, 0.01, 100);
  sampling.frequency_penalty =
      body["frequency_penalty"].number_or(sampling.frequency_penalty, -2, 2);
  sampling.presence_penalty = body["presence_penalty"].number_or(sampling.presence_penalty, -2, 2);
  sampling.temperature = body["temperature"].number_or(sampling.temperature, 0, 2);
  if (sampling.temperature < kColdestTemperature) sampling.temperature = 0;
  sampling.top_k =
      std::clamp(body["top_k"].saturated_integer_or(sampling.top_k, -1), 0, vocab_size);
  sampling.top_p = std::max(body["top_p"].number_or(sampling.top_p, 0, 1), kSmallestTopP);
  sampling.min_p = body["min_p"].number_or(sampling.min_p, 0, 1);
  sampling.typical_p = body["typical_p"].positive_number_or(sampling.typical_p, 1);
}

Request read_sampled_request(const JsonField& object, const ServedModel& model, int adapter) {
  Request request = model.default_request();
  request.adapter = adapter;
  read_sampling(object, model.engine().limits().vocab_size, request.sampling);
  if (const JsonField seed = object["seed"]; seed && seed.bits() != ~std::uint64_t{0})
    request.seed = seed.bits();
  return request;
}

Infill require_infill(const JsonField& suffix, const Tokenizer& tokenizer) {
  if (auto infill = find_infill(tokenizer)) return *std::move(infill);
  refuse_unsupported(suffix, "This model has no fill-in-the-middle tokens");
}

std::vector<std::string> read_stop_strings(const JsonField& field, const ApiLimits& limits) {
  if (field && !field.is_string() && !field.is_array()) {
    field.refuse("must be a string or an array of strings");
  }
  std::vector<std::string> stops;
  for (const JsonField& item :
       field.is_string() ? std::vector{field} : field.items(limits.max_stop_sequences)) {
    if (item.string().size() > kMaxStopBytes) {
      item.refuse(fmt::format("may be at most {} bytes long", kMaxStopBytes));
    }
    stops.push_back(item.string());
  }
  return stops;
}

std::optional<int> read_adapter_id(const JsonField& field, const ServedModel& model) {
  if (!field.is_active()) return std::nullopt;
  if (const auto adapter = model.find_adapter(field.string())) return adapter;
  field.refuse(fmt::format("names '{}', but this server has no such adapter", field.string()));
}

void refuse_unsupported(const JsonField& field, std::string_view remedy) {
  throw RequestError(Refusal::kUnsupported,
                     fmt::format("'{}' is not supported. {}", field.path(), remedy), field.path());
}

void refuse_if_active(const JsonField& object, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (object[name].is_active()) refuse_unsupported(object[name]);
  }
}

void refuse_if_present(const JsonField& object, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (object[name]) refuse_unsupported(object[name]);
  }
}

}  // namespace tandem
