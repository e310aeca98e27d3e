#pragma once

#include "cluster/rank/front_link.h"
#include "cluster/rank/rank.h"
#include "cluster/ring/control.h"
#include "cluster/ring/links.h"

namespace tandem {

// How a job starts:
//   1. Rank 0 passes the front's Setup on, and every rank answers with an Introduction.
//   2. Rank 0 splits the layers, and gives each an Assignment.
//   3. Each answers with the Digests of its weights, and with an empty message once it has loaded.

// The links come first, so that neighbours then time their kernels at the same moment.
inline Introduction introduce_with_links(Rank& rank, const Setup& setup) {
  std::vector<Link> links;
  if (setup.plan_only) links = measure_links(rank.ring().network());
  Introduction own = rank.introduce();
  own.offer.cpu.links = std::move(links);
  return own;
}

// Rank 0. It ends with the process.
[[noreturn]] void lead(Network& network, FrontLink& front);
// The others, until rank 0 fails.
void follow(Network& network);

}  // namespace tandem
