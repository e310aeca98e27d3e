#include "cache/cache_bytes.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tandem {
namespace {

std::array<RowPlace, kPageTokens> slots_of(const PageId& page) {
  std::array<RowPlace, kPageTokens> places;
  for (int slot = 0; slot < kPageTokens; ++slot) places[slot] = {slot, &page};
  return places;
}

template <typename Byte>
std::span<Byte> take_front(std::span<Byte>& bytes, std::size_t count) {
  return std::exchange(bytes, bytes.subspan(count)).first(count);
}

}  // namespace

void CacheBytes::add(Backend& backend, const KvStore& pages, const StateStore& states) {
  for (const KvStore::Layer& layer : pages.layers()) pages_.push_back({&backend, layer});
  if (!states.layers().empty()) states_.push_back({&backend, states.layers().front()});
}

std::size_t CacheBytes::size_of(CachePart part) const {
  std::size_t bytes = 0;
  for (const Pages& pages : pages_) bytes += pages.layer.group == part ? pages.bytes() : 0;
  for (const States& states : states_) bytes += part == kSnapshotPart ? states.bytes() : 0;
  return bytes;
}

void CacheBytes::read(CachePart part, int id, std::span<std::byte> out) const {
  for (const Pages& pages : pages_) {
    if (pages.layer.group != part) continue;
    pages.backend->export_tokens(slots_of(id), pages.layer.cache, take_front(out, pages.bytes()));
  }
  if (part != kSnapshotPart) return;
  for (const States& states : states_) {
    std::ranges::copy(std::as_bytes(states.backend->read(states.of(id)).row(0)),
                      take_front(out, states.bytes()).begin());
  }
}

void CacheBytes::write(CachePart part, int id, std::span<const std::byte> in) const {
  for (const Pages& pages : pages_) {
    if (pages.layer.group != part) continue;
    pages.backend->import_tokens(slots_of(id), pages.layer.cache, take_front(in, pages.bytes()));
  }
  if (part != kSnapshotPart) return;
  for (const States& states : states_)
    states.backend->write(states.of(id), take_front(in, states.bytes()));
}

}  // namespace tandem
