#include "cluster/messages.h"

#include <boost/pfr/core.hpp>

namespace tandem {
namespace {

template <typename T, template <typename...> typename Template>
constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

template <typename T>
void write(ByteWriter& out, const T& value) {
  if constexpr (kIs<T, std::optional>) {
    out.put(value.has_value());
    if (value) write(out, *value);
  } else if constexpr (Raw<T>) {
    out.put(value);
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    write(out, value.native());
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::basic_string>) {
    out.put_size(value.size());
    if constexpr (Raw<typename T::value_type>) {
      out.put_all(std::span(value));
    } else {
      for (const auto& item : value) write(out, item);
    }
  } else if constexpr (kIs<T, std::variant>) {
    out.put(value.index());
    std::visit([&](const auto& held) { write(out, held); }, value);
  } else {
    boost::pfr::for_each_field(value, [&](const auto& field) { write(out, field); });
  }
}

template <typename T>
void read(ByteReader& in, T& value) {
  if constexpr (kIs<T, std::optional>) {
    value.reset();
    if (in.get<bool>()) read(in, value.emplace());
  } else if constexpr (Raw<T>) {
    value = in.get<T>();
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    std::string text;
    read(in, text);
    value = text;
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::basic_string>) {
    value.resize(in.get_size());
    if constexpr (Raw<typename T::value_type>) {
      in.get_all(std::span(value));
    } else {
      for (auto& item : value) read(in, item);
    }
  } else if constexpr (kIs<T, std::variant>) {
    const auto index = in.get<std::size_t>();
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      ((index == kIndex ? read(in, value.template emplace<kIndex>()) : void()), ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    boost::pfr::for_each_field(value, [&](auto& field) { read(in, field); });
  }
}

}  // namespace

Outline outline_plan(const Blueprint& blueprint, Spread spread) {
  Outline outline{std::move(spread)};
  try {
    outline.limits = make_plan(blueprint, outline.spread.machines()).limits;
  } catch (const Error& error) {
    outline.misfit = error.what();
  }
  return outline;
}

template <typename Message>
Bytes encode_message(const Message& message) {
  Bytes bytes;
  ByteWriter out(bytes);
  write(out, message);
  return bytes;
}

template <typename Message>
Message decode_message(std::span<const std::byte> bytes) {
  Message message;
  ByteReader in(bytes);
  read(in, message);
  return message;
}

template Bytes encode_message(const std::vector<Order>&);
template std::vector<Order> decode_message(std::span<const std::byte>);
template Bytes encode_message(const std::vector<Notice>&);
template std::vector<Notice> decode_message(std::span<const std::byte>);
template Bytes encode_message(const Setup&);
template Setup decode_message(std::span<const std::byte>);
template Bytes encode_message(const Introduction&);
template Introduction decode_message(std::span<const std::byte>);
template Bytes encode_message(const Assignment&);
template Assignment decode_message(std::span<const std::byte>);
template Bytes encode_message(const Digests&);
template Digests decode_message(std::span<const std::byte>);

}  // namespace tandem
