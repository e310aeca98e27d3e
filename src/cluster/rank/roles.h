#pragma once

#include "cluster/rank/front_link.h"
#include "cluster/ring/control.h"

namespace tandem {

// How a job starts:
//   1. Rank 0 passes the front's Setup on, and every rank answers with an Introduction.
//   2. Rank 0 splits the layers, and gives each an Assignment.
//   3. Each answers with the Digests of its weights, and with an empty message once it has loaded.

// Rank 0. It ends with the process.
[[noreturn]] void lead(Network& network, FrontLink& front);
// The others, until rank 0 fails.
void follow(Network& network);

}  // namespace tandem
