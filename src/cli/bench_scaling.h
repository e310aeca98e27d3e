#pragma once

#include "cli/commands.h"

namespace tandem {

// Loads and times the model once for each of flags.thread_counts, and prints a table or JSON.
void run_scaling_bench(ModelFlags model, const BenchFlags& flags);

}  // namespace tandem
