#pragma once

namespace tandem {

// Leaves this process, and those that it starts, only a loopback interface of their own. Warns if
// the system forbids that.
void enter_private_network();

}  // namespace tandem
