#include "api/shared_fields.h"

#include "service/request_error.h"

namespace tandem {
namespace {

constexpr std::size_t kMaxStopBytes = 256;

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
