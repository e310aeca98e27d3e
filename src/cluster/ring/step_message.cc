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
    put_list(out, pages);
    for (const int field : {adapter, state, resumed}) out.put(field);
  }
}

void get_step(ByteReader& in, Step& step) {
  get_list(in, step.rows);
  get_list(in, step.forks);
  step.sequences.resize(in.get_size());
  for (auto& [id, pages, adapter, state, resumed] : step.sequences) {
    id = in.get<std::uint64_t>();
    const std::size_t count = in.get_size();
    pages = {reinterpret_cast<const PageId*>(in.take(count * sizeof(PageId)).data()), count};
    for (int* field : {&adapter, &state, &resumed}) *field = in.get<int>();
  }
}

void put_rows(ByteWriter& out, const Tensor& x) {
  for (int row = 0; row < x.rows; ++row) out.put_all(x.row(row));
}

void get_rows(ByteReader& in, const Tensor& x) {
  for (int row = 0; row < x.rows; ++row) in.get_all(x.row(row));
}

}  // namespace tandem
