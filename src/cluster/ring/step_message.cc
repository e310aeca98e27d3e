#include "cluster/ring/step_message.h"

namespace tandem {
namespace {

template <Raw T>
void put_list(ByteWriter& out, std::span<const T> items) {
  static_assert(sizeof(T) % alignof(PageId) == 0, "page tables are read in place");
  out.put_size(items.size());
  out.put_all(items);
}

template <Raw T>
void get_list(ByteReader& in, std::vector<T>& items) {
  items.resize(in.get_size());
  in.get_all(std::span(items));
}

}  // namespace

void put_step(ByteWriter& out, const Step& step) {
  put_list(out, std::span(step.rows));
  put_list(out, std::span(step.forks));
  out.put_size(step.sequences.size());
  for (const auto& [id, pages, adapter, state, resumed] : step.sequences) {
    out.put(id);
    for (const std::span<const PageId> table : pages) put_list(out, table);
    for (const int field : {adapter, state, resumed}) out.put(field);
  }
}

void get_step(ByteReader& in, Step& step) {
  get_list(in, step.rows);
  get_list(in, step.forks);
  step.sequences.resize(in.get_size());
  for (auto& [id, pages, adapter, state, resumed] : step.sequences) {
    id = in.get<std::uint64_t>();
    for (std::span<const PageId>& table : pages) {
      const std::size_t count = in.get_size();
      table = {reinterpret_cast<const PageId*>(in.take(count * sizeof(PageId)).data()), count};
    }
    for (int* field : {&adapter, &state, &resumed}) *field = in.get<int>();
  }
}

void put_rows(ByteWriter& out, Backend& backend, const Tensor& x) {
  const HostTensor values = backend.read(x);
  for (int row = 0; row < x.rows; ++row) out.put_all(values.row(row));
}

void get_rows(ByteReader& in, Backend& backend, const Tensor& x) {
  backend.write(x, in.take(sizeof(float) * x.rows * x.columns));
}

}  // namespace tandem
