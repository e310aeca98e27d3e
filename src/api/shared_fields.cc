#include "api/shared_fields.h"

#include <algorithm>

#include "api/request_error.h"

namespace tandem {
namespace {

constexpr std::size_t kMaxStopBytes = 256;
constexpr std::size_t kMaxPlannedSize = 4 << 20;

std::size_t planned_size(const Request& request) {
  return request.prompt.size() * (1 + request.prompt_logprobs.value_or(0));
}

}  // namespace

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

std::vector<TokenId> encode_prompt(const JsonField& field, const ServedModel& model,
                                   bool add_special_tokens) {
  const std::string& text = field.string();
  if (text.size() > model.max_prompt_bytes()) {
    throw RequestError(fmt::format("'{}' has {} bytes, over the limit of {}. Shorten it",
                                   field.path(), text.size(), model.max_prompt_bytes()),
                       field.path(), "context_length_exceeded");
  }
  return model.tokenizer().encode(text, add_special_tokens);
}

void require_prompt_fits(const Request& request, const ServedModel& model,
                         const std::string& param) {
  const auto length = std::ssize(request.prompt);
  if (length == 0) throw RequestError(fmt::format("'{}' gives no tokens", param), param);
  const int context = model.engine().limits().context(request.adapter);
  if (length + std::min(request.max_tokens, 1) > context) {
    throw RequestError(
        fmt::format("this model's maximum context length is {} tokens, output included, but the "
                    "prompt has {} tokens. Shorten it, or start Tandem with a larger "
                    "--max-total-tokens",
                    context, length),
        param, "context_length_exceeded");
  }
  if (const auto most = model.limits().max_input_tokens; most && length > *most) {
    throw RequestError(fmt::format("a prompt may have {} tokens, but this one has {}. Shorten it, "
                                   "or start Tandem with a larger --max-input-tokens",
                                   *most, length),
                       param, "context_length_exceeded");
  }
}

void require_moderate_size(const std::vector<Request>& planned, const Request& next, int copies,
                           const std::string& param) {
  std::size_t size = planned_size(next) * copies;
  for (const Request& request : planned) size += planned_size(request);
  if (size <= kMaxPlannedSize) return;
  throw RequestError(fmt::format("the choices have over {} prompt tokens and prompt logprobs in "
                                 "all. Split the request",
                                 kMaxPlannedSize),
                     param);
}

void refuse_unsupported(const JsonField& field, std::string_view remedy) {
  throw RequestError(fmt::format("'{}' is not supported. {}", field.path(), remedy), field.path(),
                     "unsupported_parameter");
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
